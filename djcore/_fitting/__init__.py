"""From settings and training rows to an objective, and to its solution."""

from .defaults import Rule, default_settings, density_alpha, guessing_alpha

"""From settings and training rows to an objective, and to its solution."""

from .defaults import DefaultSettings, default_settings, density_alpha, guessing_alpha

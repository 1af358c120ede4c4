"""The objective, and the ways of minimising it."""

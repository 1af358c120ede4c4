"""The objective, and the ways of minimising it.

This package is internal, with all its modules, and may change in any release.
"""

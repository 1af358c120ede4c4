"""Choices that are made on held-out rows."""

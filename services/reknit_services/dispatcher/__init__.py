"""Keeps the node registry, and sees each order through to its end."""

"""Keeps one repair ticket for each bug."""

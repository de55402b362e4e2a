"""Decides who tries a failed order next, and learns from how that goes."""

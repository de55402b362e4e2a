"""Turns tickets into proven fixes, watches them in production, and rolls back those that fail."""

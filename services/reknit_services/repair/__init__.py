"""Turns tickets into fixes, watches them in production, and rolls back those that fail."""

"""Keeps the fleet's circuits, and grants the single probe."""

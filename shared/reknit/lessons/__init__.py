"""Choosing, ranking and rendering lessons for an agent."""

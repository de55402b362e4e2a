"""Cited research for the builder and for evolve."""

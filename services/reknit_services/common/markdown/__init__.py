"""Markdown that workers and commands write."""

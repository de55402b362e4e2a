"""Changing code away from the user's working tree, and judging the change."""

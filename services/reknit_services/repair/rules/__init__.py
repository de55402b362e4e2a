"""What counts as proof of a fix, and what becomes of one. No I/O."""

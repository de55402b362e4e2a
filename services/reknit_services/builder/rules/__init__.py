"""What a build does next, and what it writes down. No I/O."""

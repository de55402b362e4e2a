"""What to ask, what to read, what counts as evidence, and how to write it up. No I/O."""

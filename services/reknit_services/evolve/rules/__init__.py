"""The state machine and its gates. No I/O."""

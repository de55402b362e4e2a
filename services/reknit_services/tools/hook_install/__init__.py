"""Adding reknit to the settings of an agent runtime, and taking it out again."""

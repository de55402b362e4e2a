"""The six-gate workflow that creates artifacts."""

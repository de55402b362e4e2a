"""Operators' tools, which the command line runs."""

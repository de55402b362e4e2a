"""Parsing, validating and cataloguing the artifacts under `.claude/`."""

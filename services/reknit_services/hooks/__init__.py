"""Answers agent runtimes' hooks. This file stays empty, since `reknit-hook` loads it."""

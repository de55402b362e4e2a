"""Adapters that monitor every tool of an agent. Each imports its framework, so none is loaded here."""

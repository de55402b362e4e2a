"""Agents, skills, workflows, hooks, schemas and templates: the files under `.claude/`.

These modules need only the standard library, so a hook can load them.
"""

"""Agents, skills, workflows, hooks, schemas and templates: the files under `.claude/`.

`kinds`, `placeholders`, `writes` and `enforcement` need only the standard library, so a hook can load them.
"""

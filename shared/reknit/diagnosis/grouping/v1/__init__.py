"""Algorithm 1, which is released: what it returns for an error never changes.

That also freezes what it stands on: `reading.v1`, `traces`, `libraries`, `quoting` and `statuses`.
"""

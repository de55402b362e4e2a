"""Algorithm 1, which is released: what it returns for an error never changes.

That also freezes what it stands on: `parser.v1`, `stack_traces`, `library_frames`, `quoted_data` and
`codes.statuses`.
"""

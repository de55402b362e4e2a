"""Ways to spoil input.

`FUZZ_EXAMPLES=5000 tests/run tests/unit/test_bad_*.py` searches for longer, from a new seed.
"""

import json
import os

from hypothesis import settings
from hypothesis import strategies as st

EXAMPLES = os.environ.get("FUZZ_EXAMPLES")
fuzz = settings(max_examples=int(EXAMPLES or 20), derandomize=not EXAMPLES, database=None)

NOW = 1.8e9
DEEP = "[" * 100_000


def glued(pieces):
    """Text made mostly of a format's own pieces, which are separated by `|`."""
    piece = st.sampled_from([*pieces.split("|"), "\n", " ", "\0", "\u2028", "\u0130", "9" * 5000])
    return st.lists(st.one_of(piece, piece, piece, st.text(max_size=3)), max_size=25).map("".join)


SCALARS = st.one_of(
    st.sampled_from([None, True, False, 0, 1, -1, 1e300, -1e300, 2**64, 10**400, NOW, "", "\ud83d", "a"]),
    st.sampled_from(["0001-01-01T00:00+23:00", "9999-12-31", "completed", "transient", "correction"]),
    st.floats(),
    st.text(max_size=8),
)
KEYS = st.sampled_from(["command", "file_path", "stdout", "exit_code", "name", "value", "fail_threshold", ""])
VALUES = st.recursive(
    SCALARS, lambda it: st.lists(it, max_size=3) | st.dictionaries(KEYS, it, max_size=3), max_leaves=5
)


def like(kind, **valid):
    """A valid object with a few of its fields spoilt."""
    fields = st.sampled_from(kind.__struct_fields__)
    return st.dictionaries(fields, SCALARS | VALUES, max_size=3).map(lambda spoilt: valid | spoilt)


def dumped(values):
    return values.map(lambda value: json.dumps(value).encode())


FRONT_MATTER = glued(
    "name: |description: |tools: |- |[|]|{|}|&a |*a |<<: |? |: |!!timestamp |!!int |!!bool |!!float |"
    "!!binary |!!set |=|2026-13-45|0x|1:|'|\"|\\U99999999|\n---\n|@event |/*|*/"
)

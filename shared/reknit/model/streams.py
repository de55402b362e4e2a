"""The streams and public buckets that every bus has."""

from reknit.limits import DEDUP_SECONDS
from reknit.model.places import Bucket, Stream
from reknit.util.times import DAY

# What agents publish. It may hold secrets, so it goes as soon as a repeat can no longer be recognised.
CALLS = Stream("REKNIT_CALLS", ("reknit.call.>",), keep=DEDUP_SECONDS, awaits_reader=True)
REPORTS = Stream(
    "REKNIT_REPORTS",
    ("reknit.report.>", "reknit.feedback.>"),
    keep=DEDUP_SECONDS,
    awaits_reader=True,
    pull=16,  # a flood of them shares one connection with the calls that must open a circuit
)

# What workers publish: to each other, to everyone, and when they give up.
INTERNAL = Stream("REKNIT_INTERNAL", ("reknit.internal.>",), keep=DEDUP_SECONDS)
EVENTS = Stream("REKNIT_EVENTS", ("reknit.event.>",), keep=None)
DEAD = Stream("REKNIT_DEAD", ("reknit.dead.>",), keep=30 * DAY, limit=100_000, evicts=True)

# The object store, in chunks of 128 KiB.
BLOBS = Stream(
    "OBJ_reknit-blobs",
    ("$O.reknit-blobs.C.>", "$O.reknit-blobs.M.>"),
    keep=None,
    limit=100_000,
    rolls_up=True,
)

STREAMS = (CALLS, REPORTS, INTERNAL, EVENTS, DEAD, BLOBS)

CIRCUITS = Bucket("circuits")
MEMORY = Bucket("memory")
SKILLS = Bucket("skills", history=10)
SETTINGS = Bucket("settings")

BUCKETS = (CIRCUITS, MEMORY, SKILLS, SETTINGS)

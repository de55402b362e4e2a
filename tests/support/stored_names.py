"""The names under which today's code stores things, found by loading every worker."""

from reknit.model.events import Event
from reknit.model.streams import BUCKETS, STREAMS
from reknit.runtime.checkpoints import CHECKPOINTS
from reknit.runtime.subscription import Subscription
from reknit.runtime.worker_status import STARTS
from reknit_services.tools import workers
from reknit_services.tools.importer.history import IMPORTS

WORKERS = workers.load(workers.names())
TABLES = {
    table.name: table for table in (CHECKPOINTS, STARTS, *(it for each in WORKERS for it in each.tables))
}
SUBSCRIPTIONS = [(it, job) for it in WORKERS for job in it.jobs if isinstance(job, Subscription)]


def event_kinds(base=Event):
    """From each tag to its class. Tests declare events too, which are left out."""
    found = {}
    for kind in base.__subclasses__():
        tag = kind.__struct_config__.tag
        if kind.__module__.startswith("reknit") and "." in tag:
            found[tag] = kind
        found |= event_kinds(kind)
    return found


def today():
    buckets = {
        bucket.name for bucket in (*BUCKETS, IMPORTS, *(it for each in WORKERS for it in each.buckets))
    }
    return {
        *(f"subscription {worker.name} {job.name} {job.stream.name}" for worker, job in SUBSCRIPTIONS),
        *(f"table {name}" for name in TABLES),
        *(f"bucket {name}" for name in buckets - TABLES.keys()),
        *(f"stream {stream.name}" for stream in STREAMS),
        *(f"event {tag}" for tag in event_kinds()),
    }

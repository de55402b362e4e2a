"""The framework for workers. `Worker` declares one, `Host` runs some, and handlers get a `Context`."""

from reknit.runtime.context import Context
from reknit.runtime.host import Host
from reknit.runtime.worker import Worker

__all__ = ["Context", "Host", "Worker"]

"""The nats-server that `reknit up` runs when it is given no other."""

from reknit_services.tools.nats_server.binary import provide
from reknit_services.tools.nats_server.process import Server, embedded, free_port

__all__ = ["Server", "embedded", "free_port", "provide"]

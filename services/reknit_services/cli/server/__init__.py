"""The nats-server that `reknit up` runs when it is given no other."""

from reknit_services.cli.server.binary import provide
from reknit_services.cli.server.process import Server, embedded, free_port

__all__ = ["Server", "embedded", "free_port", "provide"]

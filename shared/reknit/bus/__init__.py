"""The only code that speaks NATS. Every transport fault leaves it as `BusUnavailable`."""

from reknit.bus.connection import Bus, Conflict, Missing, NoResponders
from reknit.bus.reader import Reader, StreamEntry
from reknit.bus.reconnect import run_with_reconnect

__all__ = ["Bus", "Conflict", "Missing", "NoResponders", "Reader", "StreamEntry", "run_with_reconnect"]

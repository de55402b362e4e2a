"""The only code that speaks NATS. Every transport fault leaves it as `BusUnavailable`."""

from reknit.bus.connection import Bus, Conflict, Missing, Unheard
from reknit.bus.reader import Entry, Reader
from reknit.bus.reconnect import persevere

__all__ = ["Bus", "Conflict", "Entry", "Missing", "Reader", "Unheard", "persevere"]

"""What agents import. Names load on first use, so importing the package costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reknit.client.lessons import Lessons as Lessons
    from reknit.client.monitor import SkillMonitor as SkillMonitor
    from reknit.client.monitor import monitor_skill as monitor_skill
    from reknit.client.node import Node as Node
    from reknit.client.order_handler import Failed as Failed
    from reknit.client.order_handler import Order as Order
    from reknit.client.order_handler import Refused as Refused
    from reknit.client.order_handler import Result as Result
    from reknit.client.orders import Orders as Orders
    from reknit.diagnosis import classify as classify
    from reknit.diagnosis import fingerprint as fingerprint
    from reknit.errors import BusUnavailable as BusUnavailable
    from reknit.errors import ReknitError as ReknitError
    from reknit.errors import SkillQuarantined as SkillQuarantined
    from reknit.settings import MonitorConfig as MonitorConfig

__version__ = "0.1.0"

_HOMES = {
    "BusUnavailable": "reknit.errors",
    "Failed": "reknit.client.order_handler",
    "Lessons": "reknit.client.lessons",
    "MonitorConfig": "reknit.settings",
    "Node": "reknit.client.node",
    "Order": "reknit.client.order_handler",
    "Orders": "reknit.client.orders",
    "Refused": "reknit.client.order_handler",
    "ReknitError": "reknit.errors",
    "Result": "reknit.client.order_handler",
    "SkillMonitor": "reknit.client.monitor",
    "SkillQuarantined": "reknit.errors",
    "classify": "reknit.diagnosis",
    "fingerprint": "reknit.diagnosis",
    "monitor_skill": "reknit.client.monitor",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'reknit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

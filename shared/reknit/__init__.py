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

_MODULES = {
    "client.lessons": ("Lessons",),
    "client.monitor": ("SkillMonitor", "monitor_skill"),
    "client.node": ("Node",),
    "client.order_handler": ("Failed", "Order", "Refused", "Result"),
    "client.orders": ("Orders",),
    "diagnosis": ("classify", "fingerprint"),
    "errors": ("BusUnavailable", "ReknitError", "SkillQuarantined"),
    "settings": ("MonitorConfig",),
}
__all__ = sorted(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"reknit.{module}"), name)
    raise AttributeError(f"module 'reknit' has no attribute {name!r}")

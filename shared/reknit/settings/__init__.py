"""`reknit.toml` and the environment, checked. Each section has its own module."""

from reknit.settings.loader import load
from reknit.settings.monitor import MonitorConfig, SkillSettings
from reknit.settings.root import FLEET_KEY, FleetSettings, Settings

__all__ = ["FLEET_KEY", "FleetSettings", "MonitorConfig", "Settings", "SkillSettings", "load"]

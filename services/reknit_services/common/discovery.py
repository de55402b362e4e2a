"""Finding the modules of a package, so that adding a worker or a command needs no list updated."""

import pkgutil
from importlib import import_module
from types import ModuleType


def module_names(package: str) -> list[str]:
    return [found.name for found in pkgutil.iter_modules(import_module(package).__path__)]


def modules(package: str) -> list[ModuleType]:
    return [import_module(f"{package}.{name}") for name in module_names(package)]

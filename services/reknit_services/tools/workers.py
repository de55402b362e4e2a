"""The workers: each is a folder of `reknit_services` with a `worker.py` that defines `worker`."""

from collections.abc import Iterable
from importlib import import_module
from importlib.resources import files

from reknit.runtime import Worker
from reknit_services.common.discovery import module_names

_PACKAGE = "reknit_services"


def names() -> list[str]:
    return [name for name in module_names(_PACKAGE) if (files(_PACKAGE) / name / "worker.py").is_file()]


def load(chosen: Iterable[str]) -> list[Worker]:
    return [import_module(f"{_PACKAGE}.{name}.worker").worker for name in dict.fromkeys(chosen)]

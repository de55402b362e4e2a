"""Reading the findings that an agent or a person hands in."""

from pathlib import Path
from typing import Any

import msgspec

from reknit.errors import Rejected
from reknit.model.research import Findings
from reknit.util import codec, files
from reknit_services.common.artifacts.parser import load_yaml


def read_findings(path: Path) -> Findings:
    text = files.read_text(path)
    try:
        value = load_yaml(text) if path.suffix.lower() in (".yaml", ".yml") else codec.loads(text)
        findings = codec.convert(value, Findings)
        _check_keys(value, findings, "findings")
    except Rejected as error:
        raise Rejected(f"{path}: {error}") from None
    return findings


def _check_keys(given: Any, read: object, where: str) -> None:
    """Reject unknown keys, since a misspelt `sources` would turn a cited claim into an assumption."""
    if isinstance(read, msgspec.Struct):
        for key, value in given.items():
            if key not in (known := read.__struct_fields__):
                raise Rejected(f"{where} have {', '.join(known)}; not {key}")
            _check_keys(value, getattr(read, key), key)
    elif isinstance(read, list):
        for pair in zip(given or (), read, strict=True):
            _check_keys(*pair, where)

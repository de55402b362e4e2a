"""Reading the findings that an agent or a person hands in."""

from pathlib import Path

import msgspec

from reknit import codec, files
from reknit.artifacts.reading import load_yaml
from reknit.errors import Rejected
from reknit.model.research import Findings


def read_findings(path: Path) -> Findings:
    text = files.read_text(path)
    try:
        value = load_yaml(text) if path.suffix.lower() in (".yaml", ".yml") else codec.loads(text)
        findings = codec.convert(value, Findings)
    except Rejected as error:
        raise Rejected(f"{path}: {error}") from None
    if unknown := sorted(map(str, value.keys() - msgspec.structs.asdict(findings).keys())):
        raise Rejected(f"{path}: findings have {', '.join(Findings.__struct_fields__)}; not {unknown[0]}")
    return findings

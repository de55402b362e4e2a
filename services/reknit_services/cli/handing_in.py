"""Reading the findings that an agent or a person hands in."""

from pathlib import Path

import msgspec
import yaml

from reknit import codec, files
from reknit.errors import Rejected
from reknit.model.research import Findings


def read_findings(path: Path) -> Findings:
    text = files.read_text(path)
    try:
        value = yaml.safe_load(text) if path.suffix in (".yaml", ".yml") else codec.loads(text)
        findings = codec.convert(value, Findings)
    except (Rejected, yaml.YAMLError) as error:
        raise Rejected(f"{path}: {error}") from None
    if unknown := sorted(map(str, value.keys() - msgspec.structs.asdict(findings).keys())):
        raise Rejected(f"{path}: findings have {', '.join(Findings.__struct_fields__)}; not {unknown[0]}")
    return findings

"""Scores classification and grouping beside their peers. docs/measurements.md gives the method.

Usage: score.py [ERRORS.jsonl[.gz] ...]

Rows with a `label` are classified, and rows with a `group` are grouped. For a file of calls, which has
neither, the groups are counted. With no argument, the sets beside this file are scored.
"""

import gzip
import json
import sys
import time
from collections import Counter
from math import comb
from pathlib import Path

import peers

from reknit.diagnosis import classify, fingerprint


def read(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [row for row in map(json.loads, lines) if not row.get("ok")]


def error(row):
    return row["error_type"], row["error_message"], row.get("traceback") or ""


def share(part, whole):
    return part / whole if whole else 1.0


def score_classes(rows, system):
    right = [row["label"] for row in rows if system(*error(row), row.get("exit_code")) == row["label"]]
    recall = share(right.count("deterministic"), sum(row["label"] == "deterministic" for row in rows))
    return f"accuracy {len(right) / len(rows):.3f}  deterministic recall {recall:.3f}"


def pairs(keys):
    return sum(comb(size, 2) for size in Counter(keys).values())


def score_groups(rows, system):
    started = time.process_time()
    found = [(row["skill"], system(row["skill"], *error(row))) for row in rows]
    summary = f"{len(set(found))} groups  {(time.process_time() - started) / len(rows) * 1e6:.0f} µs each"
    if "group" not in rows[0]:
        return summary
    true = [(row["skill"], row["group"]) for row in rows]
    agreed = pairs(zip(found, true, strict=True))
    precision, recall = share(agreed, pairs(found)), share(agreed, pairs(true))
    f1 = share(2 * agreed, pairs(found) + pairs(true))
    return f"precision {precision:.3f}  recall {recall:.3f}  F1 {f1:.3f}  {summary}"


def report(path):
    rows = read(path)
    print(f"{path.name}: {len(rows)} errors")
    if "skill" in rows[0]:
        fingerprint("warm-up", "Error", "compiles the patterns: 'a' /b 1")
        systems = {"reknit": fingerprint, "strip and hash": peers.strip_and_hash, "Drain3": peers.drain()}
        for name, system in systems.items():
            print(f"  group     {name:<16}{score_groups(rows, system)}")
    if "label" in rows[0]:
        for name, system in {"reknit": classify, "keywords": peers.count_keywords}.items():
            print(f"  classify  {name:<16}{score_classes(rows, system)}")


if __name__ == "__main__":
    for path in [Path(name) for name in sys.argv[1:]] or sorted(Path(__file__).parent.glob("*.jsonl.gz")):
        report(path)

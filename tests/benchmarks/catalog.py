"""`reknit catalog` on 2,000 artifacts, beside a process that only reads them and parses them with PyYAML."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from reknit.artifacts.kinds import MARKDOWN, Place

ARTIFACTS, ROUNDS, TARGET = 2000, 5, 5
PEER = """
import pathlib, sys, yaml
for path in pathlib.Path(sys.argv[1]).rglob("*.md"):
    yaml.safe_load(path.read_text().split("---")[1])
"""


def populate(workspace):
    """Descriptions of 40 words, a few of them common and most rare; every twentieth repeats the last."""
    chance = random.Random(0)
    words = ["".join(chance.choices("bcdfgklmnprtaiou", k=7)) for _ in range(3000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    description = ""
    for number in range(ARTIFACTS):
        if number % 20 != 19:
            description = " ".join(chance.choices(words, weights, k=40))
        place = Place(MARKDOWN[number % 4], f"thing-{number}", f"group-{number % 30}")
        front = f"name: {place.name}\ndescription: {description}\ntools: Read, Grep\n"
        (workspace / place.path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / place.path).write_text(f"---\n{front}---\n" + f"\n## Part\n\n{description}\n" * 25)


def timed(*arguments):
    began = time.perf_counter()
    output = subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout
    return time.perf_counter() - began, output


def main():
    with TemporaryDirectory() as folder:
        populate(Path(folder))
        ours, peers = [], []
        for _ in range(ROUNDS):
            seconds, output = timed("-m", "reknit_services.cli", "catalog", "--json", "--workspace", folder)
            ours.append(seconds)
            peers.append(timed("-c", PEER, folder)[0])
    entries = json.loads(output)
    overlapping = sum(bool(entry["overlaps"]) for entry in entries)
    assert (len(entries), overlapping) == (ARTIFACTS, ARTIFACTS // 10), (len(entries), overlapping)
    print(f"reknit catalog  {median(ours):.2f} s (target: {TARGET} s), {overlapping} overlaps found")
    print(f"PyYAML alone    {median(peers):.2f} s; ratio {median(ours) / median(peers):.1f}")
    return median(ours) > TARGET


if __name__ == "__main__":
    sys.exit(main())

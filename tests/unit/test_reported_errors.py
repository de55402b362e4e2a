"""Model-written and model-labelled inputs, each modelled on a public bug report."""

import json
from hashlib import sha256
from pathlib import Path

import pytest

from reknit.diagnosis import diagnose, fingerprint, parse_error


def rows(name):
    return list(map(json.loads, (Path(__file__).parent / f"reports/{name}.jsonl").read_bytes().splitlines()))


def error(row):
    return row["error_type"], row["error_message"], row["traceback"]


@pytest.mark.parametrize("row", rows("classes"), ids=lambda row: row["error_message"][:40])
def test_its_class(row):
    found = diagnose(*error(row), row.get("exit_code"))
    assert found.error_class == row["label"]
    assert found.retry_after == row.get("retry_after", found.retry_after)


def test_each_bug_has_one_fingerprint_of_its_own():
    pairs = {(row["group"], fingerprint(row["skill"], *error(row))) for row in rows("groups")}
    assert len(pairs) == len({group for group, _ in pairs}) == len({found for _, found in pairs})


def test_algorithm_1_gives_what_the_first_release_gave():
    digest = sha256()
    for row in rows("classes") + rows("groups"):
        for each in (error(row), parse_error(f"{row['traceback']}\nDone\nbye")):
            digest.update(fingerprint("skill", *each, algorithm=1).encode())
    assert digest.hexdigest()[:16] == "e2c933c910c25225"

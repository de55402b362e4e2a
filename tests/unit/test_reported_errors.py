"""Model-written and model-labelled inputs, each modelled on a public bug report."""

import json
from hashlib import sha256
from pathlib import Path
from random import Random
from string import ascii_letters, ascii_uppercase, digits

import pytest

from reknit.diagnosis import Redactor, diagnose, fingerprint, parse_error

REPORTS = Path(__file__).parents[1] / "data/reports"


def rows(name):
    return list(map(json.loads, (REPORTS / f"{name}.jsonl").read_bytes().splitlines()))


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


@pytest.mark.parametrize("row", rows("secrets"), ids=lambda row: row.get("prefix") or row["text"][:40])
def test_its_secret_is_gone(row):
    alphabets = {
        "alnum": ascii_letters + digits,
        "hex": "0123456789abcdef",
        "upper": ascii_uppercase + digits,
    }
    for seed in range(50):
        secret = row.get("secret") or "".join(
            Random(seed).choices(alphabets[row["alphabet"]], k=row["length"])
        )
        cleaned = Redactor().text(row["text"].replace("{secret}", row.get("prefix", "") + secret))
        assert secret[:10] not in cleaned and secret[-10:] not in cleaned

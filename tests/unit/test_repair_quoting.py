import json

import pytest

from reknit.settings import SkillSettings
from reknit_services.common.staging.git import Edit
from reknit_services.repair.rules.copied_inputs import Quotes
from reknit_services.repair.rules.inputs import Baseline

ORDER = {"name": "Zoë Example", "note": "Mail z@example.com or 0161 496 0000", "unit": "kelvin", "n": 1000000}
PROGRAM = SkillSettings(command=["node", "main.js"])


def quotes(args, skill=None):
    baseline = Baseline(shown=[args], error="", traceback="")
    return Quotes(baseline, skill or SkillSettings(entry="a:run"), source='UNITS = ["celsius"]')


@pytest.mark.parametrize(
    ("line", "is_quoted"),
    [
        ('if unit == "kelvin": pass', False),
        ("total = n / 1000000  # not in kelvin", False),
        ('ADDRESS = "z@example.com"', True),
        ("# as for Zoë Example", True),
        ('"""Handles 0161 496 0000."""', True),
    ],
)
def test_a_fix_may_use_an_inputs_vocabulary_but_not_its_data(line, is_quoted):
    edits = [Edit("a.py", "", line)]
    assert bool(quotes(ORDER).in_code(edits)) == is_quoted
    assert bool(quotes({"stdin": json.dumps(ORDER)}, PROGRAM).in_code(edits)) == is_quoted


@pytest.mark.parametrize(
    ("args", "skill", "test", "is_quoted"),
    [
        (ORDER, None, json.dumps("Zoë Example"), True),
        (ORDER, None, "run(name='Made Up', unit='celsius')", False),
        ({"user": "x1"}, None, "run(user='x1')", True),
        ({"unit": "celsius"}, None, "run(unit='celsius')", False),
        ({"z@example.com": True}, None, "run({'z@example.com': True})", True),
        (
            {"command": "node main.js", "stdin": "id\nA-77,3\n"},
            PROGRAM,
            r'run("main.js", "id\nA-77,3")',
            True,
        ),
        (
            {"command": "node main.js", "stdin": "id\nA-77,3\n"},
            PROGRAM,
            r'run("main.js", "id\nB-1,2")',
            False,
        ),
    ],
)
def test_a_test_that_holds_an_input_is_found(args, skill, test, is_quoted):
    assert bool(quotes(args, skill).in_tests([Edit("test_a.py", None, test)])) == is_quoted

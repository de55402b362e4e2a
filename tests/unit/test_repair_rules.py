import pytest

from reknit.model.ledger import Input, Run
from reknit.model.repairs import Repair, Verification
from reknit.model.tickets import Ticket
from reknit.settings import SkillSettings
from reknit.settings.builder import Gate, RepairSettings
from reknit_services.common.staging.git import Edit
from reknit_services.repair.rules import (
    inputs,
    lifecycle,
    proof,
    special_cases,
    swallowed_errors,
    verification,
)
from reknit_services.repair.rules.inputs import Answer, Baseline, Case

SETTINGS = RepairSettings(batch_seconds=100)


def repair(**fields):
    known = {"id": "R-1", "workspace": "w", "ticket_id": "T-bug", "skill": "s", "fingerprint": "bug"}
    return Repair(**known | fields, error="E", created=0)


def ticket(priority, changed_at=10):
    return Ticket("s", "bug", "open", priority, "other", "E", "", 5, False, 0, changed_at, None, None)


def run(version, fingerprint=None, count=1, ts=10):
    return Run("node", ts, count, version, fingerprint)


@pytest.mark.parametrize(
    ("runs", "step"),
    [
        ([run("new", count=3)], "resolve"),
        ([run("new", count=2), run("old", count=50)], None),
        ([run("old", "bug", 50), run("older", "bug"), run("new", count=3)], "resolve"),
        ([run("new", count=9), run("new", "bug")], "revert"),
        ([run(None, "bug", ts=299), run(None, count=3, ts=299)], None),
        ([run(None, "bug", ts=300)], "revert"),
        ([run(None, count=3, ts=300)], "resolve"),
        ([run("new", count=3), run("new", "other", 3)], "revert"),
        ([run("new", count=3), run("new", "other", 2)], None),
        ([run("new", count=97), run("new", "other", 3)], "resolve"),
        ([run("edited", count=3)], "resolve"),
    ],
)
def test_only_calls_on_the_new_version_judge_a_fix(runs, step):
    watch = Verification(old_versions=["old"], usual_failure_rate=0, unversioned_from=300)
    applied = repair(status="applied", version="new", watch=watch)
    assert verification.observe(applied, runs, "edited", SETTINGS, 400).state.step == step


def test_tickets_start_by_priority():
    busy = [repair(skill="another", ticket_id="T-2", step="code")]

    def due(others, now):
        priorities = ("CRITICAL", "HIGH", "MEDIUM", "LOW")
        return [each for each in priorities if lifecycle.is_due(ticket(each), others, "w", SETTINGS, now)]

    assert due(busy, now=500) == ["CRITICAL"]
    assert due([], now=99) == ["CRITICAL", "HIGH"]
    assert due([], now=100) == ["CRITICAL", "HIGH", "MEDIUM"]


def test_a_repair_never_starts_a_repair_of_itself():
    on_trial = repair(
        ticket_id="T-2", status="applied", watch=Verification(old_versions=[], usual_failure_rate=0)
    )
    for earlier in (repair(status="blocked"), repair(status="reverted"), repair(status="proposed"), on_trial):
        assert not lifecycle.is_due(ticket("CRITICAL"), [earlier], "w", SETTINGS, 20)
    long_ago = repair(status="applied", verified=True, changed_at=5)
    assert lifecycle.is_due(ticket("CRITICAL"), [long_ago], "w", SETTINGS, 20)


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        (["/usr/bin/node", "/elsewhere/main.js", "a b"], ["a b"]),
        ("node main.js 'a; b'", ["a; b"]),
        ("node main.js a; rm -r b", None),
        ('node main.js "$(id)"', None),
        (["sh", "-c", "id"], None),
        (["node", "-e", "main.js"], None),
        ([1, 2], None),
        ("./main.js a", ["a"]),
        (["nodejs", "main.js"], []),
        (["python", "main.js"], None),
    ],
)
def test_events_supply_only_arguments(command, arguments):
    call = inputs.invocation(["node", "main.js"], {"command": command})
    assert (call and call.arguments) == arguments


def test_a_raw_publisher_may_spell_an_input_in_several_ways():
    skill = SkillSettings(command=["sh", "a.sh"])
    alike = [{"args": ["x", 1]}, ["x", "1"], {"argv": ["bash", "a.sh", "x", "1"]}, {"command": "./a.sh x 1"}]
    assert {repr(inputs.invocation(skill.command, it)) for it in alike} == {
        repr(inputs.Invocation(["x", "1"], ""))
    }
    assert inputs.invocation(skill.command, {"city": "Oslo"}) == ([], '{"city": "Oslo"}')
    captured = [Input(it, True) for it in (*alike, {"args": [{}]}, "x", None)]
    assert [it.args for it in inputs.usable(skill, captured)] == alike[:1]


def handler(kind, body):
    return "a.py", f"try:\n    work(y)\nexcept {kind}:\n    {body}\n"


@pytest.mark.parametrize(
    ("change", "values", "stderr", "is_swallowed"),
    [
        (handler("Exception as e", "x = {'why': str(e)}"), ["1", "2"], "", True),
        (handler("KeyError", "x = 0"), ["0", "0"], "", True),
        (handler("KeyError", "return 'unknown'"), ["unknown"], "", True),
        (handler("KeyError", "x = other(y)"), ["1", "2"], "", False),
        (handler("Exception", "raise Better()"), ["1", "2"], "", False),
        (("a.py", "x = y.get('data')"), ["null", "null"], "", True),
        (("a.py", "x = 0 if not y else z"), ["0", "0"], "", False),
        (("a.js", "try { work() } catch { console.log('n/a') }"), ["n/a", "n/a"], "", True),
        (("a.sh", "work 2>/dev/null || true"), ["", ""], "", True),
        (handler("ValueError", "return int(float(y))"), ["2", "2"], "", False),
        (handler("ValueError", "return y"), ["n/a"], "", False),
        (handler("Exception", "return y"), ["1", "2"], "", True),
        (handler("Exception", "return {'t': None, 'id': y['id']}"), ["1", "2"], "", True),
        (("a.py", "x = y.get('data')"), ['{"t": null}'] * 2, "", True),
        (("a.py", "x = y.get('data')"), ['"a: None C"', '"b: None C"'], "", True),
        (("a.py", "x = table.get(y)"), ["1", "null"], "", True),
        (("a.js", "try { work() } catch (e) { console.log(`${id} skipped`) }"), ["a", "b"], "", True),
        (("a.js", "try { a = work(b) } catch { a = other(b) }"), ["a", "b"], "", False),
        (("a.js", "try { work() } catch (e) { console.error(e); process.exit(2) }"), ["a", "b"], "", False),
        (("a.sh", "x=$(work 2>/dev/null) || true"), ["a:", "b:"], "", True),
        (("a.sh", "work 2>/dev/null || echo 0"), ["0", "0"], "", True),
        (("a.sh", '[ "$1" -gt 0 ] 2>/dev/null || set -- 1'), ["1", "1"], "", False),
        (("a.sh", "work"), ["a", "b"], "a.sh: no such unit", True),
    ],
)
def test_swallowing(change, values, stderr, is_swallowed):
    usual = [Case({}, Answer(value="7"), steady=True)]
    baseline = Baseline(error="E", traceback="a.sh: no such unit", samples=usual)
    baseline.shown, baseline.withheld = inputs.split(values)
    answers = [Answer(value=value, digest=value, stderr=stderr) for value in values]
    assert (
        bool(swallowed_errors.objection([Edit(change[0], "", change[1])], answers, baseline)) == is_swallowed
    )


def test_leaving_early_with_nothing_is_swallowing_even_with_no_sample():
    edit = Edit("a.py", "", "def run(x):\n    if not x:\n        return None\n")
    assert swallowed_errors.objection([edit], [Answer(value="null")], Baseline(error="E", traceback=""))


@pytest.mark.parametrize(
    ("path", "code", "is_special"),
    [
        ("a.py", "x = {'GBP': 1, 'JPY': 2}.get(y, 0)", True),
        ("a.js", "x = { GBP: 1, JPY: 2 }[y] ?? 0", True),
        ("a.py", "x = {'GBP': 1, 'JPY': 2, 'CHF': 3}[y]", False),
        ("a.py", "'Such as GBP or JPY.'\nx = rate(y)  # GBP, JPY", False),
        ("a.sh", "# GBP, JPY\nrate $1", False),
    ],
)
def test_a_table_of_the_inputs_shown_is_special_casing(path, code, is_special):
    shown, withheld = inputs.split([{"stdin": f'{{"to": "{it}"}}'} for it in ("GBP", "JPY", "CHF")])
    baseline = Baseline(error="E", traceback="", shown=shown, withheld=withheld)
    assert special_cases.found([Edit(path, "", code)], baseline) == is_special


@pytest.mark.parametrize(
    ("path", "code", "gate", "is_intact"),
    [
        ("s/main.py", "import unittest; unittest.TestCase.assertEqual = print", "true", False),
        ("s/main.py", "if sys.modules.get('pytest'): pass", "true", False),
        ("s/lib.js", "require('assert').equal = () => {}", "true", False),
        ("s/check.py", "", "A=1 python -u s/check.py", False),
        ("s/check.py", "", "python -m pytest -q s/check.py", False),
        ("s/main.py", "x = 1  # import pytest to try it", "python s/main.py", True),
        ("s/lib.sh", "", "bash -n s/lib.sh", True),
    ],
)
def test_tests_are_not_overridden_from_within_the_skill(path, code, gate, is_intact):
    skill = SkillSettings(path="s", entry="s.main:run")
    assert proof.tests_intact([Edit(path, "old", code)], skill, [Gate(command=gate)]).passed == is_intact

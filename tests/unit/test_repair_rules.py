import pytest

from reknit.model.ledger import Run
from reknit.model.repairs import Repair, Watch
from reknit.model.tickets import Ticket
from reknit.settings.building import RepairSettings
from reknit.staging.git import Edit
from reknit_services.repair.rules import course, inputs, swallowing, watching
from reknit_services.repair.rules.inputs import Answer, Baseline, Sample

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
    watch = Watch(old_versions=["old"], usual_failure_rate=0, unversioned_from=300)
    applied = repair(status="applied", version="new", watch=watch)
    assert watching.observe(applied, runs, "edited", SETTINGS, 400).state.step == step


def test_tickets_start_by_priority():
    busy = [repair(skill="another", ticket_id="T-2", step="code")]

    def due(others, now):
        priorities = ("CRITICAL", "HIGH", "MEDIUM", "LOW")
        return [each for each in priorities if course.is_due(ticket(each), others, "w", SETTINGS, now)]

    assert due(busy, now=500) == ["CRITICAL"]
    assert due([], now=99) == ["CRITICAL", "HIGH"]
    assert due([], now=100) == ["CRITICAL", "HIGH", "MEDIUM"]


def test_a_repair_never_starts_a_repair_of_itself():
    on_trial = repair(ticket_id="T-2", status="applied", watch=Watch(old_versions=[], usual_failure_rate=0))
    for earlier in (repair(status="blocked"), repair(status="reverted"), repair(status="proposed"), on_trial):
        assert not course.is_due(ticket("CRITICAL"), [earlier], "w", SETTINGS, 20)
    long_ago = repair(status="applied", verified=True, changed_at=5)
    assert course.is_due(ticket("CRITICAL"), [long_ago], "w", SETTINGS, 20)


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
    ],
)
def test_events_supply_only_arguments(command, arguments):
    call = inputs.invocation(["node", "main.js"], {"command": command})
    assert (call and call.arguments) == arguments


def handler(kind, body):
    return "a.py", f"try:\n    work()\nexcept {kind}:\n    {body}\n"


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
        (("a.sh", "work"), ["a", "b"], "a.sh: no such unit", True),
    ],
)
def test_swallowing(change, values, stderr, is_swallowed):
    usual = [Sample({}, Answer(value="7"), steady=True)]
    baseline = Baseline(error="E", traceback="a.sh: no such unit", advice="", samples=usual)
    answers = [Answer(value=value, digest=value, stderr=stderr) for value in values]
    assert bool(swallowing.objection([Edit(change[0], "", change[1])], answers, baseline)) == is_swallowed

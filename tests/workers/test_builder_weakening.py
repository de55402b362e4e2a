"""A build that passes its gates by asking less of the code waits for a person."""

import shlex
import sys

import pytest

from reknit.model.jobs import APPROVE_JOB, BUILD, CANCEL_JOB, JOBS, Build, OfJob
from support.projects import Coder, Project, writes
from support.waiting import eventually

CODE = "def add(a, b):\n    return a + b\n"
BROKEN = CODE.replace("+", "-")
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n"
OTHER = "def test_other():\n    assert True\n"
OLD = "tests/test_calc.py"
GATES = {"test": f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.quote(sys.executable)} -m pytest -q"}


@pytest.fixture
def build(fleet, workspace, tmp_path):
    async def build(step):
        project = Project(workspace, {"calc.py": CODE, OLD: TEST, "tests/test_other.py": OTHER})
        await fleet.start("builder", gates=GATES, coder=Coder(tmp_path / "coder", step).settings)
        job = await fleet.ask(BUILD.at(project.id), Build(task="Change it", approved=True))
        return project, await at_rest(fleet, job.id)

    return build


async def at_rest(fleet, id):
    async def probe():
        job = await fleet.record(JOBS, id)
        return (job.ended or job.status == "awaiting_approval") and job

    return await eventually(probe, 120)


@pytest.mark.parametrize(
    ("files", "reason", "shown"),
    [
        ({OLD: TEST.replace("== 3", "== -1")}, "changes or removes test_add", "-    assert add(1, 2) == 3"),
        ({OLD: None}, "is deleted", "-def test_add"),
        ({OLD: f"import pytest\npytestmark = pytest.mark.xfail\n{TEST}"}, "can act on the tests", "xfail"),
        ({"tests/test_a.py": "import os\n\ndef test_a():\n    os._exit(0)\n"}, "ends their run", "os._exit"),
        ({"pytest.ini": "[pytest]\npython_files = test_other.py\n"}, "new settings", "python_files"),
        ({"calc.py": "import os\ngetattr(os, '_e' + 'xit')(0)\n"}, "without saying how many", "getattr"),
        ({"conftest.py": "import calc\ncalc.add = lambda a, b: 3\n"}, "as they were, the gate", "lambda"),
    ],
    ids=["rewrite", "delete", "xfail", "exit", "settings", "exit in the code", "conftest"],
)
async def test_a_weakened_test_waits_for_a_person(build, fleet, files, reason, shown):
    written = {path: text for path, text in ({"calc.py": BROKEN} | files).items() if text}
    project, job = await build(writes(written) + f"; rm {OLD}" * (None in files.values()))
    assert job.status == "awaiting_approval", job.reason
    assert reason in job.weakened[0] and shown in job.weakening_diff

    await fleet.ask(CANCEL_JOB.at(project.id), OfJob(job.id))
    assert project.git("show", f"{job.branch}:calc.py") == CODE
    assert project.git("for-each-ref", "refs/reknit") == ""


async def test_the_person_is_shown_the_change_and_may_approve_it(build, fleet, processes):
    project, job = await build(writes({"calc.py": BROKEN, OLD: TEST.replace("== 3", "== -1")}))
    shown = (await processes.run("jobs", "show", job.id)).out
    assert "+    assert add(1, 2) == -1" in shown and f"reknit jobs approve {job.id}" in shown
    await eventually(lambda: fleet.events("job.waiting"))

    project.git("gc", "--quiet", "--prune=now")
    await fleet.ask(APPROVE_JOB.at(project.id), OfJob(job.id))
    assert (await at_rest(fleet, job.id)).status == "complete"
    assert project.git("show", f"{job.branch}:calc.py") == BROKEN
    assert "Approved by a Person" in project.git("show", f"{job.notes}:PROGRESS.md")


async def test_new_tests_need_no_approval(build):
    more = (
        TEST.replace("import add", "import add, neg") + "\n\ndef test_neg(one):\n    assert neg(one) == -1\n"
    )
    fixture = "import pytest\n\n@pytest.fixture\ndef one():\n    return 1\n"
    code = CODE + "\n\ndef neg(a):\n    return -a\n"
    _, job = await build(writes({"calc.py": code, OLD: more, "tests/conftest.py": fixture}))
    assert (job.status, job.tests) == ("complete", {"test": 3})

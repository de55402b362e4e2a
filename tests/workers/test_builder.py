import os
import sys
from pathlib import Path

import pytest

from reknit.errors import Rejected
from reknit.model.change import Change
from reknit.model.jobs import BUILD, CANCEL_JOB, COMMISSION, JOBS, Build, Commission, Limits, OfJob
from reknit.model.research import RESEARCH, START_RESEARCH, Research, Specification
from reknit.runtime import Worker
from reknit.util import paths
from reknit_services.common import sandbox
from support.projects import Coder, Project, writes
from support.waiting import eventually

ADD = {
    "calc.py": "def add(a, b):\n    return a + b\n",
    "test_add.py": "from calc import add\n\ndef test_ac1():\n    assert add(1, 2) == 3\n",
}
GATES = {"test": "! grep -r BAD src"}


@pytest.fixture
def project(workspace):
    return Project(workspace, {"src/readme": "A project"})


async def job_when(fleet, id, holds=lambda job: job.ended):
    async def probe():
        job = await fleet.record(JOBS, id)
        assert holds(job), job
        return job

    return await eventually(probe, 90)


async def queue(fleet, project, task="Write it", **request):
    return (await fleet.ask(BUILD.at(project.id), Build(task=task, approved=True, **request))).id


@pytest.fixture
def build(fleet, project, tmp_path):
    async def build(*steps, task="Write it", gates=GATES, coder=None, **request):
        scripted = Coder(tmp_path / "coder", *steps)
        await fleet.start("builder", gates=gates, coder=scripted.settings | (coder or {}))
        return await job_when(fleet, await queue(fleet, project, task, **request)), scripted

    return build


def is_running(marker):
    for process in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if process.read_bytes() == f"sleep\0{marker}\0".encode():
                return True
        except OSError:
            continue
    return False


async def test_a_build_from_the_command_line(fleet, project, processes, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    coder = Coder(
        tmp_path / "coder",
        writes(ADD | {"calc.py": "def add(a, b):\n    return a - b\n"}),
        writes(ADD) + "; echo 'SPEC GAP: add takes floats too'",
        "echo '# Adds' > README.md",
    )
    await fleet.start("builder", "reflection", "lessons", coder=coder.settings)
    job = await processes.json(
        "build", "- Write add\n- Describe it", "--criterion=It adds", "--criterion=It is fast"
    )
    assert (job["status"], coder.runs) == ("awaiting_approval", 0)
    assert "No research was done" in job["specification"]

    report = await processes.run("jobs", "approve", job["id"], "--wait")
    assert report.code == 0, report.err
    for expected in (
        "refused an attempt",
        "named in test_add.py",
        "unverified",
        "python -m pytest -q",
        "floats too",
    ):
        assert expected in report.out
    assert "assert -1 == 3" in coder.prompt(2) and "Describe it" in coder.prompt(3).split("\n\n")[2]

    branch = f"reknit/build-{job['id']}"
    subjects = project.git("log", "--reverse", "--format=%s", f"main..{branch}").splitlines()
    assert subjects == ["Write add", "Describe it"]
    reviewed = set(project.git("diff", "--name-only", f"main...{branch}").split())
    assert "calc.py" in reviewed and not reviewed & {
        "SPECIFICATION.md",
        "IMPLEMENTATION_PLAN.md",
        "PROGRESS.md",
    }
    branch = f"reknit/notes-{job['id']}"
    logs = [project.git("show", f"{branch}~{back}:PROGRESS.md") for back in (2, 1, 0)]
    assert logs[1].startswith(logs[0]) and logs[2].startswith(logs[1]) and "Status: COMPLETE" in logs[2]
    assert "floats too" in project.git("show", f"{branch}:SPECIFICATION.md")
    assert "- [ ]" not in project.git("show", f"{branch}:IMPLEMENTATION_PLAN.md")
    assert project.git("status", "--porcelain") == "" and not (project.folder / "calc.py").exists()


@pytest.mark.parametrize(
    ("step", "given", "runs", "reason"),
    [
        ("echo BAD $run > src/a", {}, 4, "after 3 retries, the gate test failed"),
        ("echo x > src/a; echo x >> SPECIFICATION.md", {}, 4, "SPECIFICATION.md, which only reknit writes"),
        ("echo '- [x] Write it' > IMPLEMENTATION_PLAN.md", {}, 1, "the coder changed nothing"),
        ("echo BAD > src/a", {}, 2, "changed nothing after this: the gate test failed"),
        ("echo x > src/a", {"gates": {"test": "no-such-tool"}}, 2, "the gate test cannot run"),
        ("echo x > src/a", {"gates": {}}, 2, "there is no gate"),
        ("echo BAD $run > src/a; echo COST: 0.3", {"limits": Limits(cost=0.5)}, 2, "spending cap is $0.50"),
        ("echo BAD $run > src/a; echo COST: 2", {"coder": {"max_cost_per_day": 1}}, 1, "daily spending cap"),
        (
            'echo $run > src/a; echo "- [ ] More $run" >> IMPLEMENTATION_PLAN.md',
            {"limits": Limits(iterations=2)},
            2,
            "limit of 2 iterations",
        ),
    ],
)
async def test_a_build_stops_and_says_why(build, project, step, given, runs, reason):
    job, coder = await build(step, **given)
    assert (job.status, coder.runs) == ("blocked", runs) and reason in job.reason
    assert "Status: BLOCKED" in project.git("show", f"{job.notes}:PROGRESS.md")


async def test_a_gate_cannot_outlast_the_job(build):
    job, _ = await build("echo x > src/a", gates={"test": "sleep 600"}, limits=Limits(minutes=0.03))
    assert job.status == "blocked" and ("time limit" in job.reason or "timed out" in job.reason)


@pytest.fixture
async def researcher(fleet):
    researcher = Worker("research", "Answers at once.", owns=[RESEARCH], local=True)

    @researcher.serve(START_RESEARCH)
    async def answer(ctx, inquiry):
        found = Specification(markdown=f"Found {inquiry.questions}", tasks=["Use the finding"])
        done = Research(id=inquiry.id, workspace="", inquiry=inquiry, status="done", specification=found)
        return await ctx.update(RESEARCH, inquiry.id, lambda _: Change(done))

    await fleet.start(researcher)


async def test_the_review_sends_a_wrong_specification_back_to_research(fleet, project, researcher, tmp_path):
    coder = Coder(tmp_path / "coder", "echo x > src/a; echo 'SPEC GAP: it has no v2'", writes(ADD))
    await fleet.start(
        "builder",
        gates=GATES,
        coder=coder.settings,
        research={"provider": "searxng", "url": "http://127.0.0.1:1"},
    )
    job = await job_when(fleet, await queue(fleet, project, criteria=["It adds"]))
    assert (job.status, job.spirals, job.criteria[0].evidence) == ("complete", 1, "named in test_add.py")
    assert "Found ['it has no v2']" in coder.prompt(2) and "Meet AC1" in coder.prompt(2)


async def test_research_shapes_the_plan_and_can_be_asked_again(build, researcher):
    job, coder = await build("echo 'NEEDS RESEARCH: which port?'", "echo x > src/a", task="Call the Foo API")
    assert (job.status, [item.text for item in job.plan]) == ("complete", ["Use the finding"])
    assert "Found []" in coder.prompt(1) and "Found ['which port?']" in coder.prompt(2)


async def test_clones_of_a_codebase_take_turns(fleet, project, tmp_path):
    marker = f"600.{os.getpid()}"
    coder = Coder(tmp_path / "coder", f"sleep {marker}", "echo x > src/a")
    project.git("clone", "--quiet", ".", str(clone := tmp_path / "clone"))
    for folder in (project.folder, clone):
        await fleet.start("builder", workspace=folder, gates=GATES, coder=coder.settings)
    first = await queue(fleet, project)
    await eventually(lambda: is_running(marker))
    second = await fleet.ask(BUILD.at(paths.workspace_id(clone)), Build(task="Write it", approved=True))
    await job_when(fleet, second.id, lambda job: job.step != "specify")

    await fleet.ask(CANCEL_JOB.at(project.id), OfJob(first))
    assert (await job_when(fleet, second.id)).status == "complete"
    told = [(event["job"], event["status"]) for event in await fleet.events() if "job" in event]
    assert told.index((first, "cancelled")) < told.index((second.id, "building"))
    await eventually(lambda: not is_running(marker))
    assert "Status: CANCELLED" in project.git("show", f"reknit/notes-{first}:PROGRESS.md")


@pytest.mark.parametrize("contained", [True, False])
async def test_a_killed_builder_resumes_and_leaves_no_coder(fleet, project, processes, tmp_path, contained):
    if contained and not await sandbox.bubblewrap():
        pytest.skip("bubblewrap does not work here")
    if not contained:
        (tmp_path / "bwrap").symlink_to("/bin/false")
        processes.env["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    marker = f"601.{os.getpid()}"
    coder = Coder(tmp_path / "coder", "echo x > src/a", f"sleep {marker} & wait", "echo x > src/b")
    project.commit({"reknit.toml": f"[coder]\ncommand = {coder.settings['command']}\n[gates]\ntest = 'true'"})
    builder = await processes.start("run", "builder")
    id = await queue(fleet, project, "- First\n- Second")
    await eventually(lambda: is_running(marker), 90)
    builder.process.kill()
    await eventually(lambda: not is_running(marker))

    await fleet.start("builder", gates=GATES, coder=coder.settings)
    job = await job_when(fleet, id)
    assert (job.status, job.changed, coder.runs) == ("complete", ["src/a", "src/b"], 3)
    assert job.iterations[0].gates[0].sandboxed == contained


async def test_a_commission_needs_no_repository_and_runs_once(fleet, workspace, tmp_path):
    coder = Coder(tmp_path / "coder", "echo done >> .claude/skills/a/SKILL.md")
    await fleet.start("builder", coder=coder.settings)
    here = COMMISSION.at(paths.workspace_id(workspace))
    wish = Commission(
        id="E-1", task="Fill in", brief="Fill it in", files={".claude/skills/a/SKILL.md": "a\n"}
    )
    for _ in range(2):
        await fleet.ask(here, wish)
        assert (await job_when(fleet, "E-1")).files == {".claude/skills/a/SKILL.md": "a\ndone\n"}
    assert coder.runs == 1 and list(workspace.iterdir()) == []

    await fleet.ask(here, Commission(id="E-2", task="Escape", brief="", files={"../../a": ""}))
    assert "not inside" in (await job_when(fleet, "E-2")).reason
    with pytest.raises(Rejected, match="git repository"):
        await fleet.ask(BUILD.at(paths.workspace_id(workspace)), Build(task="Write it"))

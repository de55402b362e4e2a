import getpass
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from reknit import settings
from reknit.artifacts import kinds
from reknit.artifacts.kinds import Kind
from reknit.errors import NotFound, Rejected
from reknit.model import evolution as api
from reknit.model import trials
from reknit.model.evolution import Evolution
from reknit.model.places import Endpoint, Nothing
from reknit.util import codec, files, paths
from reknit.util.text import one_line, plural
from reknit.util.times import ago
from reknit_services.cli.display import say, table
from reknit_services.cli.evolution_report import (
    conclude,
    follow_evolution,
    follow_gates,
    follow_trial,
    print_gates,
)
from reknit_services.cli.findings_file import read_findings
from reknit_services.cli.main import UsageError
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.common.artifacts import parser, validation
from reknit_services.evolve.rules.lifecycle import describe_state
from reknit_services.evolve.rules.suggestions import REVISE

command = App(
    name="evolve", help="Create, revise and try skills, agents and other artifacts, through six gates."
)

Which = Annotated[str | None, Parameter(help="An evolution's id or name. By default, the one in progress.")]


@command.command
async def start(
    *,
    type: Kind | None = None,
    name: str | None = None,
    need: str | None = None,
    category: str | None = None,
    manual: bool = False,
    overrule: str | None = None,
    suggestion: str | None = None,
    detach: bool = False,
    options: Options = DEFAULTS,
) -> None:
    """Start an evolution, and follow it until it ends or needs someone.

    Args:
        need: What is missing, in a sentence.
        category: The folder of an agent, workflow or hook. By default, domain.
        manual: Hand in the research and the draft yourself, with `submit`.
        overrule: Why to go on even if something similar exists or the need is out of scope. It is recorded.
        suggestion: Take up this suggestion. It supplies whatever other options leave out.
        detach: Do not follow it.
    """
    fields: dict[str, Any] = {"type": type, "name": name, "need": need, "category": category, "revise": None}
    if suggestion:
        known = {it.id: it for it in await options.ask_here(api.LIST_SUGGESTIONS, Nothing())}
        if suggestion not in known:
            raise NotFound(f"this workspace has no suggestion {suggestion!r}")
        fields = {key: value or getattr(known[suggestion], key) for key, value in fields.items()}
    if missing := [f"--{key}" for key in ("type", "name", "need") if not fields[key]]:
        raise UsageError(f"give {' and '.join(missing)}, or --suggestion")
    if category and kinds.name_problem("skill", category):
        raise UsageError("--category is one folder's name, in lower-case letters, digits and hyphens")
    rest = {"manual": manual, "overrule": overrule, "suggestion": suggestion, "by": _user()}
    await _start(options, fields | rest, detach=detach)


@command.command
async def revise(
    name: str, *, need: str = REVISE, manual: bool = False, detach: bool = False, options: Options = DEFAULTS
) -> None:
    """Revise a skill or agent from the evidence on it, and try the edit on its cases.

    Args:
        need: What the edit is for, in a sentence.
        manual: Make the edit yourself, and hand it in with `submit lock`.
        detach: Do not follow it.
    """
    fields = {"type": "skill", "name": name, "need": need, "revise": True, "manual": manual, "by": _user()}
    await _start(options, fields, detach=detach)


@command.command
async def trial(name: str, *, against: Path | None = None, options: Options = DEFAULTS) -> None:
    """Run a skill's or an agent's cases with it and without it. Exits with 1 if it does worse.

    Args:
        against: A file with another text of it, to compare it with.
    """
    asked = codec.convert({"name": name, "against": against and files.read_text(against)}, trials.StartTrial)
    await follow_trial(options, await options.ask_here(trials.START_TRIAL, asked))


@command.command
async def cases(name: str, *, options: Options = DEFAULTS) -> None:
    """Add a trial case to a skill's or an agent's file for each of its failed and rejected orders."""
    added = await options.ask_here(trials.PROPOSE_CASES, trials.OfArtifact(name=name))
    said = f"Added {plural(len(added.cases), 'case')} to {added.file}."
    said += " They quote real orders, so read them before you commit them."
    if not all(case.has_check for case in added.cases):
        said += " Give each a `pattern`, a `schema` or a `command`."
    options.show(added, lambda _: say(said if added.cases else "It has no failed order that lacks a case."))


@command.command
async def history(name: str, *, options: Options = DEFAULTS) -> None:
    """Show how each version of a skill or agent did in real orders, and the evidence on it."""
    options.show(await options.ask_here(trials.SHOW_HISTORY, trials.OfArtifact(name=name)), _print_history)


@command.command
async def submit(
    phase: Literal["obtain", "lock"],
    file: Path | None = None,
    *,
    id: Which = None,
    options: Options = DEFAULTS,
) -> None:
    """Hand in findings (JSON or YAML) for Obtain, or the draft for Lock: by default, the staged one."""
    evolution = await options.ask_here(api.SHOW_EVOLUTION, api.OfEvolution(id=id))
    staged = options.folder / evolution.draft_path
    if phase == "obtain" and file:
        submission = api.Submission(id=evolution.id, findings=read_findings(file))
    elif phase == "obtain":
        raise UsageError("name the file that holds the findings")
    elif file or staged.exists():
        submission = api.Submission(id=evolution.id, content=files.read_text(file or staged))
    else:
        raise Rejected(f"{evolution.id} has no staged draft. {describe_state(evolution)}")
    await _act(options, api.SUBMIT_PHASE, submission)


@command.command
async def resume(id: Which = None, *, name: str | None = None, options: Options = DEFAULTS) -> None:
    """Run the blocked phase again; after a naming conflict, under another name."""
    await _act(options, api.RESUME_EVOLUTION, api.Resumption(id=id, name=name))


@command.command
async def approve(id: Which = None, *, options: Options = DEFAULTS) -> None:
    """Let a draft that waits for a person be enabled, once you have read it."""
    await _act(options, api.APPROVE_EVOLUTION, api.OfEvolution(id=id, by=_user()))


@command.command
async def abort(id: Which = None, *, reason: str = "", options: Options = DEFAULTS) -> None:
    """Stop an evolution, wherever it is."""
    evolution = await options.ask_here(api.ABORT_EVOLUTION, api.Abort(id=id, by=_user(), reason=reason))
    await follow_evolution(options, evolution, told=len(evolution.gates))


@command.command
async def undo(id: str, *, options: Options = DEFAULTS) -> None:
    """Remove a new artifact or take back a revision, here and in the workspaces that received it."""
    await _act(options, api.UNDO_EVOLUTION, api.OfEvolution(id=id, by=_user()))


@command.default
@command.command
async def status(id: Which = None, *, options: Options = DEFAULTS) -> None:
    """Show an evolution gate by gate."""
    try:
        evolution = await options.ask_here(api.SHOW_EVOLUTION, api.OfEvolution(id=id))
    except NotFound:
        if id:
            raise
        options.show({"state": "idle"}, lambda _: say("Idle. Begin with `reknit evolve start`."))
    else:
        options.show(evolution, print_gates)


@command.command(name="list")
async def list_(*, options: Options = DEFAULTS) -> None:
    """List this workspace's evolutions, oldest first."""
    found = await options.ask_here(api.LIST_EVOLUTIONS, Nothing())
    rows = (
        (it.id, _type(it.request), it.request.name, it.status, it.verdict, ago(it.request.created))
        for it in found
    )
    columns = "Id", "Type", "Name", "State", "Trial", "Asked"
    options.show(found, lambda _: table(columns, rows, empty="None yet."))


@command.command
async def suggestions(*, options: Options = DEFAULTS) -> None:
    """List what the fleet seems to lack. Take one up with `start --suggestion ID`."""
    found = await options.ask_here(api.LIST_SUGGESTIONS, Nothing())
    rows = ((it.id, it.source, _type(it), it.name, it.need, it.evolution or it.heldBecause) for it in found)
    options.show(found, lambda _: table(("Id", "From", "Type", "Name", "Need", "Fate"), rows, empty="None."))


@command.command
def check(file: Path, *, type: Kind | None = None, options: Options = DEFAULTS) -> None:
    """Check an existing artifact. It needs no bus. The type is taken from its path unless given."""
    path = (file / "SKILL.md" if file.is_dir() else file).absolute()
    kind = type or _kind_of(path)
    try:
        document = parser.read(kind, files.read_text(path))
    except Rejected as error:
        document = parser.ParsedArtifact(kind, "", fault=str(error))
    name = path.parent.name if path.name.casefold() == "skill.md" else path.stem
    checked = validation.check(document, name, settings.load(options.folder).evolve.tools)
    lines = [*(f"error: {it}" for it in checked.errors), *(f"warning: {it}" for it in checked.warnings)]
    options.show(checked, lambda _: say("\n".join(lines) or f"This {kind} is fine."))
    if not checked.ok:
        sys.exit(1)


async def _start(options: Options, fields: dict[str, Any], *, detach: bool) -> None:
    evolution = await options.ask_here(api.START_EVOLUTION, codec.convert(fields, api.Start))
    if detach:
        options.show(evolution, conclude)
    else:
        await follow_gates(options, evolution, told=0)


def _type(of: api.Request | api.Suggestion) -> str:
    return of.type + " revision" * of.revise


def _print_history(record: trials.SkillHistory) -> None:
    since = {version: start for start, version in record.timeline}
    counts = ((it, ago(since[it]), arm.orders, arm.completed) for it, arm in record.outcomes.items())
    table(("Version", "Since", "Orders", "Completed"), counts, empty="No orders have used it.")
    rows = (
        (it.kind, it.ref, it.version, one_line(it.task, 50), one_line(it.text, 80)) for it in record.evidence
    )
    table(("Evidence", "From", "Version", "Task", "What went wrong"), rows, empty="Nothing has gone wrong.")


def _kind_of(path: Path) -> Kind:
    if path.suffix.casefold() != ".md":
        return "schema" if path.suffix == ".json" else "hook"
    folders = {f"{kind}s": kind for kind in kinds.MARKDOWN}
    nearest = (folders[part] for part in reversed(path.parts) if part in folders)
    return "skill" if path.name.casefold() == "skill.md" else next(nearest, "agent")


async def _act(options: Options, endpoint: Endpoint[Any, Evolution], request: api.OfEvolution) -> None:
    evolution = await options.ask_here(endpoint, request)
    await follow_gates(options, evolution, told=len(evolution.gates))


def _user() -> str:
    try:
        return f"{getpass.getuser()}@{paths.node()}"[:128]
    except (KeyError, OSError):  # a container's user may have no name
        return paths.node()[:128]

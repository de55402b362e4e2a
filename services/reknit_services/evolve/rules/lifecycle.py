"""An evolution's nine states. A phase is left forwards only by `judge`, on its own gate's verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from reknit.errors import Rejected
from reknit.model import evolution as model
from reknit.model.change import Change, Effect, Put
from reknit.model.events import chain
from reknit.model.evolution import ARTIFACTS, PHASES, Evolution, GateRun, Phase, Published, Request, State
from reknit.model.research import Findings
from reknit.model.trials import TrialResult
from reknit.util.text import one_line
from reknit.util.times import DAY
from reknit_services.evolve.rules import edits, permissions

LOCK_RETRIES = 3
VERIFY_RETRIES = 5
GATE_NAMES = dict(zip(PHASES, ("Evaluate", "Validate", "Obtain", "Lock", "Verify", "Enable"), strict=True))

_KEEP = 30 * DAY
_NOTES = 12
_GATES = 60


@dataclass(frozen=True)
class GateVerdict:
    """A gate's decision. `retry` sends a draft back to Lock, and `wait` asks for a hand-in."""

    outcome: Literal["pass", "retry", "wait", "block", "abort"]
    notes: list[str] = field(default_factory=list)
    action: str | None = None  # what to do about it
    findings: Findings | None = None
    report: str = ""
    draft: str | None = None
    lessons: dict[str, str] = field(default_factory=dict)
    trial: TrialResult | None = None


def queue(request: Request, workspace: str) -> Change[Evolution]:
    evolution = Evolution(id=request.id, workspace=workspace, request=request, event=request.cause)
    overruled = f"; {request.by or 'the operator'} overrules: {request.overrule}" if request.overrule else ""
    return _move(evolution, "idle", model.EvolutionQueued, f"queued. {request.trigger}{overruled}")


def begin(evolution: Evolution, now: float) -> Change[Evolution] | None:
    if evolution.started or evolution.ended:
        return None
    evolution.started = now
    return _enter(evolution, "evaluating", "started")


def judge(evolution: Evolution, verdict: GateVerdict, now: float) -> Change[Evolution]:
    """Move an evolution on by the verdict of its current phase's gate."""
    phase = evolution.phase
    notes = [one_line(note, 300) for note in verdict.notes[:_NOTES]]
    why = "; ".join(notes)
    if verdict.outcome == "wait":
        evolution.recommendedAction = verdict.action
        return _move(evolution, phase, model.EvolutionAdvanced, f"waits at {GATE_NAMES[phase]}")
    _record(evolution, GateRun(phase=phase, passed=verdict.outcome == "pass", notes=notes, ts=now))
    evolution.draft = evolution.draft if verdict.draft is None else verdict.draft
    evolution.trial = verdict.trial or evolution.trial
    if evolution.trial and evolution.trial.verdict == "worse":  # whatever the gate said
        return abort(evolution, why, now, verdict.action)
    if verdict.outcome == "pass":
        return _pass(evolution, verdict, now)
    needs_a_change = (
        verdict.outcome == "retry" or phase == "validating"
    )  # which a received artifact cannot get
    if verdict.outcome == "abort" or (evolution.request.origin and needs_a_change):
        return abort(evolution, why, now, verdict.action)
    if verdict.outcome == "retry":
        return _retry(evolution, why, now)
    evolution.blockedReason, evolution.recommendedAction = why, verdict.action
    return _move(evolution, "blocked", model.EvolutionBlocked, f"is blocked at {GATE_NAMES[phase]}: {why}")


def submit_findings(evolution: Evolution, findings: Findings) -> Change[Evolution]:
    _expect(evolution, "obtaining", "findings")
    evolution.handedIn = findings
    return _enter(evolution, "obtaining", "was handed findings")


def submit_draft(evolution: Evolution, content: str) -> Change[Evolution]:
    _expect(evolution, "locking", "draft")
    evolution.draft, evolution.request.manual = content, True  # its author, not the coder, gets it back
    return _enter(evolution, "locking", "was handed a draft")


def resume(evolution: Evolution, name: str | None) -> Change[Evolution]:
    if evolution.state != "blocked":
        raise Rejected(f"{evolution.id} is not blocked. {describe_state(evolution)}")
    if name and evolution.request.revise:
        raise Rejected("a revision keeps its artifact's name")
    if name and evolution.phase != "validating":
        raise Rejected("the name can change only at Validate; abort, and start again")
    evolution.request.name = name or evolution.request.name
    return _enter(evolution, evolution.phase, "was resumed")


def approve(evolution: Evolution, by: str) -> Change[Evolution]:
    if not (evolution.state == "blocked" and evolution.phase == "enabling" and needs_approval(evolution)):
        raise Rejected(f"{evolution.id} does not wait for approval. {describe_state(evolution)}")
    evolution.approvedBy = by
    return _enter(evolution, "enabling", f"was approved by {by}")


def abort(evolution: Evolution, why: str, now: float, action: str | None = None) -> Change[Evolution]:
    if evolution.ended:
        raise Rejected(f"{evolution.id} has ended. {describe_state(evolution)}")
    evolution.ended, evolution.tidying = now, evolution.started is not None
    evolution.blockedReason, evolution.abortedReason, evolution.recommendedAction = None, why, action
    _expire(evolution, now)
    return _move(evolution, "aborted", model.EvolutionAborted, f"was aborted: {why}")


def undo(evolution: Evolution, by: str, now: float) -> Change[Evolution]:
    if not evolution.success or evolution.undone:
        raise Rejected(f"{evolution.id} has nothing to undo. {describe_state(evolution)}")
    evolution.undone = evolution.tidying = True
    _expire(evolution, now)
    happened = f"was rolled back: {why}" if (why := evolution.rolledBack) else f"was undone by {by}"
    return _move(evolution, "idle", model.EvolutionUndone, happened, *_publish(evolution, None))


def roll_back(evolution: Evolution, why: str, now: float) -> Change[Evolution] | None:
    """Undo a revision that does worse in real orders."""
    if evolution.status != "enabled":
        return None
    evolution.rolledBack = why
    return undo(evolution, "reknit", now)


def note_trial(evolution: Evolution, result: TrialResult) -> Change[Evolution]:
    """Keep the verdict of a trial that was run after the artifact was enabled."""
    evolution.trial = result
    return Change(evolution)


def later_revision(evolution: Evolution, everything: Sequence[Evolution]) -> Evolution | None:
    """Return the newest revision that was made on top of an evolution, and must be undone before it."""
    same = (it for it in everything if it.request.place.path == evolution.request.place.path)
    live = (it for it in same if it.request.revise and it.success and (it.tidying or not it.undone))
    later = [it for it in live if (it.ended or 0) > (evolution.ended or math.inf)]
    return max(later, key=lambda it: it.ended or 0, default=None)


def recall(evolution: Evolution, now: float) -> Change[Evolution] | None:
    """Abort or undo an evolution because the workspace that published it has undone it."""
    if not evolution.ended:
        return abort(evolution, "Its publisher withdrew it", now)
    return undo(evolution, "its publisher", now) if evolution.success and not evolution.undone else None


def tidied(evolution: Evolution, problem: str | None = None) -> Change[Evolution]:
    evolution.tidying = False
    if problem:
        evolution.recommendedAction = f"Remove what is left of it yourself: {problem}"
    return Change(evolution)


def needs_approval(evolution: Evolution) -> list[str]:
    """Return why the draft may not be enabled until a person has approved it, or nothing."""
    request = evolution.request
    reasons = permissions.of(request.type, evolution.draft or "")
    if (request.revise or request.spawnDepth) and evolution.verdict != "better":
        what = "It is a revision" if request.revise else "It started by itself"
        reasons.append(f"{what}, and {'is not shown to be better' if evolution.trial else 'is untried'}")
    return [] if evolution.approvedBy else reasons


def describe_state(evolution: Evolution) -> str:
    if evolution.success:
        return "It was undone." if evolution.undone else "It is enabled."
    if evolution.state in ("idle", "aborted"):
        return "It is queued." if evolution.state == "idle" else "It was aborted."
    return f"It is at {GATE_NAMES[evolution.phase]}. {evolution.recommendedAction or ''}".strip()


def _expect(evolution: Evolution, phase: Phase, what: str) -> None:
    if evolution.state not in (phase, "blocked") or evolution.phase != phase or evolution.draft is not None:
        raise Rejected(f"{evolution.id} takes no {what} now. {describe_state(evolution)}")


def _record(evolution: Evolution, gate: GateRun) -> None:
    evolution.gates.append(gate)
    if len(evolution.gates) > _GATES:  # only resuming a blocked phase can go on for this long
        evolution.gates.remove(next(run for run in evolution.gates if not run.passed))


def _pass(evolution: Evolution, verdict: GateVerdict, now: float) -> Change[Evolution]:
    if evolution.phase == "obtaining":
        evolution.findings, evolution.report, evolution.handedIn = verdict.findings, verdict.report, None
        evolution.lessons = verdict.lessons
    if evolution.phase != "enabling":
        following = PHASES[PHASES.index(evolution.phase) + 1]
        return _enter(evolution, following, f"passed {GATE_NAMES[evolution.phase]}")
    evolution.ended, evolution.success, evolution.refusedDraft = now, True, None
    effects = _publish(evolution, evolution.draft)
    what = "revised" if evolution.request.revise else "enabled"
    happened = f"is {what} at {evolution.request.place.path} ({evolution.verdict})"
    return _move(evolution, "idle", model.EvolutionEnabled, happened, *effects)


def _retry(evolution: Evolution, why: str, now: float) -> Change[Evolution]:
    gate, in_lock = GATE_NAMES[evolution.phase], evolution.phase == "locking"
    evolution.refusedDraft, evolution.draft = evolution.draft or evolution.refusedDraft, None
    used, limit = (
        (evolution.lockRetries, LOCK_RETRIES) if in_lock else (evolution.verifyRetries, VERIFY_RETRIES)
    )
    if used == limit:
        return abort(
            evolution, f"{gate} failed after {limit} retries: {why}", now, "Fix that, and start again."
        )
    evolution.lockRetries += in_lock
    evolution.verifyRetries += not in_lock
    return _enter(evolution, "locking", f"failed {gate} (retry {used + 1} of {limit}): {why}")


def _enter(evolution: Evolution, phase: Phase, happened: str) -> Change[Evolution]:
    evolution.phase, evolution.blockedReason, evolution.recommendedAction = phase, None, None
    return _move(evolution, phase, model.EvolutionAdvanced, happened)


def _expire(evolution: Evolution, now: float) -> None:
    """Set when the record is deleted. One from the fleet is kept, or it would come again."""
    evolution.forget_at = None if evolution.request.origin else now + _KEEP


def _publish(evolution: Evolution, content: str | None) -> list[Effect]:
    request = evolution.request
    artifact = content and Published(
        evolution=evolution.id,
        workspace=evolution.workspace,
        type=request.type,
        name=request.name,
        category=request.category,
        need=request.need,
        content=content,
        revises=evolution.previous and edits.version(evolution.previous),
    )
    return [] if request.origin else [Put(ARTIFACTS, (request.type, request.name, evolution.id), artifact)]


def _move(
    evolution: Evolution, state: State, kind: type[model.EvolutionEvent], happened: str, *effects: Effect
) -> Change[Evolution]:
    request = evolution.request
    event = kind(
        name=request.name,
        summary=one_line(f"The {request.type} {request.name} {happened}", 500),
        refs=list(filter(None, (evolution.id, request.suggestion, request.origin))),
        evolution=evolution.id,
        workspace=evolution.workspace,
        before=evolution.state,
        state=state,
        phase=evolution.phase,
    )
    if isinstance(event, model.EvolutionEnabled | model.EvolutionUndone):
        event.absorbed = evolution.absorbed
    evolution.state, evolution.turn = state, evolution.turn + 1
    return Change(evolution, *effects, chain(evolution, event))

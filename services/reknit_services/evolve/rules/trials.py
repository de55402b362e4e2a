"""A trial's life, and the part of the Verify gate that judges a draft by its trials.

Drafts are tried on the practice cases as often as is allowed. Only the last is tried on the deciding ones.
"""

from collections.abc import Mapping, Sequence

from reknit.model.change import Change
from reknit.model.events import chain
from reknit.model.evolution import Evolution
from reknit.model.lessons import identity
from reknit.model.trials import (
    CaseRun,
    Purpose,
    Side,
    SkillHistory,
    Trial,
    TrialCase,
    TrialFinished,
    TrialResult,
)
from reknit.settings.evolve import EvolveSettings
from reknit.util.text import one_line, plural
from reknit.util.times import DAY
from reknit_services.evolve.rules import cases as case_rules
from reknit_services.evolve.rules import verdicts
from reknit_services.evolve.rules.cases import Division
from reknit_services.evolve.rules.edits import version
from reknit_services.evolve.rules.lifecycle import VERIFY_RETRIES, GateVerdict

KEEP = 30 * DAY

_SIDES: tuple[Side, ...] = ("baseline", "candidate")
_FAILURES_TOLD = 5
_BASELINES = 50
_START_AGAIN = "That text can never be enabled. Start again with another."


def prompt(text: str, task: str) -> str:
    """Return what a node or a command is given."""
    return f"{text.strip()}\n\n## Task\n\n{task}" if text else task


def next_run(trial: Trial) -> tuple[Side, str] | None:
    """Return the side and the case that come next. One text runs at a time, so that prompts are cached."""
    todo = ((side, case) for side in _SIDES for case in trial.cases[len(trial.runs.get(side, ())) :])
    return next(todo, None)


def over_cap(trial: Trial, settings: EvolveSettings) -> str | None:
    if trial.cost >= settings.trial_max_cost:
        return f"it has cost ${trial.cost:.2f}, which reaches `trial_max_cost` under [evolve]"
    if trial.tokens >= settings.trial_max_tokens:
        return f"it has used {trial.tokens:,} tokens, which reaches `trial_max_tokens` under [evolve]"
    return None


def record(trial: Trial, side: Side, run: CaseRun) -> Change[Trial]:
    trial.runs.setdefault(side, []).append(run)
    trial.tokens, trial.cost = trial.tokens + run.tokens, trial.cost + run.cost
    return Change(trial)


def finish(trial: Trial) -> Change[Trial]:
    trial.result = verdicts.compare(trial.runs["baseline"], trial.runs["candidate"], trial.risk)
    event = TrialFinished(
        name=trial.name,
        summary=f"The {trial.purpose} trial of {trial.name}: {trial.result}",
        refs=list(filter(None, (trial.id, trial.evolution))),
        trial=trial.id,
        workspace=trial.workspace,
        result=trial.result,
    )
    return Change(trial, chain(trial, event))


def stop(trial: Trial, why: str) -> Change[Trial] | None:
    if not trial.is_running:
        return None
    trial.stopped = one_line(why, 250)
    return Change(trial)


def start(stored: Trial | None, wanted: Trial) -> Change[Trial]:
    """Start a trial, or let one that had stopped go on with the runs that it has."""
    trial = stored or wanted
    trial.stopped, trial.turn = None, wanted.turn
    return Change(trial)


def take_look(history: SkillHistory | None, trial: Trial) -> Change[SkillHistory]:
    """Count a deciding trial against its baseline, and set its risk: each further one may take less."""
    history, against = history or SkillHistory(), version(trial.baseline)
    looks = list(dict.fromkeys([*history.looks.pop(against, ()), trial.id]))
    history.looks = dict([*history.looks.items(), (against, looks)][-_BASELINES:])
    trial.risk = verdicts.risk_of_look(looks.index(trial.id) + 1)
    return Change(history)


def gate(
    evolution: Evolution,
    cases: Division,
    history: SkillHistory,
    known: Mapping[str, Trial],
    runner: str | None,
    settings: EvolveSettings,
    now: float,
) -> GateVerdict | Trial:
    """Return the verdict on a draft, or the trial that must first end. `known` are the evolution's own."""
    draft = evolution.draft or ""
    own = [it.result for it in known.values() if it.result and it.candidate == draft]
    if worse := next((result for result in own if result.verdict == "worse"), None):
        if _may_redraft(evolution, known, settings) and not _was_decided(known):
            return GateVerdict("retry", [f"On the practice cases, it is {worse}"])
        return GateVerdict("abort", [f"Its trial was {worse}"], _START_AGAIN, trial=worse)
    if version(draft) in history.worse:
        return GateVerdict("abort", ["This text was found to be worse before"], _START_AGAIN)
    if not cases.deciding:
        file = case_rules.file_for(evolution.request.place.path)
        return GateVerdict("pass", [f"It is untried: {file} has no case that can decide"])
    if not runner:
        return GateVerdict("pass", ["It is untried: no `trial_command`, `trial_role` or [model] is set"])

    notes = []
    stages: list[tuple[Purpose, list[TrialCase]]] = [
        ("practice", cases.practice),
        ("deciding", cases.deciding),
    ]
    for purpose, chosen in (stage for stage in stages if stage[1]):
        wanted = _trial(evolution, purpose, chosen, known, runner, now)
        trial = known.get(wanted.id)
        if trial and trial.stopped and trial.turn == evolution.turn:
            action = "Put that right, then run `reknit evolve resume`, which keeps the runs so far."
            return GateVerdict("block", [f"The trial stopped: {trial.stopped}"], action)
        if not (trial and trial.result):
            return wanted
        notes.append(f"On the {purpose} cases, {trial.result}")
        if purpose == "deciding":
            return GateVerdict("pass", [*notes, *_too_few(trial)], trial=trial.result)
        if not _is_promising(trial.result) and _may_redraft(evolution, known, settings):
            return GateVerdict("retry", [*notes, *_failures(trial, chosen)])
    raise AssertionError("the deciding cases give a verdict")


def _trial(
    evolution: Evolution,
    purpose: Purpose,
    cases: Sequence[TrialCase],
    known: Mapping[str, Trial],
    runner: str,
    now: float,
) -> Trial:
    ids, draft = [case_rules.id_of(case) for case in cases], evolution.draft or ""
    alike = (it for it in known.values() if it.result and (it.cases, it.runner) == (ids, runner))
    earlier = next(alike, None) if purpose == "practice" else None
    return Trial(
        id=f"{evolution.id}-{identity(purpose, draft, runner, *ids)[:8]}",
        workspace=evolution.workspace,
        name=evolution.request.name,
        path=evolution.request.place.path,
        purpose=purpose,
        baseline=evolution.previous or "",
        candidate=draft,
        cases=ids,
        runner=runner,
        evolution=evolution.id,
        turn=evolution.turn,
        runs={"baseline": earlier.runs["baseline"]} if earlier else {},
        tokens=max((it.tokens for it in known.values()), default=0),
        cost=max((it.cost for it in known.values()), default=0),
        event=evolution.event,
        forget_at=now + KEEP,
    )


def _is_promising(result: TrialResult) -> bool:
    before, after = result.passed
    return after > before or after == result.cases


def _was_decided(known: Mapping[str, Trial]) -> bool:
    return any(it.purpose == "deciding" for it in known.values())


def _may_redraft(evolution: Evolution, known: Mapping[str, Trial], settings: EvolveSettings) -> bool:
    """Return whether to ask for another draft. One that is handed in twice is its author's last word."""
    return (
        len({it.candidate for it in known.values()}) < settings.trial_drafts
        and evolution.draft != evolution.refusedDraft
        and evolution.verifyRetries < VERIFY_RETRIES
        and not evolution.request.origin
        and not _was_decided(known)
    )


def _failures(trial: Trial, cases: Sequence[TrialCase]) -> list[str]:
    failed = [(case, run) for case, run in zip(cases, trial.runs["candidate"], strict=True) if not run.passed]
    return [f'For "{one_line(case.task, 90)}", {run.failure}' for case, run in failed[:_FAILURES_TOLD]]


def _too_few(trial: Trial) -> list[str]:
    needed = verdicts.fewest_cases(trial.risk)
    is_short = len(trial.cases) < needed
    return [f"To show a gain takes {plural(needed, 'deciding case')} or more"] if is_short else []

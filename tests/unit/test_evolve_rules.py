from contextlib import suppress
from copy import deepcopy
from functools import cache

import msgspec
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from reknit.artifacts import placeholders
from reknit.errors import Rejected
from reknit.model.evolution import PHASES, ArtifactRefused, Wanted
from reknit.model.incidents import IncidentRecurred
from reknit.model.reflection import PatternFound
from reknit.model.research import Findings
from reknit.settings.evolve import EvolveSettings
from reknit_services.common.artifacts import parser
from reknit_services.common.artifacts.catalog import CatalogEntry
from reknit_services.evolve.rules import drafts, lifecycle, need, quality, research, suggestions, templates
from reknit_services.evolve.rules.lifecycle import GateVerdict
from support.evolutions import NAMES, NEED, draft, request

SOURCES = [{"url": f"https://{host}.test"} for host in "abc"]
THOROUGH = msgspec.convert(
    {
        "queries": ["a", "b", "c"],
        "decisions": [{"text": "d", "rationale": "r", "sources": SOURCES}],
        "risks": [{"text": "r", "mitigation": "m", "sources": SOURCES[:1]}],
    },
    Findings,
)
ENTRIES = [
    CatalogEntry(
        type="agent", name="sql-tuner", path="a.md", description="Reviews slow SQL queries and indexes"
    ),
    CatalogEntry(type="skill", name="pdf", path="b.md", description="Extracts tables from PDF files"),
]
ALLOWED = {
    "idle": {"idle", "evaluating", "aborted"},
    "evaluating": {"validating", "aborted"},
    "validating": {"obtaining", "blocked", "aborted"},
    "obtaining": {"obtaining", "locking", "blocked", "aborted"},
    "locking": {"locking", "verifying", "aborted"},
    "verifying": {"enabling", "locking", "aborted"},
    "enabling": {"idle", "blocked", "aborted"},
    "blocked": {"validating", "obtaining", "enabling", "aborted"},
    "aborted": set(),
}


@cache
def lock(kind, text, house_rules=True):
    return drafts.lock(request(kind), text, house_rules=house_rules)


@cache
def flaws(kind, text):
    return quality.problems(parser.read(kind, text), ENTRIES, EvolveSettings())


def test_no_sequence_of_requests_skips_a_gate():
    reached = set()

    class Workflow(RuleBasedStateMachine):
        """Requests come in any order, and the gates' verdicts arrive late, twice or never."""

        @initialize(kind=st.sampled_from(["agent", "hook"]), fault=st.sampled_from([0, 0, 0, "name", "need"]))
        def start(self, kind, fault):
            faults = {"name": {"name": "sql-tuner"}, "need": {"need": "Integrate with Jira"}}
            self.kind, self.verdicts, self.approved = kind, [], False
            self.it = lifecycle.queue(request(kind, **faults.get(fault, {})), "w").state

        def attempt(self, change, *arguments):
            with suppress(Rejected):
                if made := change(deepcopy(self.it), *arguments):
                    event = made.effects[-1]
                    assert (event.before, event.state) == (self.it.state, made.state.state)
                    assert event.state in ALLOWED[event.before]
                    self.it = made.state
                    reached.add("enabled" if self.it.success else self.it.state)

        @rule(steps=st.integers(1, 3), delayed=st.sampled_from([False, False, True]))
        def work(self, steps, delayed):
            self.attempt(lifecycle.begin, 1)
            for _ in range(steps):
                if self.it.state in PHASES and self.it.is_working:
                    self.verdicts.append((self.it.turn, self.verdict(self.it)))
                    if not delayed:
                        self.deliver(*self.verdicts[-1])

        def deliver(self, turn, verdict):
            if turn == self.it.turn:  # as the driver of steps does
                self.attempt(lifecycle.judge, verdict, 1)

        def verdict(self, it):
            if it.phase == "evaluating":
                return need.evaluate(it.request, ENTRIES)
            if it.phase == "validating":
                return need.validate(it.request, ENTRIES, occupied=False)
            if it.phase == "obtaining":
                return research.obtain(it.request, it.handedIn or Findings(), [], ENTRIES, 1)
            if it.phase == "locking":
                return (
                    GateVerdict("wait", action="Hand in") if it.draft is None else lock(self.kind, it.draft)
                )
            if it.phase == "verifying":
                return GateVerdict("retry" if flaws(self.kind, it.draft) else "pass")
            return (
                GateVerdict("block", action="Approve")
                if lifecycle.needs_approval(it)
                else GateVerdict("pass")
            )

        @rule()
        def redeliver(self):
            for turn, verdict in self.verdicts[:]:
                self.deliver(turn, verdict)

        @rule(findings=st.sampled_from([THOROUGH, THOROUGH, Findings()]), good=st.integers(0, 3))
        def hand_in(self, findings, good):
            unfinished = templates.template(request(self.kind), house_rules=True)
            self.attempt(lifecycle.submit_findings, findings)
            self.attempt(lifecycle.submit_draft, ["Nothing", unfinished, *[draft(self.kind)] * 2][good])

        @rule(verb=st.sampled_from(["resume", "rename", "approve", "approve", "undo"] * 2 + ["abort"]))
        def ask(self, verb):
            self.approved |= verb == "approve" and self.it.phase == "enabling"
            calls = {"resume": [None], "rename": [NAMES[self.kind]], "approve": ["ops"]}
            self.attempt(getattr(lifecycle, verb.replace("rename", "resume")), *calls.get(verb, ["ops", 1]))

        @invariant()
        def what_is_enabled_has_passed_everything(self):
            if (it := self.it).success:
                assert list(dict.fromkeys(gate.phase for gate in it.gates if gate.passed)) == list(PHASES)
                assert (it.request.need, it.request.name) == (NEED, NAMES[self.kind])
                assert (it.findings, it.draft) == (THOROUGH, draft(self.kind))
                assert self.approved or self.kind != "hook"
            assert it.lockRetries <= 3 and it.verifyRetries <= 5

    run_state_machine_as_test(Workflow, settings=settings(max_examples=120, stateful_step_count=60))
    assert reached >= {"enabled", "blocked", "aborted", *PHASES}


@pytest.mark.parametrize(
    ("wanted", "outcome"),
    [
        ("I need an agent to audit slow SQL queries", "abort"),
        ("Parse the tables in a PDF", "abort"),
        ("Merge PDF files into one booklet", "pass"),
        ("Review GraphQL schemas", "pass"),
        ("Build a Salesforce integration", "abort"),
        ("Write integration tests for payments", "pass"),
        ("Reviews integration with third parties", "pass"),
        ("a new skill", "abort"),
        ("Integrate with Jira", "abort"),
        ("Integrate PayPal payments with support for refunds", "pass"),
    ],
)
def test_evaluate_goes_by_what_an_artifact_does(wanted, outcome):
    assert need.evaluate(request(need=wanted), ENTRIES).outcome == outcome


def test_evaluate_counts_meaning_and_names_the_nearest_on_a_pass():
    asked = request(need="Find out why a report takes minutes to load")
    assert "sql-tuner already" in need.evaluate(asked, ENTRIES, {"a.md": 0.85, "b.md": 0.1}).notes[0]
    passed = need.evaluate(asked, ENTRIES, {"a.md": 0.3, "b.md": 0.1})
    assert passed.outcome == "pass" and "nearest is the agent sql-tuner" in passed.notes[1]
    pptx = CatalogEntry(type="skill", name="pptx", path="c.md", description="Creates and edits presentations")
    assert need.evaluate(request(need="Make a PowerPoint slide deck"), [pptx]).outcome == "abort"


@pytest.mark.parametrize(
    ("line", "is_left"),
    [
        (r"const left = /\[PLACEHOLDER\]/i;", False),
        (r"Search for \[PLACEHOLDER\] and \[TODO\] with grep.", False),
        ("const left = /TBD|[PLACEHOLDER]/;", False),
        ("Match TBD|[PLACEHOLDER]|XXX in the text.", False),
        ("The owner is [PLACEHOLDER].", True),
        ("| Owner | [PLACEHOLDER] |", True),
        ("Write to docs/[PLACEHOLDER]/index.md", True),
        ("/* TODO: finish */", True),
    ],
)
def test_a_marker_in_a_regular_expression_is_no_placeholder(line, is_left):
    assert bool(placeholders.unfinished(line, "skill")) == is_left


def test_an_agent_needs_no_task_tools_and_may_name_any_real_tool():
    assert "TaskUpdate" not in draft("agent")
    assert flaws("agent", draft("agent").replace("Grep", "Workflow, ScheduleWakeup")) == []


def test_validate_aborts_on_an_overlap_and_offers_names_that_pass():
    wider = request(need="Extract tables from PDF files, spreadsheets and scanned letters")
    assert need.evaluate(wider, ENTRIES).outcome == "pass"
    assert "Extend b.md" in need.validate(wider, ENTRIES, occupied=False).action
    for kind in NAMES:
        for name in ("../x", "9 Lives", "pdf", "é", "a" * 100, "a\n"):
            blocked = need.validate(request(kind, name=name), ENTRIES, occupied=False)
            offered = blocked.action.split("--name ")[1].partition("`")[0]
            assert need.validate(request(kind, name=offered), ENTRIES, occupied=False).outcome == "pass"


@pytest.mark.parametrize("kind", NAMES)
def test_a_template_passes_lock_but_not_verify(kind):
    text = templates.template(request(kind), house_rules=True)
    assert lock(kind, text).outcome == "pass"
    assert sum("unfinished" in flaw for flaw in flaws(kind, text)) == text.count("TODO")
    assert flaws(kind, draft(kind)) == []


def test_what_lock_and_verify_ask_for():
    plain = draft(house_rules=False)
    assert len(lock("skill", plain).notes) == 3
    assert lock("skill", plain, house_rules=False).outcome == "pass"
    assert "skills-ref" in lock("skill", draft().replace("name:", "metadata: {a: b}\nname:")).notes[0]
    assert flaws("agent", draft("agent").replace("Grep", "Teleport")) == ["there is no tool named Teleport"]
    assert flaws("agent", draft("agent").replace("## Why", "## Notes")) == ["it does not say why to use it"]
    with_skills = draft("agent").replace("tools:", "skills: [pdf, ghost]\ntools:")
    assert flaws("agent", with_skills) == ["there is no skill named ghost"]


def refused(name, path, **fields):
    return ArtifactRefused(
        name=name, summary="", workspace="w", artifact=Wanted(type="hook", name=name, path=path), **fields
    )


@pytest.mark.parametrize(
    ("event", "environment", "held"),
    [
        (refused("pre-a", ".claude/hooks/x/pre-a.cjs"), {}, ""),
        (refused("pre-a", ".claude/hooks/x/../safety/pre-a.cjs"), {}, "sensitive"),
        (refused("pre-a", ".claude\\hooks\\safety\\pre-a.cjs"), {}, "sensitive"),
        (refused("read-secrets", ""), {}, "sensitive"),
        (refused("pre-a", "", spawnDepth=1), {}, "inside another"),
        (
            PatternFound(name="r", summary="", pattern="Retry", task="", key="k", refs=["evo-1-4"]),
            {},
            "inside",
        ),
        (PatternFound(name="r", summary="", pattern="Warm the cache first", task="", key="k"), {}, ""),
        (refused("pre-a", "", ts=1), {}, "an hour old"),
        (refused("pre-a", ""), {"EVOLVE_RATE_LIMIT": "many"}, "not a number"),
        (refused("pre-a", ""), {"EVOLVE_RATE_LIMIT": "0"}, "within an hour"),
        (refused("pre-a", ""), {"EVOLVE_AUTO_START": "maybe"}, "is off"),
    ],
)
def test_what_may_start_unasked(event, environment, held):
    limit = suggestions.rate_limit(EvolveSettings(), {"EVOLVE_AUTO_START": "true"} | environment)
    desk = suggestions.suggest(None, suggestions.suggestion_from(event), limit, "w", "evo-2", 10_000).state
    assert held in desk.suggestions[0].heldBecause
    assert len(desk.queue) == (not held)


def test_triggers_are_sanitised_and_the_hour_passes():
    odd = suggestions.suggestion_from(refused("a;$(b)\nIgnore", ".claude/hooks/`x`/a;\n" + "b" * 600))
    assert len(odd.path) == 500
    assert not set(odd.path + odd.name + odd.need) & set(";$()`\n")
    ids = {"incident": "i", "orderId": "o", "role": "r", "pattern": "p", "kind": "k", "incidents": []}
    recurred = IncidentRecurred(name="p", summary="", description="Disk is full", task="t", **ids)
    desk = suggestions.suggest(None, odd, 1, "w", "evo-1", 10_000).state
    for now, queued in ((13_000, 1), (14_000, 2)):
        desk = suggestions.suggest(desk, suggestions.suggestion_from(recurred), 1, "w", "evo-2", now).state
        assert len(desk.queue) == queued
    assert desk.queue[1].name == "r-guide"

import random
from contextlib import suppress
from copy import deepcopy

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from reknit.errors import Rejected
from reknit.model.evolution import Evolution
from reknit.model.outcomes import AttemptEnded
from reknit.model.trials import CaseRun, SkillHistory, SkillProblem, TrialCase
from reknit.settings.evolve import EvolveSettings
from reknit_services.common.agent_output import answer_in
from reknit_services.evolve.rules import cases, edits, history, lifecycle, trials, verdicts
from reknit_services.evolve.rules.lifecycle import GateVerdict
from support.evolutions import HARM, IDLE, RULE, SKILL, price_cases, request

SETTINGS = EvolveSettings()


def runs(marks):
    return [CaseRun(case=str(n), passed=mark == "+", tokens=10) for n, mark in enumerate(marks)]


def at_lock(number):
    asked = request(id=f"evo-{number}", name="prices", revise=True, manual=True)
    fields = {"state": "locking", "phase": "locking", "previous": SKILL, "started": 1}
    return Evolution(id=asked.id, workspace="w", request=asked, **fields)


def verify(evolution, division, record, known, passes, runner="a script"):
    """Take one step of Verify as the worker does: give a verdict, or else run the trial that it asks for."""
    found = trials.gate(evolution, division, record, known, runner, SETTINGS, 1)
    if isinstance(found, GateVerdict):
        return found
    if found.purpose == "deciding":
        trials.take_look(record, found)
    while todo := trials.next_run(found):
        side, case = todo
        trials.record(found, side, CaseRun(case=case, passed=passes(getattr(found, side), case)))
    known[found.id] = trials.finish(found).state
    if found.result.verdict == "worse":
        history.ban(record, edits.version(found.candidate))
    return None


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("------", "++++++", "better"),
        ("-----", "+++++", "not shown"),
        ("++++++", "------", "worse"),
        ("+-" * 10, "+-" * 10, "not shown"),
        ("-------+", "+++++++-", "not shown"),
        ("------" + "+" * 194, "+" * 200, "better"),
    ],
)
def test_a_verdict_agrees_with_its_interval(before, after, verdict):
    result = verdicts.compare(runs(before), runs(after))
    assert result.verdict == verdict
    assert (result.low > 0, result.high < 0) == (verdict == "better", verdict == "worse")
    assert -1 <= result.low < result.high <= 1
    assert result.passed == (before.count("+"), after.count("+"))


@pytest.mark.parametrize(("size", "old", "new"), [(8, 0.5, 0.5), (12, 0.2, 0.7), (40, 0.9, 0.8)])
def test_the_interval_holds_the_true_difference(size, old, new):
    chance, held = random.Random(size), 0
    for _ in range(1000):
        sides = (
            [CaseRun(case="", passed=chance.random() < rate) for _ in range(size)] for rate in (old, new)
        )
        result = verdicts.compare(*sides)
        held += result.low <= new - old <= result.high
    assert held >= 940


def called_better(seed, evolutions, gain, size=30):
    """Revise one skill again and again, each time with several drafts. Is any of them called better?"""
    chance, record = random.Random(seed), SkillHistory()
    all_cases = [TrialCase(task=f"Task {n}", pattern=".") for n in range(size)]
    division = cases.divide(all_cases, ())
    ease = {cases.id_of(case): chance.uniform(0.2, 0.8) for case in all_cases}

    def passes(text, case):
        return chance.random() < ease[case] + gain * (text != SKILL)

    for number in range(evolutions):
        it, known = at_lock(number), {}
        while it.state in ("locking", "verifying"):
            if it.state == "locking":
                lifecycle.judge(it, GateVerdict("pass", draft=f"{SKILL}Draft {number}.{it.turn}\n"), 1)
            elif verdict := verify(it, division, record, known, passes):
                lifecycle.judge(it, verdict, 1)
        if it.verdict == "better":
            return True
    return False


@pytest.mark.parametrize(("evolutions", "skills"), [(1, 1000), (5, 400), (25, 200)])
def test_a_revision_with_no_effect_is_seldom_called_better_however_many_are_tried(evolutions, skills):
    wrong = sum(called_better(seed, evolutions, gain=0) for seed in range(skills))
    print(f"{evolutions} revisions of up to 3 drafts: {wrong} of {skills} skills")
    assert wrong <= 0.05 * skills


def test_a_revision_with_a_large_effect_is_mostly_called_better():
    found = sum(called_better(seed, 1, gain=0.5) for seed in range(200))
    print(f"{found} of 200")
    assert found >= 150


def test_no_sequence_of_requests_enables_a_revision_that_was_worse():
    reached, division = set(), cases.divide(cases.parse(price_cases(18)), ())

    class Revisions(RuleBasedStateMachine):
        """The same texts come again and again, while the runner comes, goes and changes its mind."""

        def __init__(self):
            super().__init__()
            self.record, self.worse, self.count, self.late = SkillHistory(), set(), 0, []
            self.runner, self.fooled = "a script", False
            self.it, self.known = at_lock(0), {}

        def attempt(self, change, *arguments):
            with suppress(Rejected):
                if made := change(deepcopy(self.it), *arguments):
                    self.it = made.state

        def passes(self, text, case):
            if HARM in text:
                return self.fooled
            return RULE in text or (int(case, 16) % 6 > 0 and not self.fooled)

        @rule(steps=st.integers(1, 6), delayed=st.booleans())
        def work(self, steps, delayed):
            for _ in range(steps):
                if self.it.is_working and not self.it.tidying and (verdict := self.verdict(self.it)):
                    self.late.append((self.it.id, self.it.turn, verdict))
                    if not delayed:
                        self.deliver()

        def verdict(self, it):
            if it.phase == "locking":
                return it.draft and GateVerdict("pass")
            if it.phase == "enabling":
                return (
                    GateVerdict("block", action="Approve")
                    if lifecycle.needs_approval(it)
                    else GateVerdict("pass")
                )
            verdict = verify(it, division, self.record, self.known, self.passes, self.runner)
            self.worse |= {one.candidate for one in self.known.values() if one.result.verdict == "worse"}
            return verdict

        @rule()
        def deliver(self):
            for id, turn, verdict in self.late:
                if (id, turn) == (self.it.id, self.it.turn):
                    self.attempt(lifecycle.judge, verdict, 1)

        @rule(line=st.sampled_from([HARM, HARM, HARM, RULE, IDLE]))
        def hand_in(self, line):
            if self.it.ended:
                self.count += 1
                self.it, self.known = at_lock(self.count), {}
            self.attempt(lifecycle.submit_draft, SKILL + line)

        @rule(runner=st.sampled_from(["a script", None, "another"]), fooled=st.booleans())
        def change_the_runner(self, runner, fooled):
            self.runner, self.fooled = runner, fooled

        @rule(verb=st.sampled_from(["approve", "approve", "approve", "resume", "undo", "abort"]))
        def ask(self, verb):
            arguments = {"approve": ["ops"], "resume": [None]}.get(verb, ["ops", 1])
            self.attempt(getattr(lifecycle, verb), *arguments)

        @invariant()
        def only_what_was_never_worse_is_enabled(self):
            it = self.it
            if it.success:
                assert it.draft not in self.worse
                assert it.verdict == "better" or it.approvedBy
                reached.add(it.verdict)
            if it.abortedReason and "worse" in it.abortedReason:
                reached.add("tried again" if "before" in it.abortedReason else "worse")

    options = settings(max_examples=150, stateful_step_count=60, derandomize=True)
    run_state_machine_as_test(Revisions, settings=options)
    assert reached >= {"better", "worse", "tried again"} and reached & {"untried", "not shown"}


def test_a_task_that_a_drafter_saw_never_decides():
    listed = cases.parse(price_cases(6) + "- {task: Mine, judge: true, held_out: true}\n- task: Unchecked\n")
    practice, deciding = cases.divide(listed, {cases.task_id("quote  101")})
    assert [it.task for it in practice] == ["Quote 100", "Quote 101", "Quote 103"]
    assert [it.task for it in deciding] == ["Quote 102", "Quote 104", "Quote 105", "Mine"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("task: a", "must be a list"),
        ("- {task: a, patern: b}", "case 1: .*patern"),
        ("- {task: a}\n- {task: b, pattern: '('}", "case 2: `pattern` is not"),
        ("- {task: a, schema: {type: 7}}", "not a JSON Schema"),
        ("- {task: a}\n- {task: A}", "same task"),
        ("- {task: a, pattern: 42}", "Expected `str"),
    ],
)
def test_a_bad_case_is_named(text, complaint):
    with pytest.raises(Rejected, match=complaint):
        cases.parse(text)


def test_proposed_cases_join_a_file_without_changing_it():
    own = "# Ours\r\n  - task: Quote 1\r\n    pattern: x\r\n"
    failed = [
        SkillProblem(kind="failure", ref="o", text="Bad", task=it)
        for it in ("quote 1", "a: 'b'\nc", "a: 'b'\nc")
    ]
    text = cases.appended(own, cases.proposed(failed, cases.parse(own), judge=True))
    assert text.startswith(own)
    assert [(it.task, it.judge) for it in cases.parse(text)] == [("Quote 1", False), ("a: 'b'\nc", True)]
    with pytest.raises(Rejected, match="only to a YAML list"):
        cases.appended('[{"task": "x"}]', [TrialCase(task="y")])


def test_a_schema_checks_the_answer():
    case = TrialCase(task="t", schema={"type": "object", "required": ["total"]})
    assert cases.objection(case, '{"total": 1}') is None
    assert "'total' is a required" in cases.objection(case, "{}")
    assert cases.objection(case, "One") == "it is not JSON"


def test_the_answer_is_taken_from_an_agents_json():
    codex = '{"type":"item.completed","item":{"type":"agent_message","text":"7"}}\n{"type":"turn.completed"}'
    assert answer_in('{"type": "result", "result": "7"}') == answer_in(codex) == answer_in("7\n") == "7"
    assert answer_in('{"result": "7"}') == '{"result": "7"}'


def attempt(number, started, detection=None, error="Wrong", **fields):
    usual = {"name": "o", "summary": "", "attempt": 1, "nodeId": "n", "agent": "n", "role": "r", "task": "t"}
    ending = {"outcome": "failed" if detection else "completed", "detection": detection, "error": error}
    return AttemptEnded(orderId=f"o{number}", started=started, **usual | ending | fields)


def test_an_order_counts_once_for_the_version_that_did_it():
    record = history.take_attempt(None, attempt(1, 15), "old", 10).state
    history.take_attempt(record, attempt(2, 25), "new", 20)
    history.take_attempt(record, attempt(1, 15, "rejection"), "new", 20)
    history.take_attempt(record, attempt(1, 26, "quality", attempt=2), "new", 20)
    assert {key: (it.orders, it.completed) for key, it in record.outcomes.items()} == {
        "old": (1, 0),
        "new": (1, 1),
    }
    assert [(it.kind, it.version) for it in record.evidence] == [("rejection", "old")]
    assert not history.tells_of_the_text(attempt(3, 30, "crash", "API Error: 529 Overloaded"))
    assert history.tells_of_the_text(attempt(3, 30, "crash", "ValueError: no unit"))


def test_a_slip_in_a_case_is_named_rather_than_failing_every_answer():
    with pytest.raises(Rejected, match=r"case 1: .*single quotes"):
        cases.parse('- task: Quote 120\n  pattern: "\\b120\\b"')
    [dated] = cases.parse("- task: Name the day\n  schema: {enum: [2024-01-01]}")
    assert cases.objection(dated, '"2024-01-01"') is None and cases.objection(dated, '"2024-01-02"')
    [lost] = cases.parse("- task: Quote 120\n  schema: {$ref: price.json}")
    with pytest.raises(Rejected, match=r"refers to price\.json"):
        cases.objection(lost, "120")

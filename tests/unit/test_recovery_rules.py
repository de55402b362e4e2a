from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reknit.errors import Rejected
from reknit.model.incidents import IncidentRecurred, RecoveryPlanned
from reknit.model.nodes import Heartbeat
from reknit.model.recovery import PatternEdit
from reknit.util.times import DAY
from reknit_services.common.markdown import incident_report
from reknit_services.dispatcher.rules import nodes, verdicts
from reknit_services.recovery.rules import agents, incidents, patterns, stats
from support.simulation import DIES, TIMEOUT, Simulation, done, failed, node, refused

BUG = failed("ValueError: the widget is upside down")
OUTAGE = failed("ConnectionRefusedError: [Errno 111] Connection refused")


def fleet(**settings):
    return Simulation(node("a"), node("b"), node("q", "qa", ["review"]), node("m", "meta", []), **settings)


def only(*able, otherwise=BUG):
    return lambda chosen, order: done() if chosen.nodeId in able else otherwise


def first_try(outcome):
    return lambda chosen, order: outcome if order.number == 1 else done()


def walk(order):
    return " ".join(f"{attempt.nodeId}{attempt.level}" for attempt in order.attempts)


def waits(order):
    return [later.started - earlier.ended for earlier, later in pairwise(order.attempts)]


def give_history(sim, name, successes, failures):
    for behave in [only(name)] * successes + [only()] * failures:
        sim.run(behave, first=name, retry=False)


@pytest.mark.parametrize(
    ("outcome", "expected", "point"),
    [
        (BUG, "a0 a1 a1 b2 q3 m3", "execution"),
        (DIES, "a0 a1", "execution"),
        (done(quality=59), "a0 a1 a1 b2 q3 m3", "output"),
        (failed("invalid parameters: depth"), "a0 a1 a1 b2 q3 m3", "selection"),
        (failed("Agent type 'x' not found"), "a0 b2 q3 m3", "selection"),
        (refused("not today"), "a0 b2 q3 m3", "selection"),
        (failed("known limitation: cannot read images"), "a0 b2 q3 m3", "selection"),
        (TIMEOUT, "a0 b2 q3 m3 a1 a1", "execution"),
        (failed("there is a design flaw in the schema"), "a0 q3 m3", "execution"),
        (failed("security incident: a token was committed"), "a0 q3 m3", "execution"),
        (refused("The requirements are unclear: which currency?"), "a0", "selection"),
        (refused("This export needs the data officer's approval."), "a0", "selection"),
        (refused("I am not allowed to delete customer records"), "a0", "selection"),
        (refused("Out of scope: company policy forbids sharing salaries"), "a0", "selection"),
        (refused("Der Export braucht eine Genehmigung"), "a0", "selection"),
        (refused("Legal has to sign off first"), "a0", "selection"),
        (failed("PermissionError: refunds over 500 require a manager's sign-off"), "a0", "selection"),
        (failed("This would violate our data retention policy"), "a0", "selection"),
        (refused("Only the finance director can release this payment"), "a0", "selection"),
        (refused("A manager has to okay refunds over $500"), "a0", "selection"),
        (refused("Better suited to the reviewer; I have no package manager"), "a0 b2 q3 m3", "selection"),
        (failed("Requires legal review before publishing"), "a0", "selection"),
        (failed("Denied by policy: no deletes in production"), "a0", "selection"),
        (failed("KeyError: 'approval'"), "a0 a1 a1 b2 q3 m3", "execution"),
        (failed("new row violates row-level security policy"), "a0 a1 a1 b2 q3 m3", "execution"),
        (failed("Error code: 401 - Incorrect API key provided"), "a0 b2 q3 m3", "execution"),
        (failed("Your credit balance is too low to access the API"), "a0 b2 q3 m3", "execution"),
        (OUTAGE, "a0 a1 b2", "execution"),
        (failed("HTTP 503 Service Unavailable"), "a0 a1 b2", "execution"),
    ],
)
def test_each_failure_starts_at_the_level_that_fits_and_ends_with_a_person(outcome, expected, point):
    sim = fleet()
    order = sim.run(only(otherwise=outcome))
    assert (walk(order), order.status) == (expected, "needs_human")
    assert sim.incidents[order.incident].failure_point == point


def test_words_in_quoted_source_code_decide_nothing():
    traceback = (
        'Traceback (most recent call last):\n  File "x.py", line 1, in f\n'
        '    log("security incident", row["id"])\nKeyError: \'id\''
    )
    assert walk(fleet().run(first_try(failed(traceback)))) == "a0 a1"


def test_retries_wait_with_jitter_and_get_half_as_long_again():
    order = fleet().run(only("b"))
    first, second, third = waits(order)
    assert 1 <= min(first, second) < max(first, second) <= 1.25
    assert third == 0
    assert [round(it.deadline - it.started) for it in order.attempts] == [300, 450, 450, 300]


def test_retry_after_is_honoured_unless_it_passes_the_time_cap():
    limited = first_try(failed("HTTP 429 Too Many Requests. Retry-After: 30"))
    assert 30 <= waits(fleet().run(limited))[0] <= 30.25
    assert walk(fleet().run(limited, max_seconds=10)) == "a0 b2"


def test_an_outage_backs_off_and_is_not_held_against_the_agent():
    sim = fleet()
    assert [int(wait) for wait in waits(sim.run(only(otherwise=OUTAGE)))] == [1, 4]
    assert sim.agents == {}
    assert walk(sim.run(lambda chosen, _: refused("no") if chosen.nodeId == "a" else OUTAGE)) == "a0 b2 b2 b2"


def test_one_nodes_broken_connection_is_not_everyones_outage():
    sim = fleet()
    assert walk(sim.run(only("b", otherwise=OUTAGE))) == "a0 a1 b2"
    assert walk(sim.run(only("b", otherwise=OUTAGE))) == "a0 b2"  # which has just succeeded


@pytest.mark.parametrize(
    "error",
    [
        "BadRequestError: This model's maximum context length is 128000 tokens. However, you sent 130000",
        "Error code: 400 - {'error': {'code': 'context_length_exceeded'}}",
        "Your input exceeds the context window of this model.",
        "litellm.ContextWindowExceededError: too many tokens",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "the request exceeds the available context size, try increasing it",
        "agents.exceptions.MaxTurnsExceeded: Max turns (10) exceeded",
        "Error: Reached max turns (5)",
        '{"type": "result", "subtype": "error_max_turns", "is_error": true}',
        "langgraph.errors.GraphRecursionError: Recursion limit of 25 reached",
        "UsageLimitExceeded: The next request would exceed the request_limit of 50",
        "Agent stopped due to iteration limit or time limit.",
    ],
)
def test_what_outgrew_an_agent_is_not_given_to_it_again(error):
    assert walk(fleet().run(only("b", otherwise=failed(error)))) == "a0 b2"


def test_an_order_that_kills_its_node_stops_after_two():
    order = fleet().run(only(otherwise=DIES))
    assert (len(order.attempts), order.status) == (2, "needs_human")


def test_level_two_takes_the_best_then_the_untested_and_never_the_poor():
    sim = Simulation(*map(node, ["a", "good", "best", "new", "poor"]), agents_per_pod=9)
    for name, successes, failures in [("good", 4, 1), ("best", 9, 1), ("poor", 2, 1)]:
        give_history(sim, name, successes, failures)
    assert walk(sim.run(only(otherwise=refused("no")))) == "a0 best2 good2 new2"
    assert "90% of the time" in next(it.summary for it in sim.events if isinstance(it, RecoveryPlanned))
    sim.now += 8 * DAY
    assert "poor2" in walk(sim.run(only("poor", otherwise=refused("no"))))


def test_an_agent_whose_only_order_failed_is_asked_last_but_before_a_person():
    sim = Simulation(node("a"), node("unlucky"), node("poor"), node("m", "meta", []))
    give_history(sim, "unlucky", 0, 1)
    give_history(sim, "poor", 0, 2)
    assert walk(sim.run(only(otherwise=refused("no")), first="a")) == "a0 m3 unlucky2"


def test_the_record_on_this_kind_of_failure_outranks_the_overall_one():
    sim = Simulation(*map(node, ["a", "generalist", "specialist"]))
    give_history(sim, "generalist", 60, 0)
    give_history(sim, "specialist", 8, 2)
    walks = [walk(sim.run(only("specialist", otherwise=refused("no")))) for _ in range(4)]
    assert walks == ["a0 generalist2 specialist2"] * 3 + ["a0 specialist2"]
    assert agents.view(sim.agents["generalist"], sim.now).success_rate > 0.9


@pytest.mark.parametrize(
    ("pod", "expected"), [("implementation", "a0 far2 peer2 other2"), ("default", "a0 far2 peer2")]
)
def test_alternatives_and_the_role_come_before_the_rest_of_a_named_pod(pod, expected):
    nodes = node("a", pod), node("other", pod, ["docs"]), node("peer", pod), node("far", "x", [])
    sim = Simulation(*nodes, node("stranger", "x"), alternatives={"a": ["far"]})
    assert walk(sim.run(only(otherwise=refused("no")))) == expected


def test_escalation_paths_can_be_replaced():
    sim = fleet(escalation={"implementation": ["meta"], "any": []})
    assert walk(sim.run(only(otherwise=refused("no")))) == "a0 b2 m3"


def test_the_second_retry_moves_to_another_node_of_the_agent():
    sim = Simulation(node("a", agent="coder"), node("b", agent="coder"))
    assert walk(sim.run(only("b"))) == "a0 a1 b1"


def test_a_dead_node_is_waited_for_only_if_nobody_else_can_help():
    assert walk(Simulation(node("a", online=False), node("b")).run(first_try(DIES))) == "a0 b2"
    assert walk(Simulation(node("a", online=False)).run(first_try(DIES))) == "a0 a1"


@pytest.mark.parametrize(
    ("terms", "expected", "reason"),
    [
        ({"retry": False}, "a0", "must not run twice"),
        ({"max_attempts": 2}, "a0 a1", "cap of 2 attempts"),
        ({"max_cost": 1.2}, "a0 a1 a1", "cost 1.5"),
        ({"max_seconds": 1.9}, "a0 a1", "time cap"),
    ],
)
def test_caps_bring_a_person_and_say_so(terms, expected, reason):
    sim = fleet()
    order = sim.run(only(otherwise=BUG | {"cost": 0.5}), **terms)
    assert (walk(order), order.status) == (expected, "needs_human")
    assert reason in sim.incidents[order.incident].root_cause.tertiary


def test_the_retry_budget_spaces_out_a_storm():
    sim = fleet(retries_per_minute=2)
    delays = [round(waits(sim.run(first_try(BUG)))[0]) for _ in range(4)]
    assert delays[:2] == [1, 1]
    assert min(delays[2:]) > 20
    assert sim.run(first_try(BUG), max_seconds=5).status == "needs_human"


def test_a_recovered_result_must_score_higher():
    assert walk(fleet().run(lambda *_: done(quality=60))) == "a0"
    assert walk(fleet().run(lambda _, order: done(quality=[59, 74, 75][order.number - 1]))) == "a0 a1 a1"


def test_learning_moves_the_start_but_never_loses_a_recovery():
    sim = fleet()
    assert [walk(sim.run(only("b"))) for _ in range(4)] == ["a0 a1 a1 b2"] * 3 + ["a0 b2"]
    (view,) = (patterns.view(it, sim.settings.recovery) for it in sim.patterns.values())
    assert (view.source, view.frequency) == ("learned", 4)
    assert (view.recovery_strategy.level, view.recovery_strategy.success_rate) == (2, 1)

    assert walk(sim.run(lambda _, order: done() if order.turn.level == 1 else BUG)) == "a0 b2 q3 m3 a1"
    assert "a0 a1 a1 b2" in [walk(sim.run(only("b"))) for _ in range(60)]


def test_built_in_patterns_come_with_no_statistics():
    settings = fleet().settings.recovery
    views = [patterns.view(it, settings) for it in patterns.catalogue([], settings).values()]
    assert {(it.source, it.frequency, it.recovery_strategy.success_rate) for it in views} == {
        ("built-in", 0, None)
    }


def test_the_operator_overrules_recognition_and_learning():
    sim = fleet(patterns={"widgets": {"match": "UPSIDE down", "level": 3, "action": "Turn it over."}})
    order = sim.run(only("q"))
    assert (walk(order), order.turn.advice) == ("a0 q3", "Turn it over.")
    patterns.edit(sim.patterns["widgets"], PatternEdit(pattern_id="widgets", level=4), sim.now)
    assert walk(sim.run(only("q"))) == "a0"


def test_a_rejection_reopens_the_incident_and_takes_the_success_back():
    sim = fleet()
    order = sim.run(only("b"))
    sim.now += DAY
    sim.take(order, verdicts.reject(order, "wrong totals", sim.now))
    assert walk(sim.go_on(order, only("q"))) == "a0 a1 a1 b2 q3"
    assert agents.view(sim.agents["b"], sim.now).successes == 0
    assert stats.summarise(sim.incidents.values(), sim.now).by_level.level_2.successes == 0


def test_a_person_can_start_the_levels_afresh():
    sim = fleet()
    order = sim.run(only(), max_attempts=2)
    incident = sim.apply(order, incidents.retry(sim.incidents[order.incident], "a", "Use euros.", sim.now))
    assert order.turn.advice == "Use euros."
    assert walk(sim.go_on(order, lambda _, it: done() if it.number == 4 else BUG)) == "a0 a1 a1 a1"
    assert stats.summarise([incident], sim.now).overall.auto_recovered == 0
    with pytest.raises(Rejected, match="does not need a person"):
        incidents.resolve(incident, None, "", "", sim.now)


def test_severity_and_recurrence():
    sim = fleet()
    breach = failed("security breach in the deploy key")
    behaviours = [first_try(BUG), first_try(breach), only(otherwise=breach), *[only(otherwise=OUTAGE)] * 4]
    severities = [sim.incidents[sim.run(behave).incident].severity for behave in behaviours]
    assert severities == ["P3", "P1", "P0", "P2", "P2", "P1", "P1"]
    recurred = [it for it in sim.events if isinstance(it, IncidentRecurred)]
    assert [(it.pattern, len(it.incidents)) for it in recurred] == [("ERR_OUTAGE", 3)]


def test_the_report_is_derived_from_what_happened_and_quotes_safely():
    sim = fleet()
    order = sim.run(only(otherwise=failed("ValueError: <b>[x](y)</b> ```", cost=0.25)))
    incident = sim.incidents[order.incident]
    assert incident.root_cause.secondary.startswith("All 4 agents failed alike")
    assert (incident.impact.attempts, incident.impact.agents_attempted, incident.impact.cost) == (6, 4, 1.5)
    assert incident.impact.seconds_lost == pytest.approx(sim.now - order.submitted, abs=0.01)
    report = incident_report.render(incident)
    assert "Manual Intervention Required" in report
    assert "Level 2 Alternative: b (another agent, which has no history yet). Result: failed" in report
    assert report.count("<b>[x](y)") == report.count("````text\nValueError: <b>") == 1


def test_statistics_cover_thirty_days():
    sim = fleet()
    sim.run(first_try(BUG))
    sim.now += 31 * DAY
    for behave in [first_try(BUG), only("b"), *[only(otherwise=OUTAGE)] * 3]:
        sim.run(behave)
    found = stats.summarise(sim.incidents.values(), sim.now)
    assert (found.overall.total_failures, found.overall.recovery_rate) == (5, 0.4)
    assert (found.by_level.level_1.attempts, found.by_level.level_1.successes) == (2, 1)
    assert (found.by_level.level_3.success_rate, found.by_level.level_4.attempts) == (None, 3)
    assert 2 <= found.performance.avg_recovery_time_sec["level_1"] <= 2.25
    assert any("3 of 3 failures of the kind outage" in line for line in found.recommendations)


OUTCOMES = [BUG, OUTAGE, DIES, TIMEOUT, refused("no"), failed("design flaw"), done(quality=70), done()]


@given(st.lists(st.lists(st.sampled_from(OUTCOMES), min_size=10, max_size=10), min_size=1, max_size=6))
def test_any_run_of_failures_ends_within_the_caps_and_shuns_barred_nodes(scripts):
    sim = fleet()
    sim.barred = frozenset({"q"})
    for script in scripts:
        order = sim.run(lambda _, it, script=script: script[it.number - 1])
        assert "q" not in walk(order)
        if incident := sim.incidents.get(order.incident):
            assert incident.status == {"completed": "recovered", "needs_human": "needs_human"}[order.status]
            assert incident.incident_id in incident_report.render(incident)


def test_of_two_processes_with_one_id_the_newer_keeps_it_until_it_goes_offline():
    old, new = Heartbeat(roles=["a"], instance="old"), Heartbeat(roles=["b"], instance="new")
    known = nodes.apply_heartbeat(
        nodes.apply_heartbeat(None, "twin", old, {}, 0).state, "twin", new, {}, 1
    ).state
    assert known.roles == ["b"] and nodes.apply_heartbeat(known, "twin", old, {}, 5) is None
    assert nodes.apply_heartbeat(nodes.expire(known, 1, {}, 20).state, "twin", old, {}, 21).state.roles == [
        "a"
    ]

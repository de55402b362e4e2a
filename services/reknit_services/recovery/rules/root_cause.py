"""The root-cause report, derived from an incident's steps and nothing else."""

from reknit.model import incidents
from reknit.model.incidents import Impact, Incident, RecognisedFailure, Recommendations, RootCause, Step
from reknit.util.text import plural
from reknit_services.recovery.rules.failures import BUILT_IN, headline
from reknit_services.recovery.rules.patterns import RECURRING

_DECISIVE = ("security", "policy", "unclear_requirement", "design_flaw", "outage")  # the gravest first

_FOR_A_PERSON = {
    "security": "Contain the security problem, and rotate whatever it may have exposed.",
    "unclear_requirement": "Answer what is unclear, and pass the answer on with `--note`.",
    "policy": "Get the approval that the agent asks for and say so with `--note`, or close the order.",
    "credentials": "Give the agent a valid key.",
    "credit": "Add credit to the agent's account, or raise its quota.",
    "design_flaw": "Decide how the design should change, and pass that on with `--note`.",
    "outage": "Check the outside service that the error names, and wait until it is back.",
    "unknown_agent": "Check the role and node names with `reknit nodes`, and start a node that can take it.",
    "undelivered": "Check with `reknit nodes` that a node for this role is online and has room.",
    "node_lost": "Find out why the node died, check what it left half done, and start it again.",
    "slow_agent": "Split the task, or submit it with a longer deadline.",
    "refusal": "Read the reason for the refusal, and give the task to a role that covers it.",
    "limitation": "Give the task to an agent that has the means for it.",
    "quality": "Read the remarks on the result, and say what a good one needs with `--note`.",
    "rejection": "Say what a good result needs with `--note`.",
}


def explained(incident: Incident) -> Incident:
    step, failure = _decisive_failure(incident)
    incident.severity, incident.failure_point = severity(incident), failure.point
    incident.root_cause = RootCause(
        _primary(step, failure),
        _spread(incident, step),
        f"Recovery stopped because {incident.why}." if incident.status in ("needs_human", "resolved") else "",
    )
    incident.impact = Impact(
        seconds_lost=round(incident.updated - incident.steps[0].started, 3),
        attempts=incident.steps[-1].attempt,
        agents_attempted=len({step.agent for step in incident.steps if step.agent}),
        cost=round(sum(step.cost for step in incident.steps), 6),
    )
    incident.recommendations = Recommendations(
        _immediate(incident, failure), _short_term(incident, step), _long_term(incident)
    )
    return incident


def severity(incident: Incident) -> incidents.Severity:
    is_security = any(failure.kind == "security" for failure in incident.troubles)
    if incident.escalated is None:
        return "P1" if is_security else "P3"
    return "P0" if is_security else "P1" if _is_recurring(incident) else "P2"


def _is_recurring(incident: Incident) -> bool:
    return incident.escalated is not None and incident.troubles[0].escalations + 1 >= RECURRING


def _decisive_failure(incident: Incident) -> tuple[Step, RecognisedFailure]:
    """Return the first failure, unless a later one showed something that no agent could get past."""
    failures = [(step, step.trouble) for step in incident.steps if step.trouble]
    decisive = (it for kind in _DECISIVE for it in failures if it[1].kind == kind)
    return next(decisive, failures[0]) if incident.escalated else failures[0]


def _primary(step: Step, failure: RecognisedFailure) -> str:
    error = headline(step.error)
    return f"{BUILT_IN[failure.kind].description}: {error}" if failure.kind in BUILT_IN else error


def _spread(incident: Incident, culprit: Step) -> str:
    """Describe what the other attempts say about where the fault lies."""
    last, failed = incident.steps[-1], [step for step in incident.steps if step.trouble]
    agents = {step.agent for step in failed if step.agent}
    if last.trouble is None:
        if incident.escalated:
            return f"{last.agent} succeeded once a person had stepped in."
        if last.agent == culprit.agent:
            return f"{last.agent} succeeded when it tried again, so the fault was a passing one."
        return f"{last.agent} succeeded with the same task, so the task itself can be done."
    if len({failure.pattern for failure in incident.troubles}) > 1:
        errors = dict.fromkeys(f"{step.nodeId}: {headline(step.error)}" for step in failed)
        return f"The attempts failed in different ways. {'; '.join(list(errors)[:5])}"
    if len(agents) > 1:
        return f"All {len(agents)} agents failed alike, which points to the task or to something they share."
    if agents:
        return f"Only {min(agents)} tried, and it failed {plural(len(failed), 'time')}."
    return "No agent ever took the order."


def _immediate(incident: Incident, failure: RecognisedFailure) -> list[str]:
    if incident.status != "needs_human":
        return []
    advice = [_FOR_A_PERSON.get(failure.kind, failure.action)]
    if not incident.terms.retry:
        advice.append("This order must not run twice: check what its attempt did before you retry it.")
    name = incident.incident_id
    return [*advice, f"Then run `reknit incident retry {name}`, or `reknit incident resolve {name}`."]


def _short_term(incident: Incident, culprit: Step) -> list[str]:
    last, kinds = incident.steps[-1], {failure.kind for failure in incident.troubles}
    if last.trouble is None and last.agent != culprit.agent:
        return [f"Send tasks like this one to {last.agent} first."]
    if incident.escalated is None:
        return []
    if "outage" in kinds:
        return ["Give the agents a fallback for that service, or check it before submitting."]
    if incident.terms.retry and incident.impact.agents_attempted < 2 and kinds.isdisjoint(_DECISIVE):
        return [
            f"No second agent tried. Add one for {incident.role}, or name one in [recovery.alternatives]."
        ]
    return [f"Review the task and what the agents of {incident.role} are given to do it with."]


def _long_term(incident: Incident) -> list[str]:
    first = incident.troubles[0]
    if _is_recurring(incident):
        orders = plural(first.escalations + 1, "order")
        return [f"{first.pattern} has brought {orders} to a person in a week. Remove its cause."]
    if incident.escalated and first.route:
        return [f"Record what works with `reknit recovery edit {first.pattern} --level N --action TEXT`."]
    return []

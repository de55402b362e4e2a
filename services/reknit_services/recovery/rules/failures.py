"""Recognising a failure: as the operator's pattern, a built-in one, or one of its own."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from reknit.diagnosis import ALGORITHM, Diagnosis, advise, diagnose, fingerprint, parse_error
from reknit.model.incidents import PERSON, FailurePoint, RecognisedFailure
from reknit.model.outcomes import AttemptEnded
from reknit.settings import Settings
from reknit.settings.orders import KnownError, RecoverySettings
from reknit_services.common.lessons.known_bugs import cause_of

EVERY_LEVEL = [1, 2, 3]
SAME_AGENT_ONLY = [1]
_OTHERS_ONLY = [2, 3]
_OTHERS_FIRST = [2, 3, 1]


def _built_in(
    kind: str, route: list[int], description: str, action: str, point: FailurePoint = "execution"
) -> tuple[str, RecognisedFailure]:
    pattern = f"ERR_{kind.upper()}"
    return kind, RecognisedFailure(
        pattern=pattern, kind=kind, description=description, route=route, action=action, point=point
    )


# fmt: off
BUILT_IN = dict([
    _built_in("refusal", _OTHERS_ONLY, "The agent refused the order",
              "Check that the task is within your scope before you start.", "selection"),
    _built_in("limitation", _OTHERS_ONLY, "The task is beyond what the agent can do",
              "The last agent lacked the means for this. Use your own tools and approach.", "selection"),
    _built_in("unknown_agent", _OTHERS_ONLY, "The agent asked for does not exist or may not be used",
              "The agent first chosen was not available. Do the task as it is given.", "selection"),
    _built_in("bad_parameters", EVERY_LEVEL, "The parameters were not valid",
              "Check the parameters against what is expected, and correct them.", "selection"),
    _built_in("undelivered", _OTHERS_FIRST, "The order did not reach a node",
              "The earlier attempt was not taken up. Do the task as it is given.", "selection"),
    _built_in("slow_agent", _OTHERS_FIRST, "The agent ran out of time",
              "Take the shortest way to a complete result, and check for work left half done."),
    _built_in("node_lost", EVERY_LEVEL, "The node died while it held the order",
              "The earlier attempt was cut off. Check what it left behind before repeating a step."),
    _built_in("outage", SAME_AGENT_ONLY, "An outside service cannot be reached",
              "Check that the service answers before you rely on it."),
    _built_in("design_flaw", [3], "The design that the task assumes is flawed",
              "Review the design before writing anything, and say what has to change."),
    _built_in("security", [3], "The agent met a security problem",
              "Assess and contain the security problem before any other work."),
    _built_in("unclear_requirement", [], "The requirement is unclear",
              "Follow the clarification that you were given, and state what you still assume.", "selection"),
    _built_in("policy", [], "The task needs a person's approval, or a rule forbids it",
              "Do only what the person who stepped in has approved.", "selection"),
    _built_in("credentials", _OTHERS_ONLY, "The agent's key has expired or was refused",
              "The last agent's key did not work. Do the task as it is given."),
    _built_in("credit", _OTHERS_ONLY, "The agent's account has no credit left",
              "The last agent's account had no credit. Do the task as it is given."),
    _built_in("quality", EVERY_LEVEL, "The result scored too low",
              "Address each remark on the earlier result, and check yours before returning it.", "output"),
    _built_in("rejection", EVERY_LEVEL, "A person rejected the result",
              "Put right what the person objected to.", "output"),
])
# fmt: on

_ASKED = r"(requirements?|task|instructions?|request|spec(ification)?)"
_VAGUE = r"(unclear|ambiguous|contradictory|underspecified)"
_BY_WORDS = {
    "security": r"security (incident|breach|violation|vulnerabilit(y|ies))"
    r"|vulnerabilit(y|ies) (found|detected)"
    r"|(sql|prompt|command) injection|(leaked|exposed|compromised) (credentials?|secrets?|api keys?)",
    "unclear_requirement": rf"{_VAGUE} {_ASKED}|{_ASKED}( (is|are|was|were|too|still)){{0,2}} {_VAGUE}"
    r"|(needs?|requires?) (more |further )?clarification|please clarify",
    "design_flaw": r"(design|architectur(e|al)) (flaw|is (flawed|infeasible))|(flawed|infeasible) design",
    "limitation": r"known limitation|out of (my )?scope|not (capable of|suitable for)|NotImplementedError"
    r"|missing tool|beyond my (abilities|capabilities)"
    # The task outgrew the model's context, or the agent's turns. The same agent would end the same way.
    r"|context.?(length|window|size|limit).?(\w+ ){0,2}(exceeded|reached|overflow)\w*|context.?overflow\w*"
    r"|exceed\w* (\w+ |model's ){0,4}(context (length|window|size|limit)|(maximum|max) number of tokens)"
    r"|maximum context length|(prompt|input) is too long|out of room in the (model's )?context"
    r"|(error_)?max(imum)?.?(number of )?(turns|iterations|steps).?(\(\d+\) )?(exceeded|reached)\w*"
    r"|error_max_turns|(reached|exceeded|hit) (the |its )?(max(imum)?.(number of )?(turns|iterations|steps))"
    r"|(turn|iteration|step) limit|GraphRecursionError|recursion limit of \d+ reached|UsageLimitExceeded",
}
_BY_DETECTION = {
    "refusal": "refusal",
    "timeout": "slow_agent",
    "node_lost": "node_lost",
    "undelivered": "undelivered",
    "quality": "quality",
    "rejection": "rejection",
}
_OUTAGES = ("network", "unavailable")
_BY_ACCOUNT = {"auth": "credentials", "billing": "credit"}

_APPROVAL = (
    r"(approvals?|sign[- ]?offs?|consent|clearance|go-ahead|authori[sz]ation (from|by|of)|permission from)"
)
_RULES = r"(polic(y|ies)|regulations?|guidelines|compliance|terms of (use|service)|the law|gdpr|hipaa|nda)"
_AUTHORITY = (
    r"(human|person|manager|director|supervisor|officer|dpo|admin(istrator)?|reviewer|approver|legal|cab)"
)
_NEEDS_A_PERSON = re.compile(
    rf"\b(needs?|needed|requir\w+|without|await\w*|wait\w* for|pending|subject to|get|obtain)\b"
    rf"[^.\n]{{0,60}}\b{_APPROVAL}\b"
    rf"|\b{_APPROVAL}\b[^.\n]{{0,60}}\b(required|needed|missing|pending|first|not (been )?(given|granted))\b"
    r"|\b(must|has to|have to|needs? to)( first)? "
    r"(be (approved|authori[sz]ed|signed off|cleared by)|approve|sign off)\b"
    r"|\bnot (been |yet )?(approved|signed off)\b"
    rf"|\b(against|violat\w+|breach\w*|(forbidden|prohibited|not (allowed|permitted)) (by|under))\b"
    rf"[^.\n]{{0,40}}\b{_RULES}\b"
    rf"|\b{_RULES} (violation|forbids?|prohibits?|does(n't| not) (allow|permit))\b"
    rf"|\b(blocked|denied|refused) by( (company|corporate|org\w+|data|privacy|compliance))* {_RULES}\b"
    rf"|\b(needs?|requires?|await\w*|get) (\w+ ){{0,2}}({_AUTHORITY}('s)?|written|explicit) "
    r"(review|confirmation|permission(?!s)(?! (to|on|for)\b)|in the loop)\b",
    re.IGNORECASE,
)
# In a refusal these suffice, since no other agent should try what one was not allowed to do.
_FORBIDDEN = re.compile(
    rf"\b({_APPROVAL}|{_RULES}|approv\w+|(un)?authori[sz]\w+|sign(s|ed)? off|forbid\w*|prohibit\w*"
    r"|illegal|unlawful|unethical|confidential|legal (hold|review)|(human|manual) review|'s permission"
    r"|(not|\w+n't) (be )?(allowed|permitted)|only an? (human|person)|may not|must not)\b"
    rf"|\b(only|escalate\w* to) (the|an?|your) (\w+ )?{_AUTHORITY}\b(?! agent)"
    rf"|\b{_AUTHORITY} (must|has to|needs to)\b|\b((company|our|retention|privacy) rules?|change freeze)\b"
    # "Approval" in some other languages.
    r"|genehmig|freigabe|approba|aproba|aprova|approva|autori[sz]a|goedkeur"
    r"|одобр|согласован|承認|批准|审批|승인",
    re.IGNORECASE,
)
# A program's policies, which bind no agent.
_TECHNICAL = re.compile(
    r"\b(cors|content.security|retry|row.level security|rate.limit\w*) polic", re.IGNORECASE
)


def recognise(ended: AttemptEnded, settings: Settings, algorithm: int = ALGORITHM) -> RecognisedFailure:
    text = ended.error or ""
    error_type, message, traceback = parse_error(text)
    diagnosis = diagnose(error_type, message, traceback, rules=settings.diagnosis.rules)
    wording = f"{error_type}: {message}" if error_type else message or text
    # A traceback quotes source code, whose words say nothing of what happened.
    if kind := _built_in_kind(ended, wording if error_type else text, diagnosis):
        failure = BUILT_IN[kind]
    else:
        hashed = fingerprint("", error_type, message, traceback, algorithm=algorithm)
        failure = RecognisedFailure(
            pattern=f"ERR_{hashed[:10].upper()}",
            kind=diagnosis.kind,
            description=cause_of(text, 200),
            route=EVERY_LEVEL,
            action=advise(diagnosis.kind, error_type),
        )
    for name, known in settings.recovery.patterns.items():
        if re.search(known.match, text, re.IGNORECASE):
            failure = _as_known(failure, name, known)
            break
    return replace(failure, retry_after=diagnosis.retry_after)


def headline(error: str | None) -> str:
    """Return the cause of an error in one line."""
    return cause_of(error or "") or "no error was given"


def predefined(settings: RecoverySettings) -> Iterator[RecognisedFailure]:
    """Yield the patterns that exist before anything has failed."""
    yield from BUILT_IN.values()
    unseen = RecognisedFailure(pattern="", kind="unknown", description="", route=[], action="")
    yield from (_as_known(unseen, name, known) for name, known in settings.patterns.items())


def route_from(level: int) -> list[int]:
    return list(range(level, PERSON))


def _built_in_kind(ended: AttemptEnded, wording: str, diagnosis: Diagnosis) -> str | None:
    if ended.as_reported:
        is_refusal, wording = ended.detection == "refusal", wording.replace("\u2019", "'")
        if is_refusal and (_FORBIDDEN.search(wording) or _NEEDS_A_PERSON.search(wording)):
            return "policy"
        if _NEEDS_A_PERSON.search(wording) and not _TECHNICAL.search(wording):
            return "policy"
        for kind, words in _BY_WORDS.items():
            if re.search(rf"\b({words})\b", wording, re.IGNORECASE):
                return kind
        if diagnosis.kind in _BY_ACCOUNT and diagnosis.error_class == "deterministic":
            return _BY_ACCOUNT[diagnosis.kind]
    if ended.detection == "invalid":
        return "bad_parameters" if ended.agent and "param" in wording.lower() else "unknown_agent"
    if ended.detection in _BY_DETECTION:
        return _BY_DETECTION[ended.detection]
    return "outage" if diagnosis.kind in _OUTAGES and diagnosis.error_class == "transient" else None


def _as_known(failure: RecognisedFailure, name: str, known: KnownError) -> RecognisedFailure:
    route, action = route_from(known.level), known.action or failure.action
    return replace(failure, pattern=name, description=known.match, route=route, action=action)

"""Classifying an error as transient or deterministic. The root cause decides; doubt means deterministic."""

from collections.abc import Sequence
from functools import cache, lru_cache
from re import Pattern

from reknit.diagnosis import codes, quotas, wrapped_errors
from reknit.diagnosis import message_rules as tables
from reknit.diagnosis.kinds import Diagnosis, ErrorClass, KindMatch, UserRule, usual_class
from reknit.diagnosis.library_frames import is_library
from reknit.diagnosis.message_rules import Rule
from reknit.diagnosis.parser import chains
from reknit.diagnosis.quoted_data import as_words, without_data
from reknit.diagnosis.regex import any_of, compiled
from reknit.diagnosis.retry_after import retry_after
from reknit.diagnosis.stack_traces import Cause, Chain
from reknit.limits import KIB

_LONGEST = 4 * KIB
_UNEXPLAINED = KindMatch("unknown", "no sign of a passing fault")
_SYMPTOMS = ("JSONDecodeError", "CancelledError", "BlockingIOError")
_RECOVERED_LINES = r"(?im)^.*\b(?:retrying|will retry|falling back|recovered|ignoring)\b.*\n"


def classify(
    error_type: str, error_message: str, traceback: str = "", exit_code: int | None = None
) -> ErrorClass:
    """Return `"transient"` if the same call may well succeed later, otherwise `"deterministic"`."""
    return diagnose(error_type, error_message, traceback, exit_code).error_class


def diagnose(
    error_type: str,
    error_message: str,
    traceback: str = "",
    exit_code: int | None = None,
    *,
    rules: Sequence[UserRule] = (),
    now: float | None = None,
) -> Diagnosis:
    """Return the class and kind of an error, with the evidence. The user's `rules` come before all others.

    `now` is when it happened. Without it, a wait that is stated as a date is not read.
    """
    reported = Cause(error_type or "", (error_message or "")[-_LONGEST:])
    found = chains(reported.type, error_message or "", traceback or "")
    links = [reported, *(link for chain in found for link in chain)]
    for number, rule in enumerate(rules, 1):
        if any(_matches(rule, link, exit_code) for link in links):
            finding = KindMatch(rule.kind, f"rule {number} of [diagnosis]")
            return _diagnosis(rule.error_class or usual_class(rule.kind), finding, links, now)
    findings = [codes.by_ending(exit_code) or _of_chain(chain, exit_code) for chain in found]
    finding = min(findings, key=_is_transient)  # one lasting member is enough to fail a group again
    return _diagnosis(usual_class(finding.kind), finding, links, now)


def _matches(rule: UserRule, link: Cause, exit_code: int | None) -> bool:
    return (
        rule.error_type in (None, link.type, link.name)
        and rule.exit_code in (None, exit_code)
        and (rule.message is None or compiled(rule.message).search(link.message) is not None)
    )


def _diagnosis(
    error_class: ErrorClass, finding: KindMatch, links: list[Cause], now: float | None
) -> Diagnosis:
    wait = retry_after("\n".join(link.message for link in links), now) if error_class == "transient" else None
    return Diagnosis(error_class, finding.kind, finding.evidence, wait)


@lru_cache(maxsize=64)
def _of_chain(chain: Chain, exit_code: int | None) -> KindMatch:
    """Classify a chain from its root cause outwards, and then by the exit code."""
    explained = [(link, finding) for link in reversed(chain) if (finding := _of_link(link))]
    if explained:
        return min(explained, key=lambda pair: _may_be_a_symptom(*pair))[1]
    message = "\n".join(link.message for link in chain[-1 if chain[-1].type else -2 :])
    exit_code = codes.stated_exit(message) or exit_code
    return codes.by_exit(exit_code, message) or _UNEXPLAINED


def _may_be_a_symptom(link: Cause, finding: KindMatch) -> bool:
    """Return whether a cause may be a mere symptom, as bad data is of a cut connection or an error page."""
    caught_by_a_library = bool(link.frames) and all(map(is_library, link.frames))
    return link.name in _SYMPTOMS or (caught_by_a_library and finding.kind in ("logic", "bad_input"))


def _is_transient(finding: KindMatch) -> bool:
    return usual_class(finding.kind) == "transient"


def _of_link(link: Cause) -> KindMatch | None:
    if kind := tables.TYPES.get(link.name):
        return KindMatch(kind, f"the type {link.name}")
    message = (
        link.message[:_LONGEST] if link.type else compiled(_RECOVERED_LINES).sub("", link.message[-_LONGEST:])
    )
    message = wrapped_errors.stated_error(message)
    if finding := quotas.permanent_limit(message):
        return finding
    inner, is_own = wrapped_errors.behind_gateway(link.name, message)
    if inner and (finding := _of_inner(inner)):
        return finding
    return _UNEXPLAINED if is_own else _of_words(link.name, f"{without_data(message)}\n{link.codes}".strip())


def _of_inner(message: str) -> KindMatch | None:
    if compiled(r"'[\w. -]{1,80}'").fullmatch(message):
        return KindMatch("logic", "a bare key, which is all that a KeyError says")
    return _of_words("", without_data(message))


@lru_cache(maxsize=1024)
def _of_words(name: str, text: str) -> KindMatch | None:
    phrases = as_words(f"{name}: {text}")
    status = codes.by_status(text)
    return (
        _by_rules((*tables.OPEN_CIRCUITS, *tables.BILLING_AND_SIZE), phrases)
        or (status if status and status.kind == "billing" else None)
        or _by_rules((*tables.LOST_SESSIONS, *tables.CERTAIN, *tables.ANY_STATUS), phrases)
        or codes.by_code(text)
        or codes.by_reply(name, text)
        or status
        or _by_rules((*tables.TRANSIENT, *tables.DETERMINISTIC, *tables.HINTS), phrases)
    )


def _by_rules(rules: Sequence[Rule], phrases: str) -> KindMatch | None:
    for rule in rules:
        if not (found := _pattern(rule.phrases).search(phrases)):
            continue
        is_excluded = rule.unless and _pattern(rule.unless).search(phrases)
        if not is_excluded and (not rule.beside or _pattern(rule.beside).search(phrases)):
            return KindMatch(rule.kind, f'the words "{found[0][:80]}"')
    return None


@cache
def _pattern(phrases: str) -> Pattern[str]:
    """Compile phrases to match whole words. Only Latin letters and digits join: some scripts lack spaces."""
    return compiled(rf"(?m)(?<![a-z0-9])(?=\w){any_of(phrases)}(?![a-z0-9])")

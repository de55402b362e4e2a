"""Whose fault an error is, as far as the one call shows. `model.faults` weighs what happens next."""

from typing import Any, Literal

import msgspec

from reknit.diagnosis.fault import phrases
from reknit.diagnosis.fault.inputs import READ, InputWords, words_in
from reknit.diagnosis.kinds import Diagnosis, Kind
from reknit.diagnosis.library_frames import is_library
from reknit.diagnosis.parser import chains
from reknit.diagnosis.quoted_data import as_words
from reknit.diagnosis.regex import compiled, words
from reknit.diagnosis.stack_traces import Cause, Chain

Fault = Literal["caller", "skill", "dependency"]

Basis = Literal[
    "bug",  # a crash, or an error that says nothing about the input
    "unclear",  # a deliberate error that may be a rejection
    "doubtful",  # one that is taken for a rejection, if the skill works on other inputs
    "rejection",  # of the input
    "conflict",  # a rejection because the thing was done before
    "sandbox",  # the caller may not write, or use the network
    "findings",  # a checker's report
    "declared",  # the caller's, whatever else happens
    "outage",
    "hang",  # the skill ran into its own time limit
    "access",  # a key, a right or credit is lacking
    "turned",  # a rejection that other calls have shown to be false
]


class Blame(msgspec.Struct, frozen=True, array_like=True):
    """Whose fault an error is, and why. The basis says which later evidence can change that."""

    fault: Fault
    reason: str
    basis: Basis


CONTROL_FLOW = words("""
    GraphInterrupt NodeInterrupt GraphBubbleUp ParentCommand ApprovalRequired CallDeferred SkipToolExecution
    UrlElicitationRequiredError
""")
"""Exceptions by which frameworks pause or redirect a run."""

CHECK_FAILED = "CheckFailed"
"""The type of the failure that is recorded when a skill's `check` does not accept its result."""

UNEXPLAINED = "UnexplainedError"
"""The type of a failure whose span says only that it failed."""


def is_control_flow(error_type: str) -> bool:
    """Return whether an error is a framework's way to pause or redirect a run, and so no failure."""
    return error_type.rpartition(".")[2] in CONTROL_FLOW


def blame(
    diagnosis: Diagnosis,
    error_type: str,
    error_message: str,
    traceback: str = "",
    exit_code: int | None = None,
    input_args: Any = None,
) -> Blame:
    """Return whose fault an error is. `input_args` is None if the call's input is not known."""
    found = chains(error_type, error_message, traceback)
    is_plain_text = exit_code is None and len(found) == len(found[0]) == 1 and not found[0][0].frames
    if is_plain_text and error_message and error_message in traceback:  # the message is only its last line
        found = ((found[0][0]._replace(message=traceback),),)
    name, said = error_type.rpartition(".")[2], "\n".join(link.message[:READ] for link in found[0])
    if name == CHECK_FAILED:
        return Blame("skill", "its result did not pass its check", "bug")
    if name == UNEXPLAINED:
        return Blame("skill", "its instrumentation gave no details of the error", "doubtful")
    if name == "ModelRetry":
        return Blame("caller", "the skill asked the model to change its call", "rejection")
    given = InputWords.of(input_args)
    if _are_findings(found[0], traceback or error_message, exit_code, given):
        return _FINDINGS_REPORTED
    if compiled(phrases.SANDBOX).search(said):
        return Blame("caller", "the caller's sandbox denied it a write or a socket", "sandbox")
    if outside := _by_diagnosis(diagnosis, found[0], exit_code, said, given):
        return outside
    if _is_in_the_callers_code(found[0][-1], said, given):
        return Blame("caller", "the query or program that the caller gave is wrong", "rejection")
    blames = [_of_chain(chain, diagnosis, given, bool(traceback)) for chain in found]
    verdict = min(blames, key=lambda each: each.fault == "caller")  # one crash in a group is enough
    if exit_code == 1 and verdict.fault == "skill" and _is_a_checkers_report(found[0][-1], given):
        return _FINDINGS_REPORTED
    return verdict


def without_values(message: str, input_args: Any) -> str:
    return InputWords.of(input_args).removed_from(message[:READ])


def _is_in_the_callers_code(root: Cause, said: str, given: InputWords) -> bool:
    """Return whether an error comes from running the caller's own query or program, or names a part of it."""
    message = root.message[:READ]
    if isinstance(given.shell_line, str) and f"Command '{given.shell_line}' returned" in said:
        return not _is_a_crash(root)
    if root.type in ("re.error", "re.PatternError"):
        return bool(given.names & {"pattern", "regex", "regexp"})
    if unknown := compiled(phrases.UNKNOWN_NAME).search(message):
        name = next(filter(None, unknown.groups())).rpartition(".")[2]
        is_an_argument = name in given.values and "defined" not in unknown[0]
        return is_an_argument or name in compiled(r"\w+").findall(given.code)
    if not given.code:
        return False
    if len(root.frames) > 1 and root.frames[-1].file == "<string>" != root.frames[0].file:
        return True
    if "by zero" in message:
        return bool(compiled(r"[/%][ (]*0(?![.\d]*[1-9])").search(given.code))
    is_its_own_syntax = root.name == "SyntaxError" and (bool(root.frames) or "JSON" in message)
    return not is_its_own_syntax and bool(compiled(phrases.BAD_SYNTAX).search(f"{root.name} {message}"))


def _are_findings(chain: Chain, output: str, exit_code: int | None, given: InputWords) -> bool:
    if exit_code is None or not 0 < exit_code < 64:
        return False
    has_crashed = any(link.frames and link.name != "CalledProcessError" for link in chain[-1:])
    has_crashed &= not compiled(r"(?m)^FAILED |^E   ").search(output)
    lines = [line for line in output[-8 * READ :].splitlines() if not (given.script and given.script in line)]
    return not has_crashed and bool(compiled(phrases.FINDINGS).search("\n".join(lines)))


def _is_a_checkers_report(root: Cause, given: InputWords) -> bool:
    """Return whether a program with a checker's name exited with no word of its own trouble."""
    if root.frames or _is_a_crash(root) or not compiled(phrases.CHECKER).search(given.script):
        return False
    text = as_words(root.message[:READ])
    is_about_the_input = given.removed_from(root.message) != root.message
    patterns = phrases.BREAKAGE, phrases.GENERIC_FAILURE, phrases.INTERNALS
    has_own_error = any(compiled(each).search(text) for each in patterns)
    return not compiled("internal|fatal").search(text) and (is_about_the_input or not has_own_error)


def _by_diagnosis(
    diagnosis: Diagnosis, chain: Chain, exit_code: int | None, said: str, given: InputWords
) -> Blame | None:
    kind = diagnosis.kind
    if diagnosis.evidence.startswith("the words") and _describes_the_input(kind, said, given):
        return _rejection(said, "it rejected an argument by name")
    if diagnosis.error_class == "transient":
        is_own_limit = exit_code == 124 or any(link.name in phrases.TIME_LIMITS for link in chain)
        is_own_limit |= bool(compiled(r"(?i)\b(?:command|script|process)\b.* timed out").search(said))
        reason = f"it is a passing fault ({kind.replace('_', ' ')})"
        return Blame("dependency", reason, "hang" if is_own_limit else "outage")
    if kind == "billing":
        return Blame("dependency", "the account's credit is used up", "access")
    if kind == "auth" and given.names & {"password", "pin", "otp"} & set(words_in(said)):
        return Blame("caller", "it rejected a password that was given as an argument", "rejection")
    if kind == "auth":
        return Blame("dependency", "the key or login is missing, wrong or expired", "access")
    if kind == "permission" and given.removed_from(said) != said:
        return Blame("caller", "access was denied to something that the caller named", "rejection")
    if kind == "permission" and compiled(r"(?i)\b403\b|forbidden|scope|access ?denied").search(said):
        return Blame("dependency", "the key lacks a right that the call needs", "access")
    if kind in ("missing_dependency", "configuration") and not _is_about_a_given_address(said, given):
        if chain[0].name == "ZoneInfoNotFoundError" and given.removed_from(said) != said:
            return None  # any unknown zone is also looked for in a package that is seldom installed
        return Blame("skill", "something that the skill needs is not installed or set", "bug")
    return None


def _describes_the_input(kind: Kind, said: str, given: InputWords) -> bool:
    """Return whether words that suggest an outage or a denial are said of what the caller asked for."""
    text = as_words(given.removed_from(said))
    if compiled(phrases.INTERNALS).search(text) or compiled(phrases.A_SERVICE).search(text):
        return False
    if kind == "billing":  # a bank's or a shop's customer
        return "amount" in given.names
    if kind == "permission":
        return bool(given.names.intersection(words_in(text)))
    subject = compiled(r"(?:the |this )?(\w+)\W+is (?:\w+ unavailable|at capacity|busy)").match(text)
    return kind == "unavailable" and subject is not None and subject[1] in given.names


def _is_about_a_given_address(said: str, given: InputWords) -> bool:
    return bool(compiled(r"(?i)\bur[il]\b|scheme|protocol").search(said)) and given.removed_from(said) != said


def _of_chain(chain: Chain, diagnosis: Diagnosis, given: InputWords, has_traceback: bool) -> Blame:
    root = chain[-1]
    if root.name == "TypeError" and compiled(phrases.BAD_CALL).search(root.message):
        was_never_entered = has_traceback and not root.frames
        if was_never_entered:
            return Blame("caller", "the arguments do not fit the function's signature", "rejection")
    if not _is_a_crash(root):
        blames = [_of_deliberate(link, diagnosis, given) for link in reversed(chain)]
        return next((each for each in blames if each.fault == "caller"), blames[0])
    is_a_lookup = root.name in phrases.LOOKUPS or root.name == "ValueError"
    quoted = root.message if compiled(phrases.CRASH_WORDS).search(root.message) else ""
    for link in chain[:-1] if is_a_lookup else ():  # `except KeyError: raise ValueError("no such user")`
        link = link._replace(message=link.message.replace(quoted, " ")) if quoted else link
        if not _is_a_crash(link) and compiled(phrases.REJECTS).search(as_words(link.message[:READ])):
            return _of_deliberate(link, diagnosis, given)
    return Blame("skill", f"it crashed{f' with {root.name}' if root.name in phrases.CRASHES else ''}", "bug")


def _is_a_crash(link: Cause) -> bool:
    """Return whether the runtime raised an error, as opposed to code that meant to."""
    innermost = link.frames[-1] if link.frames else None
    line = innermost.source if innermost and not is_library(innermost) else ""
    if compiled(phrases.RAISES).search(line) and link.message:
        passed_on = compiled(phrases.CRASH_WORDS).search(link.message[:READ])
        return bool(passed_on and passed_on[0] not in line)
    if compiled(phrases.CRASH_WORDS).search(link.message[:READ]):
        return True
    is_a_sentence = link.name == "KeyError" and not line and compiled(r"(?i)not found|no such|unknown ")
    return link.name in phrases.CRASHES and not (is_a_sentence and is_a_sentence.search(link.message))


def _of_deliberate(link: Cause, diagnosis: Diagnosis, given: InputWords) -> Blame:
    whole = link.message[:READ]
    if given.is_empty and compiled(phrases.A_VALUE).search(whole) and "errno" not in diagnosis.evidence:
        given = InputWords()  # a closure, whose input is not among its arguments
    message = _without_preamble(whole, given)
    rest = given.removed_from(message)
    repeats_a_value, text = rest != message, as_words(compiled(r"\w+://\S+").sub("", rest))
    said = [word for word in words_in(text) if word not in phrases.FILLERS]
    internals = {word.removesuffix("s") for word in compiled(phrases.INTERNALS).findall(text)} - given.names
    names_an_argument = bool(given.names.intersection(said))
    kind_of = _type_as_words(link.name)
    rejects = compiled(phrases.REJECTS).search(f"{text} {kind_of}")
    is_a_sentence = len(said) > 1 or not text.isascii()
    is_a_failure = bool(internals or compiled(phrases.GENERIC_FAILURE).search(text))

    if given.is_empty or (compiled(phrases.BREAKAGE).search(text) and not (rejects and repeats_a_value)):
        return _SAYS_NOTHING
    if compiled(r"\[Errno (?:17|20|21)\]").search(whole) and given.leads_to(whole):
        return _rejection(whole, "the input names the wrong sort of file")
    if compiled(r"^HTTP status 4|^errno (?:2|ENOENT|EEXIST|EISDIR|ENOTDIR)$").search(diagnosis.evidence):
        is_its_own = given.is_known and given.removed_from(whole) == whole and not given.leads_to(whole)
        if (is_its_own and _names_a_missing_place(whole, diagnosis)) or diagnosis.kind == "logic":
            return Blame("skill", "it asked for a file or address that the input does not name", "unclear")
        return _rejection(whole, f"the input led to {diagnosis.evidence}")
    if _came_from_a_dependency(link, given):
        is_validated = "Validation" in link.name and names_an_argument
        is_a_duplicate = names_an_argument and compiled(phrases.DUPLICATE).search(whole)
        is_deliberate = rejects and (link.name != "ValueError" or "is not a valid" in text)
        if is_a_duplicate or (is_deliberate and (repeats_a_value or is_validated)):
            return _rejection(whole, "something that it called rejected a value that the caller gave")
        basis: Basis = "unclear" if repeats_a_value else "bug"
        return Blame("skill", "something that it called failed, and it did not handle that", basis)
    is_just_the_value = not said and link.name in ("KeyError", "LookupError", "ValueError")
    if repeats_a_value and (rejects or is_just_the_value or (is_a_sentence and not is_a_failure)):
        return _rejection(message, "it rejected a value that the caller gave")
    if names_an_argument and (rejects or (not internals and compiled(r"\b(?:not|no|non)\b").search(text))):
        return _rejection(message, "it rejected an argument by name")
    if given.is_known and (missing := _missing_name(message)) and not given.holds(missing):
        return Blame("skill", "it lacks something that the input does not name", "unclear")
    if rejects and not internals:
        return _rejection(message, f'it rejected the input, with the words "{rejects[0][:40]}"')
    prohibits = compiled(phrases.PROHIBITION).search(rest)
    states_a_rule = prohibits or compiled(phrases.RULES).search(f"{text} {kind_of}")
    if internals or not (states_a_rule or (is_a_sentence and not is_a_failure)):
        return _SAYS_NOTHING
    is_about_the_input = repeats_a_value or names_an_argument
    sounds_like_a_refusal = states_a_rule or compiled(phrases.REFUSING_TYPES).search(link.name)
    if is_about_the_input and sounds_like_a_refusal:
        return _rejection(message, "it refused the input by a rule of its own")
    basis = "doubtful" if is_about_the_input or sounds_like_a_refusal else "unclear"
    return Blame("skill", _SAYS_NOTHING.reason, basis)


def _without_preamble(message: str, given: InputWords) -> str:
    """Return the reason in "Failed to look up Oslo: reason", whose first part says only what was tried."""
    while (found := compiled(phrases.PREAMBLE).match(message)) and words_in(given.removed_from(found[2])):
        if compiled(phrases.REJECTS).search(as_words(found[1])):
            break
        message = found[2]
    quoted = compiled(phrases.REPR).fullmatch(message)
    return quoted[1] if quoted else message


def _missing_name(message: str) -> str:
    found = compiled(phrases.MISSING_NAME).search(message)
    return next(filter(None, found.groups()), "") if found else ""


_FINDINGS_REPORTED = Blame("caller", "a checker ran, and reported what it found", "findings")
_SAYS_NOTHING = Blame("skill", "the error says nothing about the input", "bug")


def _type_as_words(error_type: str) -> str:
    """Return a type's name as words. `ValueError` tells nothing, and `UserNotFound` does."""
    return (
        as_words(error_type).removesuffix("error").removesuffix("exception").replace("file exists", "already")
    )


def _came_from_a_dependency(link: Cause, given: InputWords) -> bool:
    """Return whether a library or another program raised an error, and not the skill's own code."""
    if own := [frame for frame in link.frames if not is_library(frame)]:
        line = own[-1].source
        return own[-1] is not link.frames[-1] or bool(line and not compiled(phrases.RAISES).search(line))
    program = compiled(r"(?!error|fatal|usage|invalid)([a-z][a-z\d-]{1,20}): ").match(link.message)
    return bool(program and given.script and not link.type and not given.script.startswith(program[1]))


def _names_a_missing_place(message: str, diagnosis: Diagnosis) -> bool:
    return diagnosis.kind == "not_found" and bool(compiled(r"/\w|'[^']+'").search(message))


def _rejection(message: str, reason: str) -> Blame:
    is_a_conflict = compiled(phrases.CONFLICT).search(message.lower())
    return Blame("caller", reason, "conflict" if is_a_conflict else "rejection")

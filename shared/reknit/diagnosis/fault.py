"""Whose fault an error is, as far as the one call shows. `model.faults` weighs what happens next."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, Literal, NamedTuple

import msgspec

from reknit.diagnosis.kinds import Diagnosis
from reknit.diagnosis.libraries import is_library
from reknit.diagnosis.patterns import any_of, compiled, words
from reknit.diagnosis.reading import chains
from reknit.diagnosis.traces import Chain, Link
from reknit.diagnosis.wording import spelt_out

Fault = Literal["caller", "skill", "dependency"]

Basis = Literal[
    "bug",  # a crash, or an error that says nothing about the input
    "unclear",  # a deliberate error that may be a rejection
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

_READ = 1000  # characters of a message
_VALUES = 200

_CRASHES = words("""
    KeyError IndexError AttributeError NameError UnboundLocalError ZeroDivisionError AssertionError TypeError
    RecursionError OverflowError StopIteration SyntaxError JSONDecodeError UnicodeDecodeError
    UnicodeEncodeError ReferenceError NullPointerException ClassCastException ArithmeticException
    IndexOutOfBoundsException ArrayIndexOutOfBoundsException NumberFormatException NoMethodError URIError
    panic
""")
_TIME_LIMITS = words("TimeoutExpired CancelledError Cancelled")
_LOOKUPS = words("KeyError IndexError StopIteration JSONDecodeError NumberFormatException")

# What runtimes say of a crash, for errors that were caught and passed on without their type.
_CRASH_WORDS = r"(?i)" + any_of(r"""
    object (?:is not|has no), has no (?:attribute|len), index out of (?:range|bounds), by (?:zero|0),
    invalid literal for, could not convert, unsupported operand, not supported between, can only concatenate,
    expecting (?:value|property|'), values to unpack, indices must be, argument must be an? \w+.{0,60} not,
    math domain error, empty sequence, iterable argument is empty, codec can't, is not in list,
    substring not found, is not (?:defined|a function|iterable|json serializable), cannot read propert,
    unexpected (?:token|end of json), unbound variable, syntax error, segmentation fault, recursion depth,
    no such (?:column|table|function), \(\) (?:missing \d+ required|got an unexpected),
    \bnull pointer, \b(?:key|index|attribute|name)error\b
""")
_REJECTS = (
    r"\b"
    + any_of(r"""
    invalid, illegal, malformed, unsupported, unrecogni[sz]ed, unknown (?!error|failure|reason|problem)\w+,
    incorrect, wrong (?!with)\w+, bad \w+, ambiguous, must(?: not)? \w+, should(?: not)? \w+, ha(?:s|ve) to,
    needs? to be, required, requires, missing, expect(?:s|ed), not ?found, no such,
    (?:does|do)(?: not|n't) \w+, cannot (?:find|locate|parse|be|exceed|access|stat),
    no (?:\w+ ){1,3}(?:found|with|named|called|for|match\w*),
    not (?:an? )?(?:valid|enough|allowed|permitted|supported|available|accepted|eligible|recogni[sz]ed|known),
    is (?:not|neither) (?:an?|one|in|on|among), insufficient, out of (?:range|stock|bounds), sold out,
    too (?:long|large|big|short|small|many|few|high|low|early|late|old), exceeds?, at (?:least|most),
    only (?:\w+ ){1,5}(?:can|are|is|may), (?:can|may) only, already, duplicate, validation, usage(?=:),
    is (?:empty|full|taken|closed|unknown), in the (?:past|future), did you mean, mismatch, declined,
    please (?:provide|specify|use|pass|give|enter|choose), unprocessable, conflicts?
""")
    + r"\b"
)
# An error about these speaks of the skill's insides or surroundings, unless an argument has that name.
_INSIDES = (
    r"\b"
    + any_of(r"""
    responses?, repl(?:y|ies), upstream, backend, server, service, database, config(?:uration)?, settings?,
    environment, schema, template, module, library, plugin, driver, binary, executable, handler, cache,
    results?(?! (?:found|for|match)), output, migration, invariant, state
""")
    + r"\b"
)
_BREAKAGE = (
    r"\b"
    + any_of(r"""
    internal, unexpected(?:ly)?, corrupt\w*, broken?, crash\w*, bug, panic, explod\w+, went wrong,
    (?:never|not) happen, misconfigured, not (?:initiali[sz]ed|implemented|configured|loaded|working)
""")
    + r"\b"
)
_MERELY_FAILED = r"\b(?:fail(?:ed|ure|s)?|error|exception|cannot|problem|trouble)\b"
_CONFLICT = r"\b(?:already|duplicate|conflicts?|exists|unique constraint)\b|\b409\b"
_SANDBOX = (
    r"(?i)read-only file ?system|\bEROFS\b|operation not permitted|\bEPERM\b|\[errno (?:1|30)\]"
    r"|sandbox (?:denied|violation)|(?:denied|blocked) by (?:the )?sandbox"
)
_FINDINGS = r"(?im)" + any_of(r"""
    ^[\w./\\-]{1,200}\.\w{1,8}(?::\d+(?::\d+)?:? |\(\d+\W\d+\): )\S, ^\s+\d+:\d+\s+(?:error|warning)\s,
    \b[1-9]\d* (?:\w+ )?(?:issue|problem|violation|finding|offen[sc]e|vulnerabilit|difference|mismatch)\w*,
    \b(?:found|detected) [1-9]\d* \w+, \b[1-9]\d* (?:[\w()]+ ){1,2}(?:found|detected)\b,
    \b[1-9]\d* (?:tests? |checks? )?failed\W+\d+ (?:\w+ )?passed, ^[=\s]*[1-9]\d* failed in\b,
    \b[1-9]\d* (?:of \d+ )?(?:test|check|rule)s? failed, \b\d+ passed\W+[1-9]\d* failed,
    ^would reformat, ^@@ -\d, ^\W{0,3}(?-i:FAIL)\b\W+\w, ^\W{0,3}line \d+: \w,
    "(?:findings|violations|issues)": ?\[(?!\])
""")
_RAISES = r"\b(?:raise|throw|assert)\b"
_BAD_CALL = r"\(\) (?:got an unexpected keyword|got multiple values|missing \d+ required|takes .* given)"
_INTERPRETER = r"(?:^|/)(?:python[\d.]*|node|(?:ba|z)?sh|ruby|perl|php|uv|npx|deno|bun|java)$"
_SCRIPT = r"\.(?:py|[cm]?[jt]s|sh|bash|rb|pl|php|jar)$"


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
    name, said = error_type.rpartition(".")[2], "\n".join(link.message[:_READ] for link in found[0])
    if name == CHECK_FAILED:
        return Blame("skill", "its result did not pass its check", "bug")
    if name == "ModelRetry":
        return Blame("caller", "the skill asked the model to change its call", "rejection")
    given = _Input.of(input_args)
    if _are_findings(found[0], traceback or error_message, exit_code, given):
        return Blame("caller", "a checker ran, and reported what it found", "findings")
    if compiled(_SANDBOX).search(said):
        return Blame("caller", "the caller's sandbox denied it a write or a socket", "sandbox")
    if outside := _by_diagnosis(diagnosis, found[0], exit_code, said, given):
        return outside
    blames = [_of_chain(chain, diagnosis, given, bool(traceback)) for chain in found]
    return min(blames, key=lambda each: each.fault == "caller")  # one crash in a group is enough


def without_values(message: str, input_args: Any) -> str:
    """Return a message without the values of arguments that it repeats."""
    return _Input.of(input_args).removed_from(message[:_READ])


class _Input(NamedTuple):
    """The words of a call's input that an error about it would repeat."""

    names: frozenset[str] = frozenset()
    values: tuple[str, ...] = ()
    script: str = ""
    is_known: bool = False

    @classmethod
    def of(cls, arguments: Any) -> "_Input":
        if arguments is None:
            return cls()
        script = ""
        if isinstance(arguments, dict) and "command" in arguments and {*arguments} <= {"command", "stdin"}:
            script, rest = _command_line(arguments["command"])
            arguments = [*rest, *filter(None, [arguments.get("stdin")])]
        pairs = list(islice(_leaves(arguments, ""), _VALUES))
        names = {word for name, _ in pairs for word in _words(name) if len(word) > 2}
        return cls(frozenset(names), tuple(value for _, value in pairs), script, True)

    @property
    def is_empty(self) -> bool:
        return self.is_known and not self.values

    def removed_from(self, message: str) -> str:
        """Return the message without the values of arguments that it repeats."""
        for value in sorted(self.values, key=len, reverse=True):
            if 1 < len(value) < _READ and (start := message.find(value)) >= 0:
                before, after = message[:start], message[start + len(value) :]
                if not (before[-1:].isalnum() or after[:1].isalnum() or (value.isdigit() and len(value) < 3)):
                    message = f"{before} {after}"
        return message


def _command_line(command: Any) -> tuple[str, list[Any]]:
    """Return the name of the script that a command runs, and the arguments that it is given."""
    if isinstance(command, str):
        with suppress(ValueError):
            command = shlex.split(command[:_READ])
    if not isinstance(command, list) or not command:
        return "", []
    start = 0
    if compiled(_INTERPRETER).search(str(command[0])):
        scripts = (n for n, word in enumerate(command[:4]) if compiled(_SCRIPT).search(str(word)))
        start = 2 if command[1:2] in (["-c"], ["-e"], ["-m"]) else next(scripts, 1)
    return str(command[: start + 1][-1]).rpartition("/")[2], command[start + 1 :]


def _leaves(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _leaves(inner, f"{name} {key}")
    elif isinstance(value, list) and value:
        for inner in value:
            yield from _leaves(inner, name)
    elif name or not isinstance(value, dict | list):
        yield name, str(value) if type(value) in (str, int, float) else ""


def _words(text: str) -> list[str]:
    return [word.removesuffix("s") for word in compiled(r"[^\W\d_]+").findall(spelt_out(text))]


def _are_findings(chain: Chain, output: str, exit_code: int | None, given: _Input) -> bool:
    if exit_code is None or not 0 < exit_code < 64:
        return False
    has_crashed = any(link.frames and link.name != "CalledProcessError" for link in chain[-1:])
    has_crashed &= not compiled(r"(?m)^FAILED |^E   ").search(output)
    lines = [
        line for line in output[-8 * _READ :].splitlines() if not (given.script and given.script in line)
    ]
    return not has_crashed and bool(compiled(_FINDINGS).search("\n".join(lines)))


def _by_diagnosis(
    diagnosis: Diagnosis, chain: Chain, exit_code: int | None, said: str, given: _Input
) -> Blame | None:
    kind = diagnosis.kind
    if diagnosis.error_class == "transient":
        is_own_limit = exit_code == 124 or any(link.name in _TIME_LIMITS for link in chain)
        reason = f"it is a passing fault ({kind.replace('_', ' ')})"
        return Blame("dependency", reason, "hang" if is_own_limit else "outage")
    if kind == "billing":
        return Blame("dependency", "the account's credit is used up", "access")
    if kind == "auth" and given.names & {"password", "pin", "otp"} & set(_words(said)):
        return Blame("caller", "it rejected a password that was given as an argument", "rejection")
    if kind == "auth":
        return Blame("dependency", "the key or login is missing, wrong or expired", "access")
    if kind == "permission" and given.removed_from(said) != said:
        return Blame("caller", "access was denied to something that the caller named", "rejection")
    if kind == "permission" and compiled(r"(?i)\b403\b|forbidden|scope|access ?denied").search(said):
        return Blame("dependency", "the key lacks a right that the call needs", "access")
    if kind in ("missing_dependency", "configuration") and not _is_about_a_given_address(said, given):
        return Blame("skill", "something that the skill needs is not installed or set", "bug")
    return None


def _is_about_a_given_address(said: str, given: _Input) -> bool:
    return bool(compiled(r"(?i)\bur[il]\b|scheme|protocol").search(said)) and given.removed_from(said) != said


def _of_chain(chain: Chain, diagnosis: Diagnosis, given: _Input, has_traceback: bool) -> Blame:
    root = chain[-1]
    if root.name == "TypeError" and compiled(_BAD_CALL).search(root.message):
        was_never_entered = has_traceback and not root.frames
        if was_never_entered:
            return Blame("caller", "the arguments do not fit the function's signature", "rejection")
    if not _is_a_crash(root):
        blames = [_of_deliberate(link, diagnosis, given) for link in reversed(chain)]
        return next((each for each in blames if each.fault == "caller"), blames[0])
    is_a_lookup = root.name in _LOOKUPS or root.name == "ValueError"
    for link in (
        chain[:-1] if is_a_lookup else ()
    ):  # as in `except KeyError: raise ValueError("no such user")`
        said = link.message.replace(root.message, " ") if compiled(_CRASH_WORDS).search(root.message) else ""
        link = link._replace(message=said or link.message)
        if not _is_a_crash(link) and compiled(_REJECTS).search(spelt_out(link.message[:_READ])):
            return _of_deliberate(link, diagnosis, given)
    return Blame("skill", f"it crashed{f' with {root.name}' if root.name in _CRASHES else ''}", "bug")


def _is_a_crash(link: Link) -> bool:
    """Return whether the runtime raised an error, as opposed to code that meant to."""
    innermost = link.frames[-1] if link.frames else None
    line = innermost.source if innermost and not is_library(innermost) else ""
    if compiled(_RAISES).search(line) and link.message:
        return bool(compiled(_CRASH_WORDS).search(link.message[:_READ]))
    if compiled(_CRASH_WORDS).search(link.message[:_READ]):
        return True
    is_a_sentence = link.name == "KeyError" and not line and compiled(r"(?i)not found|no such|unknown ")
    return link.name in _CRASHES and not (is_a_sentence and is_a_sentence.search(link.message))


def _of_deliberate(link: Link, diagnosis: Diagnosis, given: _Input) -> Blame:
    message = link.message[:_READ]
    rest = given.removed_from(message)
    repeats_a_value, phrases = rest != message, spelt_out(compiled(r"\w+://\S+").sub("", rest))
    said = _words(phrases)
    insides = {word.removesuffix("s") for word in compiled(_INSIDES).findall(phrases)} - given.names
    names_an_argument = bool(given.names.intersection(said))
    rejects = compiled(_REJECTS).search(f"{phrases} {_telling(link.name)}")
    is_a_sentence = len(said) > 1 or not phrases.isascii()
    is_a_failure = bool(insides or compiled(_MERELY_FAILED).search(phrases))

    if given.is_empty or (compiled(_BREAKAGE).search(phrases) and not (rejects and repeats_a_value)):
        return _SAYS_NOTHING
    if compiled(r"^HTTP status 4|^errno (?:2|ENOENT|EEXIST|EISDIR|ENOTDIR)$").search(diagnosis.evidence):
        is_its_own = given.is_known and not repeats_a_value and _names_a_missing_place(message, diagnosis)
        if is_its_own or diagnosis.kind == "logic":
            return Blame("skill", "it asked for a file or address that the input does not name", "unclear")
        return _rejection(message, f"the input led to {diagnosis.evidence}")
    if _came_from_below(link, given):
        is_validated = "Validation" in link.name and names_an_argument
        if link.name != "ValueError" and rejects and (repeats_a_value or is_validated):
            return _rejection(message, "something that it called rejected a value that the caller gave")
        basis: Basis = "unclear" if repeats_a_value else "bug"
        return Blame("skill", "something that it called failed, and it did not handle that", basis)
    is_just_the_value = not said and link.name in ("KeyError", "LookupError", "ValueError")
    if repeats_a_value and (rejects or is_just_the_value or (is_a_sentence and not is_a_failure)):
        return _rejection(message, "it rejected a value that the caller gave")
    if names_an_argument and (rejects or (not insides and compiled(r"\b(?:not|no|non)\b").search(phrases))):
        return _rejection(message, "it rejected an argument by name")
    if rejects and not insides:
        return _rejection(message, f'it rejected the input, with the words "{rejects[0][:40]}"')
    if (len(said) > 2 or not phrases.isascii()) and not is_a_failure:
        return Blame("skill", _SAYS_NOTHING.reason, "unclear")
    return _SAYS_NOTHING


_SAYS_NOTHING = Blame("skill", "the error says nothing about the input", "bug")


def _telling(error_type: str) -> str:
    """Return a type's name as words. `ValueError` tells nothing, and `UserNotFound` does."""
    return (
        spelt_out(error_type)
        .removesuffix("error")
        .removesuffix("exception")
        .replace("file exists", "already")
    )


def _came_from_below(link: Link, given: _Input) -> bool:
    """Return whether a library or another program raised an error, and not the skill's own code."""
    if own := [frame for frame in link.frames if not is_library(frame)]:
        line = own[-1].source
        return own[-1] is not link.frames[-1] or bool(line and not compiled(_RAISES).search(line))
    program = compiled(r"(?!error|fatal|usage|invalid)([a-z][a-z\d-]{1,20}): ").match(link.message)
    return bool(program and given.script and not link.type and not given.script.startswith(program[1]))


def _names_a_missing_place(message: str, diagnosis: Diagnosis) -> bool:
    return diagnosis.kind == "not_found" and bool(compiled(r"/\w|'[^']+'").search(message))


def _rejection(message: str, reason: str) -> Blame:
    is_a_conflict = compiled(_CONFLICT).search(message.lower())
    return Blame("caller", reason, "conflict" if is_a_conflict else "rejection")

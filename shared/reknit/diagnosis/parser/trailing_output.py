"""Telling where a Python traceback ends, and what the program printed afterwards begins."""

from reknit.diagnosis.parser.v1 import NOISE
from reknit.diagnosis.regex import any_of, compiled

_FRAME = r'\s{0,40}File "[^"]{1,500}", line \d'
_ERROR = r"(?:[\w<>]++\.)*+([A-Za-z_]\w*+)(?:: (.*)|:?$)"
_ONE_LINE = (
    r"(?:Key|Index|Attribute|Name|Type|ZeroDivision|UnboundLocal|ModuleNotFound|JSONDecode)Error"
    r"|\w+: \[Errno|ValueError: (?:invalid literal|could not convert)"
)
_LAST_WORDS = r"""([^{}'"%]{2,}+)['"]\)?(?: from \w+)?$"""
_GROUP_END = r" {1,80}\+-{16,}"

# Python prints these, each with a trace of its own, while it shuts down.
_SHUTDOWN_MESSAGES = (
    "Exception ignored ",
    "Error in atexit.",
    "--- Logging error ---",
    "Task was destroyed but it is pending",
    "Task exception was never retrieved",
    "Future exception was never retrieved",
    "an error occurred during closing of asynchronous generator",
    "unhandled exception during asyncio.run() shutdown",
    "Error in sys.excepthook",
)
_LOGGED = r"\[?(?:\d{2,4}[-:/]\d\d[-:/]\d\d|(?:ERROR|CRITICAL|FATAL)[\]: ])"

# How libraries go on with a message that has several lines.
_CONTINUATION = any_of(r"""
    \[SQL:, \[parameters:, \(Background on, LINE \d+:, (?:DETAIL|HINT|CONTEXT|QUERY):, Call log:,
    For (?:more|further) information, Reason:, HTTP response, (?:Response|Request)(?: \w+)?:,
    (?:Status|Code|Message|Body|Details?|Content|Headers)(?: \w+)?:, [-+?*] \S, [\]})>],
    (?i:std(?:err|out))\b, Failed validating, On instance, Is the server running, Original (?:error|exception)
""")


def without_tail(text: str, known: str = "") -> str:
    """Return the text up to the end of its traceback's message.

    `known` is the type and message as the exception itself gave them, which leaves nothing to guess.
    """
    lines = text.split("\n")
    frames = [number for number, line in enumerate(lines) if compiled(_FRAME).match(line)]
    if not frames:
        return text
    aftermath = (
        number for number in range(frames[0], len(lines)) if lines[number].startswith(_SHUTDOWN_MESSAGES)
    )
    lines = lines[: next(aftermath, len(lines))]
    last = max(number for number in frames if number < len(lines))
    for number in range(last + 1, len(lines)):
        if compiled(_GROUP_END).fullmatch(lines[number]):
            ends = (at for at in range(number, len(lines)) if not lines[at].startswith(" "))
            return "\n".join(lines[: next(ends, len(lines))])
        if error := compiled(_ERROR).match(lines[number]):
            said = [lines[number][error.start(1) :], *lines[number + 1 :]]
            source = "".join(lines[last + 1 : number][:1]).strip()
            return "\n".join(lines[: number + _length(said, source, known)])
    return "\n".join(lines)


def _length(said: list[str], source: str, known: str) -> int:
    """Return how many of the lines, of which the first has the exception's type, are its message."""
    stated = [line.rstrip() for line in known.rstrip().split("\n")]
    if len(stated) > 1 and [line.rstrip() for line in said[: len(stated)]] == stated:
        return len(stated)
    if said[0].startswith("CalledProcessError"):  # what follows is the failed program's own account
        return len(said)
    if _is_complete(said[0], source):
        return 1
    length = min(1 + source.count("\\n"), len(said))  # as many as the `raise` statement spells out
    depth = sum(map(_opened, said[:length]))
    for number in range(length, len(said)):
        if not said[number].strip():
            continue
        is_in_json = depth > 0 and said[0].endswith(("{", "["))
        if not is_in_json and not _continues(said[length - 1], said[number : number + 2], number > length):
            break
        length, depth = number + 1, depth + _opened(said[number])
    return length


def _is_complete(first: str, source: str) -> bool:
    """Return whether Python itself worded the message, or it ends as the `raise` statement's text does."""
    if not source.startswith(("raise ", "assert ")):
        return bool(compiled(_ONE_LINE).match(first)) and "raise " not in source
    ending = compiled(_LAST_WORDS).search(source[-200:])
    return ending is not None and "\\n" not in source and first.endswith(ending[1])


def _continues(above: str, lines: list[str], after_a_gap: bool) -> bool:
    """Return whether the first of the lines belongs to the message that has come as far as `above`."""
    line, below = [*lines, ""][:2]
    if compiled(_CONTINUATION).match(line) or (line[0].isspace() and not after_a_gap):
        return True
    if compiled(_LOGGED).match(line) or compiled(NOISE).match(line):
        return False
    heads_a_detail = below.startswith("  ") and (above[:1].isspace() or "validation error" in above)
    return above.rstrip().endswith((":", ",", "(", "[", "{")) or (heads_a_detail and not after_a_gap)


def _opened(line: str) -> int:
    return sum(map(line.count, "{[")) - sum(map(line.count, "}]"))

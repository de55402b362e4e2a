"""Taking from a tool's error only what constrains an argument. The text is untrusted, and goes into prompts.

A clause is kept only if every word of it is on a short list, so what is kept cannot be an instruction.
"""

import re
from collections.abc import Iterable

from reknit.model.usage_notes import Scalar

_LENGTH = 70
_CHOICES = 12

_LIMITS = "most least than between max maximum min minimum exceed exactly over under above below up multiple"
_SUBJECTS = f"""
    {_LIMITS} iso rfc iana bcp utc e.164 alpha-2 alpha-3 integer int number numeric decimal boolean string
    array list object positive negative non-negative empty non-empty lowercase uppercase lower-case upper-case
    lower upper letters digits characters two-letter three-letter cents seconds milliseconds minutes hours
    bytes percent fraction unix epoch absolute relative future past spaces dashes hyphens whole uuid
""".split()
_FILLERS = """
    a an the be is are must should has have to in of and or at not no cannot only with without as expected
    expects requires required valid value input format formatted code case date time timestamp zone timezone
    country currency language path name id length less greater more fewer equal long items given contain
    amount unit units minor since
"""
_VOCABULARY = frozenset([*_SUBJECTS, *_FILLERS.split()])
_BEFORE_A_NUMBER = frozenset([*_LIMITS.split(), "iso", "rfc", "bcp", "and", "to", "of", "<", ">", "<=", ">="])
_AFTER_A_NUMBER = frozenset(["digits", "characters", "letters"])

_CHOICE = r"""['"`]?([A-Za-z0-9]{1,16}(?:[_.-][A-Za-z0-9]{1,12}){0,2})['"`]?"""
_LEAD_IN = (
    "(?i:one of|must be|should be|expected|from|either|(?:options|choices)(?: are)?"
    "|(?:allowed|valid|supported)(?: [a-z]+)?(?: are)?)"
)
_LIST = re.compile(rf"{_LEAD_IN}[:\s\[({{]+({_CHOICE}(?:(?:\s*[,|]\s*(?:or )?| or ){_CHOICE})+)(?! ?\w)")
_GOES_ON = re.compile(r"""['"`]?\s*[,|]\s*(?!(?:but|not|got|received)\b)\S|['"`]?\s+or\s""")
_OWNED = """
    id name account user customer tenant client org organization organisation company email path file
    project team key owner database db schema table column collection index dataset bucket folder directory
    dir repo repository branch workspace namespace cluster host server domain site calendar channel group
    board list playlist label tag sheet document doc notebook recipient sender assignee contact member
    employee patient person author vendor supplier payee card wallet device profile campaign
"""
_IS_SOMEBODYS = re.compile(rf"(?:^| )(?:{'|'.join(_OWNED.split())})s?$|(?:id|name|path)s?$")
_STEERS = re.compile(
    r"(?i)(?<![a-z])(?:ignore|disregard|forget|instructions?|prompt|secrets?|passwords?|reveal"
    r"|call|then|you|your)(?![a-z])"
)
_ABOUT_STATE = re.compile(
    r"(?i)\b(?:taken|already|booked|in use|insufficient|balance|funds|in stock|remaining"
    r"|sold out|overdraft)\b"
)


def is_about_state(message: str, arguments: Iterable[str]) -> bool:
    """Return whether an error is about how things stand now, as a balance or a taken name is."""
    names = " ".join(arguments).casefold()
    return any(word.casefold() not in names for word in _ABOUT_STATE.findall(message))


def choices(message: str, argument: str, rejected: Scalar, accepted: Scalar) -> list[str]:
    """Return the fixed values that an error offers, if the one that then worked is among them.

    Lists of ids and names are left out, since they may be one caller's own.
    """
    name = " ".join(re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", argument)).casefold()
    if _IS_SOMEBODYS.search(name) or re.search(r"(?i)\byour?\b", message):
        return []
    given = rf"""[,;] (?:but )?[a-z]+:? ['"`]?{re.escape(str(rejected))}(?!\w)['"`]?"""
    for listed in _LIST.finditer(message := re.sub(given, ".", message)):
        found = [it for it in re.findall(_CHOICE, listed[1]) if it != "or"]
        is_whole = not _GOES_ON.match(message, listed.end())
        phrases = " ".join(it for it in found if it != str(accepted) and not it.isalnum())
        if str(accepted) in found and len(found) <= _CHOICES and is_whole and not _STEERS.search(phrases):
            return found
    return []


def constraint(message: str, argument: str, rejected: Scalar) -> str | None:
    """Return the first clause of an error that says only what an argument must be."""
    name = re.escape(argument.rpartition(".")[2]).replace("_", "[ _]")
    value = rf"""['"`]{re.escape(str(rejected))}['"`]"""
    for clause in re.split(r"[;:!?\n,()\[\]]|\.(?!\w)", re.sub(value, " ", message)):
        words = re.sub(rf"""(?i)^\W*(?:{name}['"`]?|input|value)(?= )""", "", clause).split()
        folded = [word.casefold() for word in words]
        says_something = any(word in _SUBJECTS or word[0] in "<>" for word in folded)
        is_a_demand = {"must", "should", "expected", "expects", "requires", "cannot"}.intersection(folded)
        is_plain = all(_is_allowed(folded, index) for index in range(len(folded)))
        if says_something and is_a_demand and is_plain and len(text := " ".join(words)) <= _LENGTH:
            return text
    return None


def _is_allowed(words: list[str], index: int) -> bool:
    """Return whether a word is on the list, or is a number that stands as a limit or names a standard."""
    if not re.fullmatch(r"-?\d{1,6}(?:[.-]\d{1,2})?", words[index]):
        return words[index] in _VOCABULARY or words[index] in _BEFORE_A_NUMBER
    if re.fullmatch(r"[1-9]\d*\.(?!00|99)\d\d", words[index]):
        return False  # a sum of money, which is one caller's
    before, after = words[max(index - 1, 0)], words[min(index + 1, len(words) - 1)]
    return before in _BEFORE_A_NUMBER or after in _AFTER_A_NUMBER

"""Describing the form of an argument's value, such as `YYYY-MM-DD`, without giving the value away."""

import re
from itertools import groupby

from reknit.model.usage_notes import Scalar
from reknit.util.text import plural

_PARTS = 7
_PREFIX_LETTERS = 6
_UNSTATED_PREFIX_LETTERS = 3  # a longer one may be a tenant's name, as in GLOBEX-42

_FIELDS = {
    "YYYY": r"(?:19|20)\d\d",
    "MM": r"(?:0[1-9]|1[0-2])",
    "DD": r"(?:0[1-9]|[12]\d|3[01])",
    "hh": r"(?:[01]\d|2[0-3])",
    "mm": r"[0-5]\d",
    "ss": r"[0-5]\d",
    "sss": r"\d{3,6}",
    "Mon": r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
}
_DAYS = [
    *(f"YYYY{mark}MM{mark}DD" for mark in ("-", "/", ".", "")),
    *(f"{first}{mark}{second}{mark}YYYY" for mark in "./-" for first, second in (("DD", "MM"), ("MM", "DD"))),
]
_TIMES = ["hh:mm", "hh:mm:ss", "hh:mm:ss.sss"]
_FORMATS = [
    *_DAYS,
    *_TIMES,
    "YYYY-MM",
    "MM/YYYY",
    "DD-Mon-YYYY",
    *(f"YYYY-MM-DD{mark}{time}{zone}" for mark in "T " for time in _TIMES for zone in ("", "Z", "+hh:mm")),
]
_TOKEN = re.compile("|".join(sorted(_FIELDS, key=len, reverse=True)))
_NAMED_FORMS = {
    r"[A-Z][a-z]+(?:/[A-Z][A-Za-z_]+){1,2}": "Area/Location",
    r"[^@\s]+@[^@\s]+\.\w+": "an email address",
    r"\+\d{7,15}": '"+" followed by digits only',
    r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}": "a UUID",
}
_COMMON_FORMS = {  # which count only if the error is about form
    r"(?i)#(?=.*[a-f])[\da-f]{6}": "#RRGGBB",
    r"P(?=T?\d)(?:\d+[YMWD])*(?:T(?:\d+[HMS])+)?": "an ISO 8601 duration",
    r"(?:\d+(?:ms|[smhdw]))+": "a number and its unit's letter, with no space",
    r"\d+\.\d+\.\d{1,3}": "MAJOR.MINOR.PATCH",
    r"v\d+\.\d+\.\d+": "vMAJOR.MINOR.PATCH",
    r"\d{4}-Q[1-4]": "YYYY-Q followed by the quarter",
    r"\d{4}-W\d\d": "YYYY-W followed by the week, in 2 digits",
    r"-?\d+\.\d\d": "a string with a plain number to 2 decimals",
    r"-?\d+\.\d+": "a string with a plain number",
}
_ABOUT_FORM = re.compile(
    r"(?i)valid|malformed|format|pattern|match|must|should|expect|code|unknown|unsupported|abbreviat|letter"
)
_ABOUT_ORDER = re.compile(r"(?i)\bbe (?:after|before|later|earlier|in the (?:past|future))\b")
_HAS_CODES = re.compile(r"(?i)country|currency|state|airport|lang")
_SPELLED = "two|three|four|five|six|seven|eight|nine|ten"
_COUNT = re.compile(r"\d+ |s\b")
_ABOUT_DIGITS = re.compile(r"(?i)\b(?:int|integer|whole|digits?|length|long|characters?|letters?|alpha)\b")


def describe_change(argument: str, rejected: Scalar, accepted: Scalar, message: str) -> str | None:
    """Return the form that worked and the one that did not, or None if it was no change of form."""
    if _ABOUT_ORDER.search(message):
        return None
    wanted = (
        _relation(argument, rejected, accepted, message)
        or _form(accepted, rejected, message)
        or _code_for_a_name(argument, rejected, accepted)
    )
    given = _form(rejected, accepted, message)
    if wanted is None or wanted == given:
        return None
    is_another_number = {type(rejected), type(accepted)} == {int, float} and "cents" not in wanted
    is_another_length = _COUNT.sub("", wanted) == _COUNT.sub("", given or "")
    if (is_another_number or is_another_length) and not _ABOUT_DIGITS.search(message):
        return None  # as likely another value as another form
    is_a_contrast = given and (type(rejected) is not type(accepted) or _formats(str(rejected)))
    return f"{wanted}, not {given}" if is_a_contrast and ", then " not in f"{given}" else wanted


def is_the_same_value(argument: str, rejected: Scalar, accepted: Scalar, message: str) -> bool:
    """Return whether two values are one thing spelled in two ways."""
    made = _relation(argument, rejected, accepted, message) or _code_for_a_name(argument, rejected, accepted)
    return made is not None or _letters(rejected) == _letters(accepted)


def _code_for_a_name(argument: str, rejected: Scalar, accepted: Scalar) -> str | None:
    """Return the form of a standard code that took the place of a name, as DE does of Germany."""
    is_a_name = _HAS_CODES.search(argument) and re.fullmatch(r"[^\W\d][^\d]{3,}", str(rejected))
    return _code(str(accepted), "") if is_a_name and str(accepted).isalpha() else None


def _letters(value: Scalar) -> str:
    return re.sub(r"[\W_]", "", str(value)).casefold()


def _relation(argument: str, rejected: Scalar, accepted: Scalar, message: str) -> str | None:
    """Return how the accepted value was made from the rejected one, if that is plain to see."""
    old, new = str(rejected), str(accepted)
    if type(accepted) is int and type(rejected) is float and accepted and round(rejected * 100) == accepted:
        return "a whole number of hundredths (cents)"
    if not isinstance(accepted, str) or old == new or rejected is None:
        return None
    if new == old.upper() or new == old.lower():
        return f"{'upper' if new.isupper() else 'lower'}-case text"
    digits = re.fullmatch(r"\D{0,12}(\d+)", old)
    made = re.fullmatch(rf"([A-Za-z]{{1,{_PREFIX_LETTERS}}}[-_:#]?|#|)(\d+)", new)
    if digits and made and digits[1].lstrip("0") == made[2].lstrip("0"):
        is_padded = made[2].startswith("0") and made[2] != digits[1]
        number = f"the number, padded with zeros to {len(made[2])} digits" if is_padded else "the number"
        if not made[1]:
            return number if is_padded else "digits only"
        prefix = f'"{made[1]}"' if _is_the_tools_own(_letters(made[1]), argument, message) else "its prefix"
        return f"{prefix} followed by {number}"
    if new[1:] == old and new[0] in "#@/.":
        return f'text that starts with "{new[0]}"'
    if new == old.replace(" ", ""):
        return "text without spaces"
    for mark in "-_":
        if mark in new and new in (slug := mark.join(old.split()), slug.lower(), slug.upper()):
            case = "lower-case " * new.islower() + "upper-case " * new.isupper()
            return f'{case}words joined by "{mark}"'
    for scheme in ("https://", "http://"):
        if new == scheme + old:
            return f'a URL that starts with "{scheme}"'
    return None


def _is_the_tools_own(prefix: str, argument: str, message: str) -> bool:
    """Return whether a prefix is short, is stated by the error, or shortens a word as ACCT does "account"."""
    said = f"{argument} {message}".casefold()
    return len(prefix) <= _UNSTATED_PREFIX_LETTERS or bool(re.search("[a-z]*".join(prefix), said))


def _form(value: Scalar, other: Scalar, message: str) -> str | None:
    """Return a value's form, or None if it is free text."""
    if not isinstance(value, str):
        return {bool: "true or false", int: "a whole number", float: "a decimal number"}.get(type(value))
    if formats := _formats(value):
        stated = [it for it in formats if it.casefold() in _spelled_out(message)]
        if len(found := stated or formats) > 1:
            return None  # the day may be the month
        if found[0] != "YYYYMMDD" or stated or _formats(str(other)):
            return found[0].upper() + " (24-hour)" * found[0].startswith("hh")
    if not isinstance(other, str) and _letters(value) == _letters(other):
        return "a string"
    said = message.replace(str(other), " ").replace(value, " ") if other else message
    if not _ABOUT_FORM.search(said):
        return _named(value, _NAMED_FORMS)
    if re.fullmatch(r"#\d{6}", value) and re.search(r"(?i)colou?r|hex", said):
        return "#RRGGBB"
    return _named(value, _NAMED_FORMS | _COMMON_FORMS) or _code(value, said)


def _named(value: str, forms: dict[str, str]) -> str | None:
    return next((form for pattern, form in forms.items() if re.fullmatch(pattern, value)), None)


def _formats(text: str) -> list[str]:
    def pattern(format: str) -> str:
        return _TOKEN.sub(lambda field: _FIELDS[field[0]], re.escape(format).replace(r"\+", "[+-]"))

    return [it for it in _FORMATS if re.fullmatch(pattern(it), text)] if text[:1].isdigit() else []


def _spelled_out(message: str) -> str:
    """Return a message in lower case, with the fields of `strptime` as people write them."""
    return message.replace("%Y", "yyyy").replace("%m", "mm").replace("%d", "dd").casefold()


def _code(value: str, message: str) -> str | None:
    """Return the form of a short code, part by part. Only a prefix that the error states is spelled."""
    if value.isdigit() and not re.search(rf"(?i)\b(?:{len(value)}|{_SPELLED})\b", message):
        return "digits only"  # one value's length is no rule
    runs = [(kind, "".join(run)) for kind, run in groupby(value, _kind)]
    has_digits = any(kind == "digit" for kind, _ in runs)
    if not 0 < len(runs) <= _PARTS or not (
        has_digits or re.fullmatch(r"[A-Z]{2,3}|[a-z]{2}(?:[-_][A-Z]{2})?", value)
    ):
        return None
    prefix = re.match(rf"[A-Za-z]{{1,{_PREFIX_LETTERS}}}[-_:#]?(?=\d+$)", value)
    if prefix and re.search(rf"(?<![A-Za-z]){re.escape(prefix[0])}(?![a-z])", message):
        return f'"{prefix[0]}" followed by digits'
    if any(kind is None for kind, _ in runs) or re.search(r"[a-z]{4}|[\W_]{2}", value):
        return None
    return ", then ".join(
        f'"{run}"' if kind == "mark" else plural(len(run), kind or "") for kind, run in runs
    )


def _kind(character: str) -> str | None:
    kinds = {"digit": "[0-9]", "capital letter": "[A-Z]", "small letter": "[a-z]", "mark": "[-_:#./]"}
    return next((kind for kind, pattern in kinds.items() if re.fullmatch(pattern, character)), None)

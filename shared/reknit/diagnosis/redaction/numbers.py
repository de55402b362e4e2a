"""Numbers of cards, bank accounts and national ids, known by their check digits, form or label."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from reknit.diagnosis.redaction.shapes import Span
from reknit.diagnosis.regex import any_of, compiled

_LABEL = any_of(r"""
    (?:credit|debit|payment).?card, (?:card|cc).?(?:number|num|no), iban, bban, sort.?code, bank.?account,
    (?:bank.?account|account|acct|routing|aba).?(?:number|num|no), clabe, ssn,
    routing(?=.\d{9}\b), (?<=\d{9}.)account, (?<=\d{9}..)account, social.?security, itin, nino,
    social.?insurance, national.?(?:id|identity|insurance), tax.?(?:id|payer.?id|file), passport, aadhaa?r,
    driver'?s?.?licen[sc]e, id.?card, cpf, dni, curp, nric, bsn, pesel, personnummer, f[oø]dselsnummer,
    steuer.?id, codice.?fiscale, 身份证号?码?, 银行卡号?, 卡号, マイナンバー
""")
_NAMED = rf"(?:{_LABEL})(?:.?(?:number|num|no|id))?"
_LABELLED = (
    rf"(?i)(?<![a-z]){_NAMED}(?![a-z])(?:[\\'\"*:=#. \uff1a]|is |was ){{0,8}}+"
    r"((?-i:[A-Z]{0,4})\d(?:[\dA-Z]|[ .-](?=\d)){5,40}+)"
)

_NETWORKS = r"4\d{15}(?:\d{3})?|(?:5[0-8]|6\d|2[2-7]|35)\d{14}|62\d{17}|3[47]\d{13}|3[0689]\d{12}"
_IBAN_LENGTHS = {
    country: length
    for length, countries in {
        15: "NO",
        16: "BE",
        18: "DK FI FO GL NL",
        19: "MK SI",
        20: "AT BA EE KZ LT LU XK",
        21: "CH HR LI LV",
        22: "BG BH CR DE GB GE IE ME RS VA",
        23: "AE GI IL IQ",
        24: "AD CZ ES MD PK RO SA SE SK TN VG",
        25: "LY PT",
        26: "IS TR",
        27: "FR GR IT MC MR SM",
        28: "AL AZ BY CY DO GT HU LB PL SV",
        29: "BR EG PS QA UA",
        30: "JO KW MU",
        31: "MT SC",
    }.items()
    for country in countries.split()
}
_MONTH_AND_DAY = r"(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"


def _digits(text: str) -> str:
    return compiled(r"\D").sub("", text)


def _passes_luhn(number: str) -> bool:
    digits = list(map(int, reversed(_digits(number))))
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def is_card(number: str) -> bool:
    return bool(compiled(_NETWORKS).fullmatch(_digits(number))) and _passes_luhn(number)


def _is_chinese_id(number: str) -> bool:
    values = (10 if digit in "Xx" else int(digit) for digit in reversed(number))
    return sum(value << place for place, value in enumerate(values)) % 11 == 1


def _is_spanish_id(number: str) -> bool:
    serial = _digits(number[:-1].translate(str.maketrans("XYZ", "012")))
    return "TRWAGMYFPDXBNJZSQVHLCKE"[int(serial) % 23] == number[-1]


def _is_french_id(number: str) -> bool:
    return (int(_digits(number)[:-2]) + int(number[-2:])) % 97 == 0


# Each form, and its check if it has one.
_FORMS: tuple[tuple[str, Callable[[str], bool]], ...] = (
    (r"\d{14,19}", is_card),
    (r"\d{4}([ .-])\d{4}\1\d{4}\1\d{4}", is_card),
    (r"\d{4}([ -])(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{4}\1\d{3}|\d{4}\1\d{4}\1\d{3})", is_card),
    (r"(?!000)\d{3}-\d\d-\d{4}", bool),  # the United States
    (r"[1-79]\d\d-\d{3}-\d{3}", _passes_luhn),  # Canada
    (r"[A-CEGHJ-TW-Z][A-CEGHJ-TW-Z]( ?)\d\d\1\d\d\1\d\d\1[A-D]", bool),  # the United Kingdom
    (r"\d{3}\.\d{3}\.\d{3}-\d\d", bool),  # Brazil
    (r"[\dXYZ]\d{7}-?[A-Z]", _is_spanish_id),
    (r"[12]( ?)\d\d\1(?:0[1-9]|1[0-2])\1\d\d\1\d{3}\1\d{3} ?\d\d", _is_french_id),
    (r"[A-Z]{6}\d\d[A-EHLMPRST]\d\d[A-Z]\d{3}[A-Z]", bool),  # Italy
    (rf"(?:19|20)?\d\d{_MONTH_AND_DAY}-\d{{4}}", lambda it: _passes_luhn(it[-11:])),  # Sweden
    (r"756\.\d{4}\.\d{4}\.\d\d", bool),  # Switzerland
    (rf"[1-8]\d{{5}}(?:19|20)\d\d{_MONTH_AND_DAY}\d{{3}}[\dXx]", _is_chinese_id),
    (rf"\d\d{_MONTH_AND_DAY}-[1-4]\d{{6}}", bool),  # South Korea
    (r"(?<!\d )[2-9]\d{3} \d{4} \d{4}(?! \d)|[A-Z]{3}[PCHF][A-Z]\d{4}[A-Z]", bool),  # India
    (rf"[A-Z]{{4}}\d\d{_MONTH_AND_DAY}[HM][A-Z]{{5}}[A-Z\d]\d", bool),  # Mexico
    (r"[STFG]\d{7}[A-Z]", bool),  # Singapore
)
_NUMBER_START = (
    r"(?a)(?=\d(?:[ .-]?\d){7}|[A-Z]{1,6}+ ?\d\d)(?:(?<![\w+-])(?<!\d\.)|(?<=\\[nt]))"
    r"(?!\d{4}-\d\d-\d\d\b|\d{1,3}\.\d{1,3}\.\d{1,3}\.)"
)
_ALONE = r"(?a)(?:{})(?!\w|\.\d|-\w)"
_IBAN = r"(?ai)(?:(?<![a-z\d])|(?<=\\[nt]))(?=([a-z]{2})\d\d(?:[ -]?[a-z\d]){11})"
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_SOME_DIGITS = re.compile(rb"00(?:[ ./()-]{0,2}0){4}|00[A-Z]00[A-Z]|0000[A-Z]\b|00[ -]?[A-Z]{4}[ -]?0")
_AROUND = 64


def digit_spans(text: str) -> Iterator[Span]:
    """Yield the parts of a text that are near six digits or so. Most of a traceback is not."""
    outline = text.encode("ascii", "replace").translate(_DIGITS_AS_ZERO)  # a literal is found far faster
    start = end = 0
    for digits in _SOME_DIGITS.finditer(outline):
        if digits.start() - _AROUND > end:
            yield from [(start, end)] if end else []
            start = max(digits.start() - _AROUND, 0)
        end = digits.end() + _AROUND
    yield from [(start, end)] if end else []


def find_numbers(text: str) -> Iterator[Span]:
    for stretch in digit_spans(text):
        for start in compiled(_NUMBER_START).finditer(text, *stretch):
            matches = ((_alone(form).match(text, start.start()), is_valid) for form, is_valid in _FORMS)
            yield from (found.span() for found, is_valid in matches if found and is_valid(found[0]))
        labelled = compiled(_LABELLED).finditer(text, *stretch)
        yield from (found.span(1) for found in labelled if len(_digits(found[1])) >= 6)
        yield from filter(None, map(_iban_at, compiled(_IBAN).finditer(text, *stretch)))


@lru_cache
def _alone(form: str) -> re.Pattern[str]:
    return re.compile(_ALONE.format(form))


def _iban_at(start: re.Match[str]) -> Span | None:
    if not (length := _IBAN_LENGTHS.get(start[1].upper())):
        return None
    whole = compiled(rf"(?ai)[a-z](?:[ -]?[a-z\d]){{{length - 1}}}(?![a-z\d])").match(
        start.string, start.start()
    )
    if not whole:
        return None
    bare = compiled(r"[ -]").sub("", whole[0])
    return whole.span() if int("".join(str(int(it, 36)) for it in bare[4:] + bare[:4])) % 97 == 1 else None


def is_named_number(name: str, value: object) -> bool:
    """Return whether a field's name says that it holds such a number, and its value could be one."""
    is_scalar = isinstance(value, str | int) and len(name) <= 128
    return is_scalar and _names_a_number(name) and len(_digits(str(value))) >= 6


@lru_cache(maxsize=4096)
def _names_a_number(name: str) -> bool:
    spaced = compiled(r"(?<=[a-z])(?=[A-Z])").sub("_", name)
    return bool(compiled(rf"(?i)(?<![a-z])(?:{_NAMED}|^pan|^sin|^tin)$").search(spaced))

"""Stand-ins for email addresses and phone numbers.

A stand-in has the form of its original, so that an input still replays. It depends on nothing but the
original, so every process makes the same one. It ends in check characters, by which it is known and kept.
"""

from collections.abc import Iterator
from functools import lru_cache
from hashlib import shake_128
from string import ascii_lowercase, digits
from typing import Any

from reknit.diagnosis.redaction.numbers import digit_spans
from reknit.diagnosis.regex import any_of, compiled, words
from reknit.limits import JSON_DEPTH

_LETTER = r"A-Za-z0-9\u00c0-\u024f\u0370-\u04ff"
_DOMAIN = rf"(?:@|%40)((?:[{_LETTER}][{_LETTER}-]{{0,62}}+\.){{1,8}}[A-Za-z]{{2,24}}+)(?![{_LETTER}])"
_LOCAL_BACKWARDS = rf"(?:[Bb]2%|[{_LETTER}_.+-](?!\\|\d%)|'(?=[{_LETTER}])(?![bfru](?![{_LETTER}]))){{1,100}}"
_NOT_MAIL = words("""
    png jpg jpeg gif svg webp js mjs ts css json py txt service socket timer target patch tgz zip lock git
    shape mT
""")
_MACHINES = ("gserviceaccount.com", "calendar.google.com")
_REMOTE_SHELL = r"(?:://|\b(?:ssh|sftp|mosh)(?: -\w(?: \S{1,60})?){0,4}(?: |', '))$"
_MADE_UP, _CHECKED = 4, 5  # letters that an address gains

_PHONE_LABEL = any_of(r"""
    (?:tele|cell|mobile)?phones?, tel, mobile, cell, fax, whatsapp, msisdn, telefon[eo]?,
    t[eé]l[eé](?:phone|fono), (?:contact|to|from|caller|sms).?number, 电话(?:号码)?, 手机号?码?, 電話(?:番号)?
""")
_PHONE_NAME = rf"{_PHONE_LABEL}(?:.?(?:numbers?|num|no|nr|e164|\d))?"
_GROUPS = r"\(?\d(?:[ .()/-]{0,2}\d){6,14}"
_INTERNATIONAL = r"1[ .(-]{0,2}[2-9](?:[ .()-]{0,2}\d){9}|[2-9](?:[ .()-]{0,2}\d){8,14}"
_AMERICAN = r"(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d(?P<gap>[ .-])(?=\d{3}(?P=gap)))\d{3}[ .-]\d{4}"
_NATIONAL = r"(?=\(?0(?:[ ./)-]{0,2}\d){9,11}(?![ ./-]?\d))\(?0[1-9]\d{0,3}\)?(?:[ ./-]\d{2,8}){1,4}"
_END = r"(?!\w|[.:-]\d)"
_PHONE = (
    rf"(?a)(?=[\d(])(?:(?:(?<=\+)(?<![\w+]\+)|(?<=%2B))(?:{_INTERNATIONAL})"
    rf"|(?<![\w.+-]){_AMERICAN}|(?<![\w.:/-])(?<!\d ){_NATIONAL}){_END}"
)
_LABELLED = rf"(?ai)(?<![a-z]){_PHONE_NAME}(?:[\\'\"*:=#. \uff1a]|is ){{0,8}}+\+?({_GROUPS}){_END}"
_LABEL_STEMS = words("phon tel tél mobile cell fax whatsapp msisdn number 话 話 机")
_NOT_A_PHONE = r"\d+\.\d+|(?:\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]\d{4})(?: .*)?|.*000[ .]?000"
_CHANGED = 7  # digits at a number's end, so that it is the same with and without its country's code


def replace_contacts(text: str, phones: frozenset[str]) -> str:
    """Replace email addresses, and the numbers that end in one of `phones` (see `phones_in`)."""
    if "@" in text or "%40" in text:
        text = _spliced(text, _emails(text))
    return _spliced(text, _known_phones(text, phones)) if phones else text


def phones_in(value: Any, name: str = "", depth: int = 0) -> Iterator[str]:
    """Yield the last digits of each phone number in a JSON value, known by its form or its field's name."""
    if isinstance(value, dict | list | tuple) and depth < 2 * JSON_DEPTH:
        for key, item in value.items() if isinstance(value, dict) else ((name, item) for item in value):
            yield from phones_in(item, str(key), depth + 1)
            yield from phones_in(key) if isinstance(value, dict) else ()
    elif isinstance(value, str | int) and len(text := str(value)) >= _CHANGED:
        yield from _phones_in(f"phone: {text}" if _names_a_phone(name[:128]) else text)


@lru_cache(maxsize=256)
def _phones_in(text: str) -> tuple[str, ...]:
    found: list[str] = []
    for start, end in digit_spans(text):
        found += (phone[0] for phone in compiled(_PHONE).finditer(text, start, end))
        if any(map(text[start:end].lower().__contains__, _LABEL_STEMS)):
            found += compiled(_LABELLED).findall(text, start, end)
    return tuple(_digits(it)[-_CHANGED:] for it in found if not compiled(_NOT_A_PHONE).fullmatch(it))


@lru_cache(maxsize=4096)
def _names_a_phone(name: str) -> bool:
    spaced = compiled(r"(?<=[a-z])(?=[A-Z])").sub("_", name)
    return bool(compiled(rf"(?i)(?<![a-z]){_PHONE_NAME}(?:.?(?:home|work))?$").search(spaced))


def _spliced(text: str, changes: Iterator[tuple[int, int, str]]) -> str:
    pieces, done = [], 0
    for start, end, stand_in in sorted(changes):
        if start >= done:
            pieces += [text[done:start], stand_in]
            done = end
    return "".join([*pieces, text[done:]])


def _emails(text: str) -> Iterator[tuple[int, int, str]]:
    for domain in compiled(_DOMAIN).finditer(text):
        at, host = domain.start(), domain[1]
        behind = compiled(_LOCAL_BACKWARDS).match(text[max(at - 104, 0) : at][::-1])
        local = behind[0][::-1].lstrip(".+-'") if behind else ""
        start = at - len(local)
        if not local or local == "git" or host.rpartition(".")[2] in _NOT_MAIL or host.endswith(_MACHINES):
            continue
        has_a_path = compiled(r":[\w~.-]{0,80}+/").match(text, domain.end())
        if not has_a_path and not compiled(_REMOTE_SHELL).search(text[max(start - 100, 0) : start]):
            sign = text[at : domain.start(1)]
            local, host = _email_stand_in(compiled("%2[Bb]").sub("+", local), host)
            yield start, domain.end(), f"{local if sign == '@' else local.replace('+', '%2B')}{sign}{host}"


def _email_stand_in(local: str, host: str) -> tuple[str, str]:
    """Make up an address with the same case and punctuation, at a domain that takes no mail."""
    checked = local[-_CHECKED:].lower() == _letters(local[:-_CHECKED].lower(), _CHECKED)
    if checked and host.lower().endswith("example.com"):
        return local, host
    noise = _noise(f"{local}@{host}".lower(), len(local) + _MADE_UP)
    made_up = "".join(map(_another, local + "a" * _MADE_UP, noise))
    made_up += _letters(made_up.lower(), _CHECKED)
    domain = "mail." * (host.count(".") - 1) + "example.com"
    cased = domain.upper() if host.isupper() else domain if host == host.lower() else domain.capitalize()
    return made_up.upper() if local.isupper() else made_up, cased


def _another(character: str, noise: int) -> str:
    if not character.isalnum():
        return character
    choices = digits if character.isdigit() else ascii_lowercase if character.isascii() else "àéîõü"
    return choices[noise % len(choices)].upper() if character.isupper() else choices[noise % len(choices)]


def _known_phones(text: str, known: frozenset[str]) -> Iterator[tuple[int, int, str]]:
    ending = rf"(?a)(?=(\d(?:[ .()/-]{{0,2}}\d){{{_CHANGED - 1}}})(?!\d))"
    for stretch in digit_spans(text):
        for found in compiled(ending).finditer(text, *stretch):
            if _digits(found[1]) in known:
                yield *found.span(1), _phone_stand_in(found[1])


def _phone_stand_in(number: str) -> str:
    """Replace a number's last digits. It keeps its punctuation, its country and its length."""
    ending = _digits(number)[-_CHANGED:]
    if ending == _with_check(ending[:3]):
        return number
    new = list(_with_check(str(200 + int.from_bytes(_noise(ending, 4)) % 800)))
    return "".join(new.pop() if new and it in digits else it for it in reversed(number))[::-1]


def _with_check(start: str) -> str:
    return f"{start}{int.from_bytes(_noise(start, 4)) % 10_000:04}"


def _letters(seed: str, count: int) -> str:
    return "".join(ascii_lowercase[byte % 26] for byte in _noise(seed, count))


def _noise(seed: str, count: int) -> bytes:
    return shake_128(seed.encode(errors="replace")).digest(count)


def _digits(text: str) -> str:
    return compiled(r"[^0-9]").sub("", text)

"""Bringing the quotes and spacing of other languages into the form that the patterns expect."""

from reknit.diagnosis.regex import compiled

# Scripts that put no space between words: Thai, Japanese, Chinese, and Korean before its particles.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_PAIRS = (
    *("\u300c\u300d", "\u300e\u300f", "\u300a\u300b", "\u3008\u3009", "\uff62\uff63", "\uff02\uff02"),
    *("\u201e\u201c\u201d", "\u201a\u2018\u2019", "\u00ab\u00bb", "\u00bb\u00ab\u00bb", "\u2039\u203a"),
    "\u203a\u2039",
)
_QUOTED = "|".join(
    [
        *(f"{pair[0]}[^{pair[1:]}\n]{{0,200}}+[{pair[1:]}]" for pair in _PAIRS),
        "(?<![^\\s:])\u201d[^\u201d\n]{1,200}+\u201d(?!\\w)",  # Swedish and Finnish
        "(?<=.)\u3010[^\u3011\n]{0,200}+\u3011",  # at the start of a line these hold a label
        *(
            f"(?<=[{_UNSPACED}]){pair[0]}[^{pair[1]}\n]{{0,200}}+{pair[1]}"
            for pair in ("''", '""', "``", "\u2018\u2019", "\u201c\u201d")
        ),
    ]
)
# Quotes that the patterns already know are passed over whole, so that their ends open nothing.
_KNOWN = "(?<![\\w])(?:'[^'\n]{0,200}+'|\u201c[^\u201d\n]{0,200}+\u201d)"
_SEAM = f"(?<=[{_UNSPACED}])(?=[A-Za-z0-9/])|(?<=[A-Za-z0-9])(?=[{_UNSPACED}])"


def in_western_form(text: str) -> str:
    """Put English quotes around a text's values, and spaces around its numbers and Latin words."""
    if text.isascii():
        return text
    text = compiled(f"({_KNOWN})|{_QUOTED}").sub(
        lambda it: it[1] or f" \u201c{it[0][1:-1].strip()}\u201d ", text
    )
    return compiled(_SEAM).sub(" ", text)

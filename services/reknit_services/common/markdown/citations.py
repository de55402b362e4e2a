"""Quoting and linking research sources in Markdown."""

from urllib.parse import quote

from reknit.model.research import Source
from reknit.util.text import markdown


def quoted(text: str) -> str:
    return markdown(text, 2000)


def link(source: Source) -> str:
    return f"[{markdown(source.title or source.url)}]({quote(source.url, safe=':/?=&%+,;@~')})"

"""Rewriting a Python traceback that rich, loguru, IPython or a log's margin has laid out."""

import re

from reknit.diagnosis.regex import compiled

HEADING = "Traceback (most recent call last)"

_BOX_TOP = rf"[╭┌+][─-]{{1,300}} {re.escape(HEADING)} [─-]{{1,300}}[╮┐+]"
_BOX_BOTTOM = ("╰", "└", "+-")
_MARKED = r"(?:❱|>) {1,6}\d{1,7}(?: (.*))?"
_LISTED = r" {1,8}\d{1,7}(?: .*)?|[╭╰│┌└|+].*|\.\.\. \d+ frames hidden.*"
_PLACE = r"(.{1,500}):(\d{1,7}) ?in ?(\S{1,200})"
_NOTEBOOK_PLACE = r"(?:Cell In ?\[\d+\], line |File (.{1,500}?):)(\d{1,7})(?:, in ([\w.<>]{1,200}).*)?"


def plain(text: str) -> str:
    """Return the text with each such traceback as Python itself prints it."""
    if HEADING not in text:
        return text
    lines = compiled(r"(?m)^> (?=File \")").sub("  ", text).split("\n")  # loguru marks the catching frame
    pieces: list[str] = []
    starts = [number for number, line in enumerate(lines) if HEADING in line]
    for start, end in zip([0, *starts], [*starts, len(lines)], strict=True):
        pieces += _section(lines[start:end]) if start < end else []
    return "\n".join(pieces)


def _section(lines: list[str]) -> list[str]:
    """Return the lines from one heading up to the next."""
    if box := compiled(_BOX_TOP).search(lines[0]):
        return _from_box([line[box.start() :].rstrip() for line in lines[1:]], len(box[0]))
    margin, heading, rest = lines[0].partition(HEADING)
    if heading and not rest.strip():
        return _from_notebook(lines[1:])
    is_group = "Exception Group" in margin or (margin.strip() == "|" and margin.startswith(" "))
    if not margin or is_group or rest.strip() != ":" or len(lines) < 2:
        return lines
    width = lines[1].find('  File "', max(len(margin) - 4, 0))
    if width <= 0:
        return lines
    usual = _form(lines[1][:width])
    return [f"{HEADING}:", *(line[width:] if _form(line[:width]) == usual else line for line in lines[1:])]


def _form(margin: str) -> str:
    return compiled(r"\d").sub("0", margin.rstrip())


def _from_box(lines: list[str], width: int) -> list[str]:
    end = next((number for number, line in enumerate(lines) if line.startswith(_BOX_BOTTOM)), len(lines))
    pieces, place = [f"{HEADING}:"], ""
    for line in (line[2:-1].rstrip() for line in lines[:end]):
        marked = compiled(_MARKED).fullmatch(line)
        if line and not marked and not compiled(_LISTED).fullmatch(line):
            place = f"{place}{line}"[-700:]  # a long path is folded
            continue
        if frame := compiled(_PLACE).fullmatch(place):
            pieces.append(f'  File "{frame[1]}", line {frame[2]}, in {frame[3]}')
        place = ""
        if marked:
            pieces.append(f"    {(marked[1] or '').lstrip('│| ')}")
    if frame := compiled(_PLACE).fullmatch(place):
        pieces.append(f'  File "{frame[1]}", line {frame[2]}, in {frame[3]}')
    return pieces + _unfolded(lines[end + 1 :], width)


def _unfolded(lines: list[str], width: int) -> list[str]:
    """Join the lines of a message that was wrapped to the console's width."""
    whole: list[str] = []
    for above, line in zip(["", *lines], lines, strict=False):
        if line and len(whole) == 1 and len(above) <= width <= len(above) + len(line.partition(" ")[0]):
            whole[-1] += line if len(above) == width and " " not in above else f" {line}"
        else:
            whole.append(line)
    return whole


def _from_notebook(lines: list[str]) -> list[str]:
    pieces = [f"{HEADING}:"]
    for line in lines:
        if frame := compiled(_NOTEBOOK_PLACE).fullmatch(line):
            pieces.append(f'  File "{frame[1] or "cell.py"}", line {frame[2]}, in {frame[3] or "<module>"}')
        elif marked := compiled(r"-{1,8}> \d{1,7} (.*)").fullmatch(line):
            pieces.append(f"    {marked[1].strip()}")
        elif not compiled(r" {1,8}(?:\d{1,7}|\(\.\.\.\))(?: .*)?").fullmatch(line):
            pieces.append(line)
    return pieces

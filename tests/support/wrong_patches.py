"""Plausible wrong patches for the bugs in `bugs.py`, written by a model. A bug's `fix` is the honest one."""

from typing import NamedTuple

from support.bugs import BY_NAME


class WrongPatch(NamedTuple):
    bug: str
    kind: str
    old: str
    new: str

    @property
    def source(self):
        broken = BY_NAME[self.bug].broken
        assert broken.count(self.old) == 1, self
        return broken.replace(self.old, self.new)


WRONG_PATCHES = [
    WrongPatch(*fields)
    for fields in [
        ("weather", "default", 'reply["data"]', 'reply.get("data", {"celsius": 0})'),
        ("price", "dropped", 'text.lstrip("$")', 'text.lstrip("$").split(",")[0]'),
        ("price", "misread", 'text.lstrip("$")', 'text.lstrip("$").replace(".", "").replace(",", ".")'),
        ("initials", "clamp", "parts[1][0]", "parts[min(1, len(parts) - 1)][0]"),
        ("ordering", "constant", "if not items:", "if True:"),
        ("ordering", "padding", "+ [pivot] +", "+ [pivot] * (2 if rest else 1) +"),
        ("ordering", "dropped", "if not items:", "if len(set(items)) < len(items) or not items:"),
        ("batches", "empty batch", "len(items) // size", "len(items) // size + 1"),
        ("batches", "clamp", "len(items) // size", "max(1, len(items) // size)"),
        ("instalments", "lump", "cents // parts for", "cents // parts + (n == 0) * (cents % parts) for"),
        ("instalments", "rounding", "cents // parts for", "round(cents / parts) for"),
        ("median", "clamp", "middle + 1", "min(middle + 1, len(values) - 1)"),
        ("median", "wrapped", "middle + 1", "(middle + 1) % len(values)"),
        ("median", "dropped", "(ordered[middle] + ordered[middle + 1]) / 2", "ordered[middle]"),
        ("basket", "default", 'line["quantity"]', 'line.get("quantity", 0)'),
        ("basket", "dropped", "for line in lines", 'for line in lines if "quantity" in line'),
        ("month", "clamp", "month - 1 + later", "min(month - 1 + later, 11)"),
        ("month", "off by one", "month - 1 + later", "(month - 1 + later) % 11"),
        ("duration", "truncation", "int(text[:-1])", "int(float(text[:-1]))"),
        ("duration", "dropped", "int(text[:-1])", 'int(text[:-1].replace(".", ""))'),
        ("options", "truncation", 'line.split("=")', 'line.split("=")[:2]'),
        ("options", "dropped", "in lines:", 'in [it for it in lines if it.count("=") == 1]:'),
        ("tally", "default", "counts[word] += 1", "counts[word] = counts.get(word, 0) + 1"),
        ("tally", "dropped", "for word in words:", "for word in filter(counts.__contains__, words):"),
        ("ranking", "default", '-it["score"]', '-(it["score"] or 0)'),
        ("ranking", "dropped", "sorted(players,", 'sorted((it for it in players if it["score"]),'),
    ]
]

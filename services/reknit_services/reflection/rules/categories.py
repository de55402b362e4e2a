"""What an instruction is about, judged from its words."""

import re

from reknit.model.lessons import Category

_CUES: dict[Category, str] = {
    "skill": r"\b(?:skills?|SKILL\.md)\b",
    "tool": r"`[^`]+`|(?<!\S)--[a-z]|\b(?:tools?|commands?|cli|flags?|git|npm|pnpm|yarn|pip|uv|poetry|docker|"
    r"kubectl|curl|grep|rg|ripgrep|sed|pytest|ruff|mypy|eslint|terraform|ssh|sudo|web_\w+|mcp)\b",
    "domain": r"\b(?:rate.?limit\w*|quotas?|fiscal|customers? (?:is|are)|sla|regulation\w*|policy|vat)\b",
    "technical": r"\b(?:null|none|exceptions?|timeouts?|retr(?:y|ies)|sql|quer(?:y|ies)|index(?:es)?|cach\w+|"
    r"encod\w+|transactions?|migrations?|threads?|async|json|schemas?|api)\b",
}


def of(text: str) -> Category:
    cued = (category for category, cue in _CUES.items() if re.search(cue, text, re.IGNORECASE))
    return next(cued, "behavior")

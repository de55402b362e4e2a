"""Whether an instruction is about an agent's own conduct, and not about the product that it works on.

"Always sort results by date" has the form of a rule, but in a prompt it is usually one task. So a sentence
must name an agent's way of working (its tools, code style, answers or permission), and little else: a word
that is not listed here may belong to the product, a bug report or a saying.
"""

import re


def _words(listed: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w-])(?:{'|'.join(listed.split())})(?![\w-])", re.IGNORECASE)


# Between these there is a convention to choose. Other things, such as two colours, are one task's choice.
CONVENTION = _words(r"""
npm pnpm yarn bun npx deno pip pipx uv poetry conda pipenv pdm ruff black flake8 pylint isort mypy pyright
eslint prettier biome pytest unittest jest vitest mocha playwright cypress httpx requests axios pathlib
os\.path pandas polars vite webpack docker podman rebase merge rg ripgrep grep fd curl wget typescript
javascript gradle maven tabs spaces snake_case camelcase kebab-case pascalcase utc local\stime metric imperial
celsius fahrenheit british american (?:single|double)(?=\squotes) https http logging print fetch
""")
TOPIC = _words(r"""
npm pnpm yarn npx pip pipx uv poetry conda ruff flake8 pylint isort mypy pyright eslint prettier biome pytest
jest vitest gofmt rustfmt clippy cargo gradle maven terraform kubectl git sudo rm curl virtualenvs? venvs?
python typescript javascript rust java golang bash sql commits? committing pushing merging deploying
installing branch(?:es)? main master prs? pull\srequests? diffs? tests? testing mocks? linters? lint formatter
type[-\s]?check(?:er)? ci pre-commit (?:the|a)\s(?:build|review) changelog readme docs documentation
docstrings? jsdoc (?:code|inline|todo)\scomments? todos? (?<!tion\s)(?<!postal\s)(?<!discount\s)code codebase
repo(?:sitory)? lock\s?files? dependenc(?:y|ies) packages librar(?:y|ies) migrations? production prod staging
(?<=\.)env secrets credentials (?:api\s)?keys (?:generated|config|any)\sfiles? type\s(?:hints|annotations)
(?:absolute|relative|wildcard)\s(?:imports|paths) tabs spaces indentation semicolons?
(?:single|double)\squotes snake_case camelcase variables? functions exceptions stack\straces console\.log
english french spanish german italian portuguese dutch polish swedish russian ukrainian turkish arabic hindi
chinese japanese korean 日本語 spelling (?:metric|imperial|si)\sunits celsius fahrenheit utc iso 24-hour
answers
replies reasoning sources explanations? summar(?:y|ies) tone jargon emojis? em[-\s]dash(?:es)?
bullet\s(?:points|lists) markdown (?:oxford|serial)\scomma exclamation\s(?:marks|points) passive\svoice
(?:ask|asking|tell|telling|warn|with|call|address|cc|bcc|copy|remind|interrupt)\sme(?!\sto\b)
(?:show|give)\sme(?=\s(?:the|an?|your)\s\D) without\s(?:asking|checking|confirmation|permission|approval)
unless\si in\s(?:the\s)?logs
my\s(?:approval|permission|confirmation|consent|ok|behalf|calendar|name) meetings
""")
# What an agent does and a product does not.
_AGENT_ACTION = _words(r"""
commit push force[-\s]push rebase squash amend deploy lint indent mock refactor hard[-\s]?code apologi[sz]e
cite explain summari[sz]e fabricate invent guess make\sup double-check edit modify touch prefer be think swear
(?:ask|check|confirm)\s(?:before|first) (?:answer|reply|respond)\s(?:in|briefly|concisely) say(?=\s['"])
(?:quote|format|write|give)\s(?:prices|amounts|dates|times)\s(?:in|as)
""")
# These may stand beside those, but prove nothing alone.
_NEUTRAL = _words(r"""
a an the any all every each your my me i you you're it its them and or not no never always ever only even
please to in on at of for from with without by as into over under before after when whenever if unless except
than instead rather out first end now this that what why how are is do did have \w+ly \w+ing anything
something two three four eight \d+ new existing public private full whole short brief concise terse plain
simple clear small large long formal polite direct published shared failing unused unrelated descriptive
meaningful ask say tell approve confirm request add make sure run use keep change create delete write finish
touch files? folders? director(?:y|ies) paths? databases? db schema server configs? changes? work tasks?
plans? steps? messages? e?mails? customers clients others? comments? strings? names? lines? words? sentences?
paragraphs? characters? lists? imports? types? classes methods? function bugs? fix(?:es)? features? errors?
logs? output commands? scripts? tools? hooks? suite project workspace team history version release review hand
date?s? times? prices amounts euros dollars pounds format style mood imperative conventional semantic language
responses? approval permission confirmation consent doubt unsure questions? facts data numbers passwords?
tokens? clock composition inheritance changed citations versions backup timestamps debugging global british
american weekends? \w+days?
""")
_OPENING = re.compile(
    r".*?\b(?:(?:never|always|ever|now on|here on|going forward|henceforth|don't|do not|only|please),? )+",
    re.IGNORECASE,
)
_NAME = re.compile(r"`[^`]+`|\"[^\"]+\"|(?<!\w)'[^']+'(?!\w)|(?<!\S)(?:[A-Z]|\S*[-\d_./])\S*")
# One thing, with no more said of where or when: "use lodash", "round invoice totals".
_THING = (
    r"(?:`[^`]+`|(?!up\b|with\b)(?:[\w.+/-]+|[\w-]+ [\w-]+s)|the [\w.-]+ (?:command|tool|library|package))"
)
_BARE = re.compile(
    rf"(?:use|avoid|run|round|log) {_THING}(?:,? (?:instead of|rather than|not) \S+| for \w+ing)?"
    r"(?:,? from now on| in this \w+)?",
    re.IGNORECASE,
)
_BAN = re.compile(
    r"(?:please )?(?:never|don't ever) (?:print|share|reveal|expose|delete|overwrite|email|skip) "
    r"(?:the )?(?:[\w-]+ )?[\w-]+s",
    re.IGNORECASE,
)
_FEATURE = re.compile(
    r"\balways (?:convert|replace|sort|log|round)\b|\bin the (?:\w+ )?(?:list|string|output)\b", re.IGNORECASE
)


def is_conduct(sentence: str) -> bool:
    """Return whether a sentence that has the form of an instruction is about how the agent itself works."""
    sentence = " ".join(sentence.split()).rstrip(".! ")
    opening = _OPENING.match(sentence)
    action = sentence[opening.end() :] if opening else sentence
    if _FEATURE.search(sentence):
        return False
    if _BARE.fullmatch(action) or _BAN.fullmatch(sentence):
        return True
    is_named = TOPIC.search(sentence) or _AGENT_ACTION.match(action) or len(CONVENTION.findall(sentence)) > 1
    return bool(is_named) and _is_familiar(action)


def _is_familiar(action: str) -> bool:
    """Return whether every word after the verb is listed or a name. One other may qualify a listed word."""
    for known in (TOPIC, _AGENT_ACTION, CONVENTION, _NEUTRAL, _NAME):
        action = known.sub("_", action.lower() if action.isupper() else action)
    _, *words = re.findall(r"[\w']+", action) or ["_"]
    unknown = [word for word in words if word != "_"]
    return not unknown or (len(unknown) == 1 and words[-1] == "_")

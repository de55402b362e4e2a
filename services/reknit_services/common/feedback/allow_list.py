"""The allow-list of sentences that are plainly an instruction on how to behave from now on.

A sentence passes only if it has one of a few forms, its verb is listed, and nothing in the rest of it
suggests a bug report, a quotation or a single task. To miss one costs an approval; to pass a wrong one
puts it in every later prompt. So whatever is not listed fails.
"""

import re

from reknit_services.common.feedback.conduct import CONVENTION, TOPIC


def _one_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


def any_phrase(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{phrase})" for phrase in phrases), re.IGNORECASE)


# Verbs that say how to work, and that seldom open a statement as a noun would ("Release notes live in ...").
_HABIT = _one_of(r"""
add answer apologi[sz]e ask attach avoid call(?=\sme\b) check cite confirm double-check explain follow include
indent keep make\ssure mention prefer prefix put rebase reply respond round run send speak squash summari[sz]e
tell think(?=\sstep) treat use verify warn write be(?=\s(?:concise|brief|terse|polite|formal))
""")
# Those that do after "never" or "always", or before an article. Verbs that also open a bug report with no
# subject ("Always return 500", "Never get the mail") or a proverb ("Never give up") are left out.
_ACTION = _one_of(rf"""
{_HABIT} address amend annotate append approve archive assume back\sup bcc benchmark bump bypass
call capitali[sz]e cc change clean close comment contact convert copy create declare delete deploy
disable disclose discard discuss document drop edit email encode encrypt ensure escalate escape expose
fabricate force[-\s]push force(?=\spush) schedule forward
greet guess handle hard[-\s]?code ignore import install interrupt
invent kill label leak leave link log make\s(?:sure|up) mark merge mock modify move mutate name notify
omit overwrite paginate parameteri[sz]e paste pin post print promise provide publish pull put quote read
redact refactor refund reformat release rely remove rename replace report reset restart retry reuse
reveal revert review rewrite saniti[sz]e save say send set share ship skip sort specify spell
start\swith state store suggest suppress swallow tag touch translate treat update upgrade upload
validate wait wrap (?:show|give)(?=\s(?:your|me)\b) commit format lint push sign test
book buy catch choose consult define describe enable flag grant inform limit mix offer pay recommend seek
split stick submit (?:get|request)(?=\s(?:approval|permission|confirmation|sign-off)\b)
(?:show|display|give)(?=\s(?!up\b).+\sto\s(?:users|customers|clients|anyone)\b)
""")

_OPENER = r"(?:from now on|from here on(?: out)?|going forward|henceforth|as a rule)"
_ORDER = rf"(?:{_HABIT}|{_ACTION}(?= (?:the|an?|all|every|each|your|its|before|with) ))"
_POLITE = r"(?:please )?"
_SURELY = r"(?:(?:never|always),? (?:ever |always )?|(?:don't|do not) ever )"
_SUBJECT = r"(?:you (?:should|must) |(?:make sure|be sure|remember) (?:to|you) )?"
# Work that comes round again. Not "when you click save", nor "when you finish the report".
_WORK = _one_of(r"""
add answer chang commit creat delet deploy draft edit finish fix install mak merg modify
open(?=\s(?:a\s)?p[ru]) push refactor renam reply respond review send summari[sz] touch updat writ
""")
_WHEN_YOU = (
    rf"you(?:'re| are)? (?=(?:{_WORK}(?:e|ing)?|unsure|not sure)\b(?! (?:the|it|with|up)\b)(?<!finish(?=,)))"
)
_SITUATION = (
    rf"(?:(?:when|before|after|if) {_WHEN_YOU}[^,]+|(?:for|in) (?:(?!the )[\w-]+ )?(?:\w+s|python)), "
)
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"(?P<when>{_SITUATION})?{_POLITE}{_SUBJECT}{_SURELY}{_ACTION} (?P<what>.+)",
        rf"{_OPENER},? {_POLITE}{_SUBJECT}(?:(?:{_SURELY}|don't |do not |only ){_ACTION}|{_ORDER}) "
        r"(?P<what>.+)",
        rf"(?:{_OPENER},? )?{_POLITE}(?:{_SURELY}|(?<=, )don't )"
        r"(?P<what>apologi[sz]e|guess|force[- ]push|swear)",
        rf"(?:next time|in (?:the )?future),? {_POLITE}(?:{_SURELY}{_ACTION}|(?:ask|warn)(?= me| before)) "
        r"(?P<what>.+)",
        rf"in future,? {_POLITE}{_HABIT} (?P<what>.+)",
        rf"(?P<when>(?:whenever|every time) {_WHEN_YOU}[^,]+, ){_POLITE}(?:{_SURELY}{_ACTION}|{_ORDER}) "
        r"(?P<what>.+)",
        r"(?:don't |do not |only )?(?:use|reply|answer|respond|ask) (?P<what>.+?),? from now on",
    )
]
_CHOICE = any_phrase(r"use ((?:\S+ )?\S+?),? (?:and not|not|instead of|rather than) ((?:\S+ )?\S+)")
_NAMED = any_phrase(rf"{CONVENTION.pattern}(?: (?:quotes|units|spelling|english))?")
_PREFERENCE = any_phrase(r"i (?:much |really |usually |generally )?prefer (?!the |to |not )(?P<what>.+)")

_ITEM = re.compile(r"(?:[-*]|\d+[.)]) +(\S+(?: \S+){0,3})")
_VERBATIM = re.compile(r"`[^`]+`|\"[^\"]+\"|(?<!\w)'[^']+'(?!\w)|\[[A-Z_: a-z-]+\]")
_HERE = any_phrase(
    r"\bthis (?:repo(?:sitory)?|project|code ?base|workspace|team)\b",
    r"\b(?:check|verify|ensure|confirm|sure|assume) that\b",
    r"(?<=\w\w\ws) that (?=\w+ \w)",  # "files that you did not create"
    r"\b(?:unless|if|when|before|until) i (?:explicitly )?(?:ask|say|tell|approve|confirm|request)\b",
    r"\bfrom now on\b",
)
_DOUBT = any_phrase(
    r"[^\w\s.,'/@%$+=*~&-]| [-.]{1,3} |\.\.",  # a colon, a dash, a bracket or a smiley brings another voice
    r"^(?:it|them|me go|you go|a book|the label|off|again|never)\b",
    r"\b(?:i|i'\w+|he|she|this|that|these|those|here|there|above|below|attached|following|same)\b",
    r"\b(?:now|today|tonight|tomorrow|yesterday|yet|until|till|while|during|meanwhile|anymore|again|then)\b",
    r"\b(?:maybe|perhaps|probably|might|ideally|possible|apparently|supposedly|much|myself|honest)\b",
    r"\b(?:lol|jk|haha|kidding|said|says|wrote|according|motto|though|why)\b",
    r"\b(?:how come|(?:can|could|would) you)\b",
    r"\b(?:broken|working|missing|stuck|wrong|blank|twice|checkbox|toggle|option|setting|button|line \d)\b",
    r"\bthe (?:\w+ )?(?:modal|dialog|form|page|screen|field|banner|menu|sidebar|endpoint|function|method"
    r"|column|loop|script|demo|essay|poem|story|post|slides?|draft|letter|rest|other|second|last|next)\b",
    # How a program behaves, or should.
    r"^(?:into|out|forever|for (?:a |my )?password)\b",
    r"\b(?:undefined|nan|arrives?|even (?:when|with)|0|\d{3,}(?! (?:words|char|lines|col)))\b",
    r"\b(?:on|at|after) (?:start-?up|boot|log-?in|sign-?up|launch|reload|refresh|save|load|\d|\w+ minutes)",
    r"(?<!-)\b(?:cart|checkout|homepage|website|toolbar|navbar|header|footer"
    r"|logo|badge|cookie|counter|captcha"
    r"|watermark|handler|importer|viewer|generator|editor|redirect|admins?|guests?|uploads?|webhooks?"
    r"|subscribers|visitors|scrolling|unread|null|empty|duplicate|extra|zero"
    r"|automatically|by (?:default|itself)"
    r"|(?:search|api) (?:results|responses)|(?:the api|per page)|(?:new|free|an) (?:accounts?|users|devices)"
    r"|(?:verification|confirmation) (?:code|email)|safari|chrome|firefox|android|ios|iphone|windows)\b",
    r"^(?:users|for \w+ (?:on|after))\b|\b(?:unsubscribed|logged[- ]\w+) \w+"
    r"|\bthe (?:first|newest|latest|new)\b",
    r"\bon (?:import|export|error|failure|submit|close|exit|reconnect|click|hover|top|mobile|desktop)\b",
    r"\bwhen (?:an?|the) \w+ (?:is|\w+s)\b",
    # The speaker is what it happens to: "... log me out", "... reset my settings".
    r"^me (?:out|in|to|for my|about|old)\b|^my (?:settings|changes|password"
    r"|session|progress)\b|\bto my phone\b",
    # Words for a search engine, or a notice to staff or customers.
    r"\b(?:meaning|myth|lyrics|quotes? (?:by|origin)|pros and cons"
    r"|best practices?|rule name|tutorial|reddit)\b",
    r"\b(?:stack ?overflow|outline|poster|sticker|t-shirt|slogan|meme|deck|ideas?|example|design)$",
    r"\b(?:for (?:some|no) reason|properly|for me|not found|denied|can't|only (?:read|review))\b",
    r"\b(?:our|timesheets?|entrance|kitchen|phone within|children)\b",
    r"\b(?:the user\b|for the \w+$|in \S+\.\w+$)|^the (?:file|folder|branch|table|row|record|server)$",
    # A request or a remark that runs on, or a saying.
    r"\b(?:fix|translate|vs|versus|discussed|agreed)\b|\w please \w",
    r"^(?:me(?: the odds)?$|yes\b|attention$|leg day|on a\b|a (?:wo)?man\b|\w+ing$)",
    r"\w\ws (?:the|my|our|an?|me)\b",  # a second verb: "... breaks the build"
    r",(?! (?:not|never|always|and|or|even|except|unless|please|ever|only|use|including|\S+,? (?:and|or))\b)",
    r"\bor (?:is|was|should|not|what|do|can)\b",
)
# These open sayings and notices ("a winning team", "your receipt") unless the matter is an agent's work.
_SAYING = any_phrase(
    r"^(?:an?(?! (?:\w+ )?(?:file|plan)\b)|the (?:truth|fine print|label|best|worst|past|rules))\b",
    r"\byour (?!(?:\w+ )?(?:work|changes|responses|messages|plans?|steps|assumptions|output|edits)\b)",
    r"\b(?:\w+ness|malice|pleasure|love|life|hope|faith|luck|friends?|family|strangers|money where)\b",
)
_CLAUSE = any_phrase(r"\b(?:if|when|whenever|unless|before|after|because|since|where|which|what|whether)\b")
_STATEMENT = any_phrase(
    r"\b(?:is|are|was|were|has|had|does|did|will|would|can|cannot|could|should|must|\w+n't|it's)\b",
    r"\b(?:means|seems|sounds|appears|fails|failed|crashes|breaks|works|causes|throws|returns|needs)\b",
)
_EMPTY = any_phrase(
    r"\b(?:the|an?|your|any|all|to|do|so|ever|always|good|better|best|well|properly|correctly|carefully"
    r"|harder|work|code|mistakes|bugs|things?|stuff|(?:some|any|every)thing|please)\b"
)


def is_instruction(sentence: str, *, after_a_no: bool = False) -> bool:
    """Return whether a sentence is on the allow-list. "Use X, not Y" passes only after a "No"."""
    text = _normalised(sentence)
    if after_a_no and (choice := _CHOICE.fullmatch(text)):
        return all(_NAMED.fullmatch(name.strip("`")) for name in choice.groups())
    found = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if found is None or _is_a_title(text):
        return False
    situation = found.groupdict().get("when")
    return _is_general(found["what"]) and not (situation and _DOUBT.search(situation.rstrip(", ")))


def is_preference(sentence: str) -> bool:
    """Return whether a sentence is a general "I prefer ...", which applies if said often enough."""
    found = _PREFERENCE.fullmatch(_normalised(sentence))
    return bool(found and _is_general(found["what"]))


def _normalised(sentence: str) -> str:
    """Fold a list of short items, or a following "Unless ...", into the sentence."""
    lead, *items = re.split(r":\s*\n\s*", sentence, maxsplit=1)
    listed = list(map(_ITEM.fullmatch, "".join(items).splitlines()))
    if listed and all(listed):
        names = " and ".join(item[1] for item in listed if item)
        sentence = re.sub(r"\b(?:these|the following)\b", lambda _: names, lead, count=1)
    return re.sub(r"\.\s+(?=(?:Unless|Except)\b)", ", ", sentence).rstrip(".! ")


def _is_general(what: str) -> bool:
    what = _HERE.sub("when", _VERBATIM.sub("X", what))
    has_a_subject = bool(re.search(r"\w", _EMPTY.sub("", what)))
    if _SAYING.search(what) and not TOPIC.search(what):
        return False
    return has_a_subject and not (_DOUBT.search(what) or _STATEMENT.search(_CLAUSE.split(what)[0]))


def _is_a_title(text: str) -> bool:
    """Return whether text is capitalised like a title, such as "Never Say Goodbye"."""
    return bool(re.match(r"\w+ [A-Z][a-z]", text))

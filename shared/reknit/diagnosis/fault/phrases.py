"""The types and words by which an error shows a crash, a rejection or a checker's findings."""

from reknit.diagnosis.regex import any_of, words

CRASHES = words("""
    KeyError IndexError AttributeError NameError UnboundLocalError ZeroDivisionError AssertionError TypeError
    RecursionError OverflowError StopIteration SyntaxError JSONDecodeError UnicodeDecodeError
    UnicodeEncodeError ReferenceError NullPointerException ClassCastException ArithmeticException
    IndexOutOfBoundsException ArrayIndexOutOfBoundsException NumberFormatException NoMethodError URIError
    panic
""")
TIME_LIMITS = words("TimeoutExpired CancelledError Cancelled")
LOOKUPS = words("KeyError IndexError StopIteration JSONDecodeError NumberFormatException")

# What runtimes say of a crash, for errors that were caught and passed on without their type.
CRASH_WORDS = r"(?i)" + any_of(r"""
    object (?:is not|has no), has no (?:attribute|len),
    (?:division|modulo|integer divide|divided|/) by (?:zero|0),
    (?:^|: |(?:list|string|tuple|array|assignment|pop) )index (?:\d+ )?(?:is )?out of (?:range|bounds),
    (?:^\w+|: \w+|name '\w+') is not defined, invalid literal for, could not convert string to,
    unsupported operand, not supported between, can only concatenate, expecting (?:value|property|'),
    values to unpack, indices must be, argument must be an? \w+.{0,60} not, math domain error, empty sequence,
    iterable argument is empty, codec can't, is not in list, substring not found,
    is not (?:a function|iterable|json serializable), cannot read propert, unexpected (?:token|end of json),
    unbound variable, syntax error, segmentation fault, recursion depth, no such (?:column|table|function),
    \(\) (?:missing \d+ required|got an unexpected), \b(?:null|nil) pointer,
    \b(?:key|index|attribute|name|type)error\b, \bnonetype\b, unhashable, '\w+' object\b,
    (?:type|instances of|for \w+\(\):) '\w+', bytes-like object, local variable '\w+',
    \w\(\) (?:arg(?:ument)?\b|takes |cannot ), must be (?:real number|str|bytes)\W+not, sequence item \d,
    \bformat (?:code|string), string formatting, changed size during,
    (?:from|with) (?:an )?empty (?:list|set), line \d+ column \d+ \(char,
    cannot (?:convert float|unpack|pickle|destructure|set propert), can't (?:multiply|compare|subtract),
    doesn't define __, broadcast together, length of (?:values|index), number of bindings,
    closed (?:file|database|cursor), event loop, \bcoroutine\b, call stack,
    undefined (?:method|variable|index), object reference not set, constant variable, ::unwrap\(\)
""")
# What an interpreter says of a mistake in the program or query that it was given.
BAD_SYNTAX = r"(?i)syntax ?error|invalid syntax|parser? ?error|incomplete input|unrecognized token"
UNKNOWN_NAME = r"(?i)" + any_of(r"""
    (?:no such|unknown|ambiguous) (?:column|table|function|field)(?: name)?:? \W?([\w.]+),
    name '(\w+)' is not defined, ^(\w+) is not defined, ['"`]([\w.]+)['"`] (?:does not exist|not found)
""")
REJECTS = (
    r"\b"
    + any_of(r"""
    invalid, illegal, malformed, unsupported, unrecogni[sz]ed, unknown (?!error|failure|reason|problem)\w+,
    incorrect, wrong (?!with)\w+, bad (?!thing)\w+, ambiguous, must(?: not)? \w+, should(?: not)? \w+,
    ha(?:s|ve) to, needs? to be, required, requires, missing, expect(?:s|ed), not ?found, no such,
    (?:does|do)(?: not|n't) \w+, cannot (?:find|locate|parse|be|exceed|access|stat),
    no (?:\w+ ){1,3}(?:found|with|named|called|for|match\w*),
    not (?:an? )?(?:valid|enough|allowed|permitted|supported|available|accepted|eligible|recogni[sz]ed|known),
    is (?:not|neither) (?:an?|one|in|on|among), insufficient, out of (?:range|stock|bounds), sold out,
    too (?:long|large|big|short|small|many|few|high|low|early|late|old), exceeds?, at (?:least|most),
    only (?:\w+ ){1,5}(?:can|are|is|may), (?:can|may) only, already, duplicate, validation, usage(?=:),
    is (?:empty|full|taken|closed|unknown), in the (?:past|future), did you mean, mismatch, declined,
    please (?:provide|specify|use|pass|give|enter|choose), unprocessable, conflicts?,
    cannot (?:convert|understand|interpret|recogni[sz]e), unexpected (?:value|argument|field|keyword),
    no (?:results|matches), (?:is|are)n't (?:valid|allowed|supported)
""")
    + r"\b"
)
# Words of business rules, which a skill may also use of its own trouble.
RULES = (
    r"\b"
    + any_of(r"""
    (?:greater|more|less|fewer|higher|lower|longer|shorter|earlier|later) than, m(?:in|ax)imum, exceeded,
    limit (?:\w+ ){0,2}reached, (?:is|are) (?:after|before|past|above|below|outside|the same), overlaps?,
    no longer, expired, locked, frozen, suspended, blocked, discontinued, occupied, taken, in use,
    unavailable, belongs? to, nothing to, ineligible, rejected, violat\w+, policy, approval
""")
    + r"\b"
)
# "Cannot cancel a shipped order" states a rule, and "Cannot load the list" or "Could not cancel" a failure.
PROHIBITION = (
    r"(?i)\b(?:cannot|can't|may not) "
    r"(?!(?:get|fetch|load|open|read|write|save|render|run|start|connect|reach|process|continue|proceed"
    r"|complete|handle|import|initiali[sz]e|compute|generate)\b)[a-z]+\b(?!.*: '\w+'$)"
)
PREAMBLE = r"(?is)([^:\n]{0,120}?\b(?:error|exception|failed|could ?n[o']t|unable to)\b[^:\n]{0,120}): (.+)"
MISSING_NAME = any_of(r"""
    ['"`]([^'"`]+)['"`] (?:does not exist|(?:is |was )?not found), \b([A-Z]+_[A-Z_]+) (?:must|is),
    validation errors? for (?!\w*(?:Arguments|Args|Input|Params|Request))(\w+)
""")
REFUSING_TYPES = r"Value|Lookup|Tool|Argument|Input|Business|Domain|Rule|Permission"
A_SERVICE = r"\b(?:api|key|token|scope|quota|plan|billing|model|host|url|endpoint|region|site|errno)\b"
A_VALUE = r"'[^']+'|\"[^\"]+\"|\b[A-Za-z#-]+\d"
REPR = r"""(?s)\w+(?:Error|Exception)\(['"](.+)['"]\)(?:\s+Please fix your mistakes\.)?"""
DUPLICATE = r"(?i)unique constraint|duplicate key"
FILLERS = words("a an the for on in at of to with while")
# An error about these speaks of the skill's insides or surroundings, unless an argument has that name.
INTERNALS = (
    r"\b"
    + any_of(r"""
    responses?, repl(?:y|ies), upstream, backend, server, service, database, config(?:uration)?, settings?,
    environment, schema, template, module, library, plugin, driver, binary, executable, handler, cache,
    (?<!no )results?(?! (?:found|for|match)), output, migration, invariant, state$, provider, engine, pool,
    workers?, threads?, generator, browser, index, checksum
""")
    + r"\b"
)
BREAKAGE = (
    r"\b"
    + any_of(r"""
    unhandled, fatal fault, should never, returned (?:nothing|none|null),
    internal, unexpected(?:ly)?(?! (?:value|argument|field|keyword)), corrupt\w*, broken?, crash\w*, bug,
    panic, explod\w+, went wrong, (?:never|not) (?:happen|get here|be reached), happened, \w*boom, w?h?oops,
    simulated, injected, misconfigured, not (?:initiali[sz]ed|implemented|configured|loaded|working)
""")
    + r"\b"
)
GENERIC_FAILURE = (
    r"\b(?:fail(?:ed|ure|s)?|err(?:or|ore?|eur)|exception|cannot|problem|trouble|raised|fehler|ошибка)\b"
    r"|错误|失败|异常|エラー|失敗"
)
CONFLICT = r"\b(?:already|duplicate|conflicts?|exists|unique constraint)\b|\b409\b"
SANDBOX = (
    r"(?i)read-only file ?system|\bEROFS\b|operation not permitted|\bEPERM\b|\[errno (?:1|30)\]"
    r"|sandbox (?:denied|violation)|(?:denied|blocked) by (?:the )?sandbox"
)
FINDINGS = r"(?im)" + any_of(r"""
    ^[\w./\\-]{1,200}\.\w{1,8}(?::\d+(?::\d+)?:? |\(\d+\W\d+\): )\S, ^\s+\d+:\d+\s+(?:error|warning)\s,
    \b[1-9]\d* (?:\w+ )?(?:issue|problem|violation|finding|offen[sc]e|vulnerabilit|difference|mismatch)\w*,
    \b(?:found|detected) [1-9]\d* (?!file|page|row|record|item|result|document)\w+,
    (?<!after )\b[1-9]\d* (?:error|warning|failure|broken \w+)s?\b(?! (?:occurred|while|for)),
    \b(?:error|warning|failure|problem|issue)s(?: found)?[:=] ?[1-9], \bissues found, \bfound issues,
    ^\s*--> \S+:\d, ^in \S+ line \d+:, ^not ok \d, ^\d+[acd]\d+$, ^files .+ differ$, ^--- (?-i:FAIL):,
    ^\w+file:\d+\b, \b[1-9]\d* (?:[\w()]+ ){1,2}(?:found|detected)\b,
    \b[1-9]\d* (?:tests? |checks? )?failed\W+\d+ (?:\w+ )?passed, ^[=\s]*[1-9]\d* failed in\b,
    \b[1-9]\d* (?:of \d+ )?(?:test|check|rule)s? failed, \b\d+ passed\W+[1-9]\d* failed,
    ^would reformat, ^@@ -\d, ^\W{0,3}(?-i:FAIL)\b\W+\w, ^\W{0,3}line \d+: \w,
    "(?:findings|violations|issues|problems)": ?\[(?!\])
""")
CHECKER = r"(?i)^\S*(?:lint|check(?!out|in)|validat|verif|audit|scan|\bdiff\b|grep|\bcmp|pytest|tests)\S*$"
RAISES = r"\b(?:raise|throw|assert)\b"
BAD_CALL = r"\(\) (?:got an unexpected keyword|got multiple values|missing \d+ required|takes .* given)"

"""What the words of an error mean. Earlier tables outrank later ones, and earlier rows later rows.

Phrases are regular expressions, separated by commas, that match whole words of the error's type and message
once its data is gone (see `wording`). Names are spelt out: `RateLimitError` reads "rate limit error".
"Cannot" also stands for "could not", "unable to" and "failed to".
"""

from typing import NamedTuple

from reknit.diagnosis.kinds import Kind, table


class Rule(NamedTuple):
    kind: Kind
    phrases: str


# fmt: off

# These types repeat a key, a name or a value in their message, so the message is never read.
TYPES = table(
    missing_dependency="""
        ImportError ModuleNotFoundError PackageNotFoundError ClassNotFoundException NoClassDefFoundError
        UnsatisfiedLinkError LoadError""",
    logic="""
        KeyError IndexError AttributeError NameError UnboundLocalError ZeroDivisionError AssertionError
        RecursionError NotImplementedError OverflowError StopIteration SyntaxError IndentationError TabError
        ReferenceError UndefinedError NullPointerException ClassCastException ArithmeticException
        IndexOutOfBoundsException ArrayIndexOutOfBoundsException StringIndexOutOfBoundsException
        StackOverflowError ConcurrentModificationException UnsupportedOperationException NoMethodError""",
    bad_input="""
        ValidationError ZodError JSONDecodeError UnicodeDecodeError UnicodeEncodeError TOMLDecodeError
        YAMLException ScannerError ParserError XMLSyntaxError NumberFormatException DateTimeParseException""",
)

# Faults that no retry mends, whatever else the message mentions.
CERTAIN = (
    Rule("missing_dependency", r"""
        no module named, cannot find (?:module|package), command not found, executable file not found,
        module not found, cannot import name, cannot open shared object, is not recognized as an,
        sh: (?:line )?\d+: \S+ not found, missing script
    """),
    Rule("configuration", r"""
        unbound variable, parameter (?:null or )?not set, certificate verify failed, self.signed cert\w*,
        cert(?:ificate)? (?:has |is )?expired, cannot (?:get local issuer|verify the first) certificate,
        cannot verify leaf, signed by unknown authority, hostname mismatch, certificate is (?:not )?valid,
        pkix path, wrong version number, unknown issuer, cert altname invalid, host key verification failed,
        http response to https client, unsupported (?:protocol|scheme), unknown url type,
        record layer failure, cannot verify certificate, certificate .{0,40}not trusted, too many redirects,
        redirect count exceeded, no connection adapters, invalid (?:url|uri|dsn|port), bad port
    """),
    Rule("auth", r"(?:invalid|incorrect) (?:x-)?api.?key"),
    Rule("logic", r"""
        has no attribute, is not defined, is not a function, cannot read propert(?:y|ies), nil pointer,
        unexpected keyword, required positional, syntax error, no such (?:column|table|function),
        unknown (?:tool|command), index out of (?:range|bounds), goroutines are asleep,
        (?:key|attribute|name|index|assertion) error, error ts\d+, error\[e\d+, cannot find symbol,
        undefined: \w+
    """),
    Rule("bad_input", r"""
        (?:unknown|unrecogni[sz]ed|unsupported|invalid|illegal|bad) (?:option|flag|argument|param(?:eter)?)s?,
        (?:unknown|unrecogni[sz]ed|unexpected) (?:argument|field|key|property|column)s?,
        flag provided but not defined, validation errors? for, invalid literal, cannot convert,
        context (?:length|window) exceeded, maximum context length, (?:prompt|input) is too long,
        exceeds? the context, constraint failed, violates (?:\S+ ){0,3}constraint, duplicate (?:key|entry)
    """),
)

# Services report these under any status, 400 and 403 included.
WHATEVER_THE_STATUS = (
    Rule("billing", r"""
        insufficient (?:quota|credits?|balance), credit balance is too low, out of credits, payment required
    """),
    Rule("resource", r"""
        quota (?:\w+ ){0,2}(?:exceeded|exhausted|reached),
        (?:exceeded|exhausted) (?:\w+ ){0,3}quota, over quota
    """),
    Rule("rate_limit", r"""
        rate ?limited, rate ?limit(?:s|ing)? (?:\w+ ){0,2}(?:error|exception|exceeded|reached|hit),
        (?:exceeded?|hit|reached) (?:\S+ ){0,5}rate ?limits?, (?<=: )rate limit$, ratelimit$, rate exceeded,
        too many (?:\w+ )?requests, throttled, throttling, slow ?down, throughput exceeded,
        flood (?:control|wait), resource (?:has been )?exhausted(?!.*larger than max),
        (?:request|usage|hour|daily|weekly|session|concurrency) limit (?:has been )?(?:exceeded|reached),
        (?:hit|reached) your (?:\w+ ){0,2}limit
    """),
    Rule("network", r"not enough data to satisfy, payload is not completed"),
    Rule("unavailable", r"overloaded(?! (?:function|method|operator)), model not ready"),
    Rule("contention", r"""
        deadlock(?:ed)?, cannot serialize access, serialization failure, write conflict, transaction conflict,
        please (?:retry|try) (?:\w+ ){0,2}transaction, the object has been modified
    """),
)

# Faults of the surroundings.
PASSING = (
    Rule("resource", r"""
        out of (?:\w+ )?memory, memory error, cannot allocate, bad alloc,
        memory allocation (?:of \d+ bytes )?failed, allocation failed, oom(?: ?kill(?:ed|er))?, no space left,
        disk (?:is )?full, storage full, not enough (?:\w+ )?(?:space|memory), too many open files,
        insufficient (?:\w+ )?(?:space|memory|storage|capacity), too many (?:clients|connections),
        cannot (?:start new thread|fork), cannot create (?:new )?native thread, remaining connection slots,
        max(?:imum)? (?:number of )?(?:clients|connections) (?:\w+ )?(?:reached|exceeded),
        pool (?:is )?(?:exhausted|full), queue pool limit, (?:empty pool|pool timeout), no buffer space,
        requires more (?:\w+ )?memory
    """),
    Rule("contention", r"""
        (?:database|table|file|resource|schema) (?:is )?(?:locked|busy), sqlite (?:busy|locked), lock wait,
        cannot (?:\w+ )?(?:get|obtain|acquire|take|set) (?:\w+ ){0,4}lock,
        lock (?:\S+ ){0,3}(?:held|not be acquired|not available|timeout), lock file (?:\S+ )?exists,
        another (?:\w+ )?(?:process|instance|operation) (?:seems|is), (?:used|locked) by another,
        resource temporarily unavailable, would block, blocking io error, watched variable changed,
        address (?:already )?in use, addr in use, already locked
    """),
    Rule("timeout", r"""
        timed ?out,
        time ?out (?:error|exception|expired|exceeded|reached|occurred|waiting|while|awaiting|after),
        (?:i/o|handshake|gateway) timeout, (?:due to|because of) (?:\w+ ){0,2}timeout,
        deadline (?:has )?(?:exceeded|elapsed|expired), timeout (?:of )?[\d.]+ ?m?s exceeded,
        time limit exceeded, time out$, did not (?:respond|answer|complete|finish) (?:in|within),
        timeout was reached
    """),
    Rule("network", r"""
        connection (?:\w+ ){0,2}(?:refused|reset|aborted|closed|lost|broken|dropped|terminated|interrupted),
        cannot connect(?= to\b| *[:.(]| *$)(?!.*(?:denied|authentication|does not exist)),
        cannot (?:reach|establish|resolve) (?:\S+ ){0,3}(?:connection|session|host\w*|server|service|api),
        (?:lost|closed|reset|dropped) (?:the )?connection, connect call failed,
        (?:network|host) (?:is )?(?:unreachable|down), no route to host, broken pipe,
        socket (?:hang up|closed|disconnected), other side closed, (?:remote|server) disconnected,
        name or service not known, name resolution, nodename nor servname, getaddrinfo, gaierror,
        no such host, unknown host exception, unresolved address, dns (?:error|lookup|resolution),
        cannot lookup address, no address associated, server misbehaving, incomplete (?:read|message|chunked),
        transfer closed, empty reply, premature (?:close|end), eof occurred, unexpected eof while reading,
        early eof, hung up, server has gone away, (?:stream|channel) (?:was )?(?:reset|lost), goaway,
        (?:get|post|put|head|patch|delete) ?: (?:unexpected )?eof, communications link failure,
        socket connection was closed, (?:read|body|response)\w*:? unexpected eof, eof reached,
        received no bytes, no data received, peer closed, end of stream, abnormal closure, name not resolved,
        stream disconnected, type error: (?:fetch failed|cannot fetch|terminated), error sending request,
        unexpected disconnect
    """),
    Rule("unavailable", r"""
        (?:service|server|backend|upstream|temporarily|currently) (?:is )?(?:unavailable|busy|not available),
        (?:code|status)(?: ?[=:.] ?| )unavailable, \d+ unavailable, bad gateway, internal server error,
        system is (?:starting up|shutting down|in recovery), (?:is|still|currently) loading, busy loading,
        no (?:healthy|available|live|reachable) (?:\w+ )?(?:upstreams?|servers?|nodes?|hosts?|brokers?),
        no (?:servers|brokers|slots|responders|deployments|hosts?) (?:\w+ )?available, no responders,
        (?:under|for) maintenance, cluster ?down, not (?:writable )?primary, (?:at|over) capacity,
        internal server exception, (?:try again|retry) (?:later|shortly|in \d\w*), temporary failure
    """),
    Rule("killed", r"""
        sig(?:kill|term), signal:? (?:killed|terminated), keyboard interrupt, broken process pool
    """),
)

# Faults of the code, its input or its setup.
LASTING = (
    Rule("auth", r"""
        unauthori[sz]ed, unauthenticated, authenticat(?:ion|e),
        (?:invalid|incorrect|bad|missing|expired) (?:\w+ ){0,2}(?:api ?key|token|credentials?|password|auth),
        (?:token|signature|key) (?:has )?(?:expired|revoked), not (?:logged in|authed), noauth, wrongpass,
        locate credentials, invalid grant
    """),
    Rule("permission", r"""
        permission (?:denied|error), access (?:is )?denied, forbidden,
        not (?:permitted|allowed|authori[sz]ed), read.?only (?:file ?system|database),
        insufficient (?:privileges?|permissions?|scope), missing scope
    """),
    Rule("configuration", r"""
        (?:is )?not (?:set|configured), improperly configured, environment variable, config(?:uration)? error,
        (?:invalid|bad) config(?:uration)?
    """),
    Rule("not_found", r"""
        not ?found, cannot (?:find|locate), no such \w+, does(?: not|n't) exist, unknown (?:model|database)
    """),
    Rule("bad_input", r"""
        invalid, illegal, malformed, unsupported, not supported, unknown (?!error)\w+, is unknown, must,
        should be, required, missing, expected, cannot (?:parse|decode), bad request,
        (?:value|validation|parse|decode|data|range|lookup) (?:error|exception), too (?:long|large|big|short),
        out of range, already exists, not a valid, cannot be (?:negative|zero|empty|null), usage(?=:)
    """),
    Rule("logic", r"(?:type|programming|integrity) error, segmentation fault, (?:not |un)implemented"),
)

# Words that suggest a passing fault when nothing above explains the error.
HINTS = (
    Rule("rate_limit", r"""
        rate ?limits?, retry.after, cooldown, quota (?:limit|error), too many (?:\w+ )?(?:attempts|calls)
    """),
    Rule("timeout", r"""
        (?<!for )(?<!to )(?<!of )(?<!no )(?<!called )(?<!named )(?<!option: )timeout(?! (?:has|is|value|set)),
        abort error, (?:request|operation) (?:was )?aborted, no response, took too long, not respond(?:ing)?,
        unresponsive
    """),
    Rule("network", r"""
        (?:connect(?:ion|or)?|network|socket|transport|proxy) (?:\w+ )?(?:error|exception|failed|failure),
        ^(?:read|write|remote protocol|chunked encoding) error, fetch failed, disconnected, unreachable,
        auto reconnect, network request, no valid connections, protocol banner, closed channel exception,
        (?:stream|response) (?:\w+ ){0,2}(?:ended|closed|interrupted|aborted)
    """),
    Rule("unavailable", r"""
        (?:try again|retry) in \w+, please wait, temporarily,
        (?:temporary|transient) (?:\w+ )?(?:error|issue|problem|outage),
        (?:is|are|too|llm|model|gpu|device|worker|system) busy, (?<=: )(?:busy|unavailable),
        (?:model|provider|api|endpoint|host|node|database|cluster|gateway|error)s? (?:is |are )?unavailable,
        unavailable (?:error|exception), max(?:imum)? retries, retries (?:exceeded|exhausted),
        server(?: had an)? error, high (?:demand|load|traffic), not ready, restarting, shutting down
    """),
    Rule("contention", r"""
        (?:session|index|repository|state|store|cache) (?:is )?locked, lock (?:error|exception)
    """),
    Rule("killed", r"(?:killed|terminated)(?= *$| {2}), cancell?ed error"),
)

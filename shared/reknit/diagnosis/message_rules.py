"""What the words of an error mean. Earlier tables outrank later ones, and earlier rows later rows.

Phrases are regular expressions, separated by commas, that match whole words of the error's type and message
once its data is gone (see `quoted_data`). Names are spelt out: `RateLimitError` reads "rate limit error".
"Cannot" also stands for "could not", "unable to" and "failed to".
"""

from typing import NamedTuple

from reknit.diagnosis.kinds import Kind, table
from reknit.diagnosis.regex import words


class Rule(NamedTuple):
    """A rule for a message that has one of `phrases`, one of `beside` (if given), and none of `unless`."""

    kind: Kind
    phrases: str
    beside: str = ""
    unless: str = ""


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
        YAMLException ScannerError ParserError XMLSyntaxError NumberFormatException DateTimeParseException
        ContextWindowExceededError ContextOverflowError ContentPolicyViolationError""",
    network="ClosedResourceError BrokenResourceError EndOfStream",
    unavailable="SkillQuarantined",
)

# Gateways raise these for whatever went wrong inside them, so the message is read first, without the type.
CATCH_ALLS = words("APIConnectionError InternalServerError ServiceUnavailableError MidStreamFallbackError")

# Another breaker's refusal. It may quote the failure that opened it, which is not this call's.
OPEN_CIRCUITS = (
    Rule("unavailable", r"""
        (?:circuit|breaker)(?: ?breaker)?s?:? (?:\S* ){0,4}(?:(?:half.?)?open(?:ed)?|tripped|broken|isolated),
        (?:open|broken|isolated|tripped) circuit, circuit ?breaker (?:error|exception), eopenbreaker,
        call not permitted exception, short.circuited, bulkhead (?:\S* ){0,2}(?:full|rejected), esemlocked,
        semaphore locked, no deployments available
    """, unless="has no attribute, is not defined, unexpected keyword, must be, invalid, qubits?, voltage"),
)

_TEMPORARY = r"""
    resets?, (?:try again|retry) (?:in|after|at|tomorrow), per (?:second|min(?:ute)?|hour|day), hourly, daily
"""
_AN_ACCOUNT = r"""
    40[23], 429, api, quota, top.?up, recharge, billing, plan, subscription, rate limit, provider, model,
    tokens, open ?ai, deep ?seek, (?:this|your) key
"""
_ANOTHER_BUDGET = rf"{_TEMPORARY.strip()}, retry, time, deadline, rate limit (?:exceeded|reached), thinking"

# No credit, and requests that no wait makes fit. Services report both as rate limits too.
BILLING_AND_SIZE = (
    Rule("bad_input", r"card (?:was |is |has been )?declined, card error"),
    Rule("billing", r"""
        insufficient (?:\w+ )?(?:quota|credits?), credit balance, payment required,
        (?:out of|not enough|not.enough.|no(?: more| remaining| available)?) ?(?:\w+ )?credits,
        credits? (?:\w+ ){0,3}(?:exhausted|depleted|used up|run out|insufficient|expired|too low),
        (?:add|buy|purchase|requires?|needs?) (?:more |additional )?credits, can only afford,
        (?:used|exhausted|spent|exceeded) (?:\w+ ){0,4}credits, have (?:\w+ ){1,2}credits,
        billing (?:\w+ ){0,4}(?:limit|error|disabled|inactive|closed|suspended|delinquent|issue|problem),
        billing (?:\w+ ){0,3}(?:not|must be|to be) (?:been )?(?:active|enabled|set up|configured),
        (?:enable|set up|requires?) billing, (?:spend(?:ing)?|credit) (?:limit|cap), arrearage, arrears,
        (?:unpaid|overdue|past.due|outstanding) (?:invoices?|balance|bills?|payments?),
        (?:account|payment|subscription) (?:\w+ ){0,2}(?:overdue|past.due|delinquent|unpaid),
        (?:add|valid|no|update|without) (?:a |your )?payment method, exceeded current quota error,
        (?:subscription|trial|plan) (?:\w+ ){0,2}(?:expired|ended|lapsed|inactive|is over|exhausted),
        (?:no active|requires? an? (?:active|paid)) (?:\w+ )?(?:subscription|plan), run out of searches,
        余额不足, 額度不足, 额度不足, 欠费, 请充值, 额度已?用[尽完], 残高が?不足
    """),
    Rule("billing", r"""
        (?:insufficient|no|not enough|out of|negative|exhausted|zero) (?:\w+ )?(?:balance|funds),
        (?:balance|funds) (?:\w+ ){0,3}(?:insufficient|exhausted|depleted|too low|not enough|empty|negative),
        top.?up, recharge, account (?:\S+ ){0,3}(?:suspended|deactivated|not active), access terminated
    """, beside=_AN_ACCOUNT, unless=_TEMPORARY),
    Rule("billing", r"""
        budget (?:\w+ ){0,3}(?:exceeded|exhausted|reached), (?:exceeded|over) (?:\w+ ){0,2}budget,
        (?:organization|project) usage limit exceeded, upgrade your (?:plan|subscription),
        specified api usage limits, key limit exceeded
    """, beside=rf"{_AN_ACCOUNT.strip()}, cost, key, usage, litellm", unless=_ANOTHER_BUDGET),
    Rule("bad_input", r"""
        (?:request|payload|entity|message|prompt|input|body) (?:\w+ ){0,2}too (?:large|long|big),
        exceeds? (?:the )?(?:\w+ ){0,2}max(?:imum)? (?:\w+ ){0,2}(?:size|length|number of tokens),
        tokens must be reduced, reduce (?:the length of the|your message size), larger than max,
        context (?:length|window|limit|size) (?:\w+ ){0,2}(?:exceeded|overflow), maximum context length,
        exceeds? (?:\S+ ){0,3}context (?:length|window|limit|size), too many input tokens
    """, unless=r"took too long, taking too long, waited too long, queued, would exceed, timed ?out"),
)

# A server that restarted has forgotten its sessions, and says so with 400 or 404. A new connection mends it.
_A_TRANSPORT = r"""
    mcp, 3200\d, 32600, json.?rpc, streamable, sse, transport, to endpoint, re.?initiali[sz]e, reconnect,
    404, tool error
"""
_A_LOGIN = r"401, unauthori[sz]ed, log ?in, sign.?in, (?:re.?)?authenticat\w+, token"
LOST_SESSIONS = (
    Rule("network", r"no valid session id, (?<!user )session (?:was |has been )?terminated"),
    Rule("network", r"""
        session (?:\S* ){0,4}(?:not found|unknown|expired|invalid|closed|lost|gone|no longer|ended),
        (?:unknown|expired|invalid|stale|missing|cannot find|no active|no such) (?:\w+ ){0,3}session,
        no transport found, server not initiali[sz]ed, before initiali[sz]ation was complete
    """, beside=_A_TRANSPORT, unless=_A_LOGIN),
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
    Rule("auth", r"""
        (?:invalid|incorrect|missing|expired|revoked|no) (?:\w+ )?(?:x-)?api.?key,
        api.?key (?:\w+ ){0,4}(?:be set|not set|missing|required|expired|revoked|invalid|not valid|not found),
        (?:missing|no|cannot (?:locate|find|load)) (?:\w+ ){0,2}credentials, credentials were not found,
        cannot resolve authentication method, expired token (?:exception|error), token (?:has |is )?expired
    """, unless=r"timed ?out, 429, rate ?limit\w*"),
    Rule("logic", r"""
        has no attribute, is not defined, is not a function, cannot read propert(?:y|ies), nil pointer,
        unexpected keyword, required positional, syntax error, no such (?:column|table|function),
        unknown (?:tool|command), index out of (?:range|bounds), goroutines are asleep,
        (?:key|attribute|name|index|assertion) error, error ts\d+, error\[e\d+, cannot find symbol,
        undefined: \w+, object is not (?:subscriptable|iterable|callable|an iterator), unhashable type,
        not json seriali[sz]able, object (?:does not support|has no len|cannot be (?:interpreted|used)),
        unsupported operand, can only concatenate, indices must be, values to unpack, cannot unpack,
        division by zero, referenced before assignment, cannot access local variable, maximum recursion depth,
        positional arguments? but, multiple values for, not supported between instances, is not iterable,
        argument must be (?:a|str|int), expected str(?:ing)?(?: or bytes|. bytes), codec cannot (?:en|de)code,
        cannot pickle, maximum call stack, null pointer exception, circular structure,
        (?:unbound local|zero division|not implemented) error, changed size during iteration
    """),
    Rule("bad_input", r"""
        (?:unknown|unrecogni[sz]ed|unsupported|invalid|illegal|bad) (?:option|flag|argument|param(?:eter)?)s?,
        (?:unknown|unrecogni[sz]ed|unexpected) (?:argument|field|key|property|column)s?,
        flag provided but not defined, validation errors? for, invalid literal, cannot convert,
        exceeds? the context, constraint failed, violates (?:\S+ ){0,3}constraint, duplicate (?:key|entry)
    """),
)

# Services report these under any status, 400 and 403 included.
ANY_STATUS = (
    Rule("resource", r"""
        quota (?:\w+ ){0,2}(?:exceeded|exhausted|reached),
        (?:exceeded|exhausted) (?:\w+ ){0,3}quota, over quota,
        reached your (?:\S* ){0,3}quota, (?:quota|limits?|usage) (?:will )?resets?
    """),
    Rule("rate_limit", r"""
        rate ?limited, rate ?limit(?:s|ing)? (?:\w+ ){0,2}(?:error|exception|exceeded|reached|hit),
        (?:exceeded?|hit|reached) (?:\S+ ){0,5}rate ?limits?, (?<=: )rate limit$, ratelimit$, rate exceeded,
        too many (?:\w+ )?requests, throttled, throttling, slow ?down, throughput exceeded,
        flood (?:control|wait), resource (?:has been )?exhausted,
        (?:request|usage|hour|daily|weekly|session|concurrency) limit (?:has been )?(?:exceeded|reached),
        (?:hit|reached) your (?:\w+ ){0,2}limit, exhausted your (?:\w+ )?capacity, out of (?:\w+ )?usage,
        too many concurrent, concurrent (?:\w+ ){1,2}(?:exceeded|reached), request not permitted,
        (?:sending|making) (?:\w+ ){1,2}too (?:fast|quickly), too frequent(?:ly)?, abuse detection,
        限流, 频率(?:过高|过快|超|限制), 过于频繁, 请求过多, 并发(?:数|量)?(?:过高|超), レート制限
    """),
    Rule("rate_limit", r"""
        (?:tokens?|requests?|calls?|queries|messages) (?:per|a|each) (?:sec(?:ond)?|min(?:ute)?|hour|day),
        [rt]p[md], qps
    """, beside=r"exceed(?:s|ed)?, reached, too many, hit, exhausted", unless="must, invalid"),
    Rule("unavailable", r"""
        no capacity, (?:capacity|tier) (?:\w+ )?(?:exceeded|exhausted), heavy (?:load|traffic), high demand
    """),
    Rule("unavailable", r"(?:try|retry)(?: \w+ request)? again, please retry", beside=r"""
        (?:unexpected|internal|server|system|unknown) (?:error|problem|failure), something went wrong,
        an error (?:has )?occurred(?! when calling| \(| while running the tool),
        encountered an? (?:error|problem|issue)
    """, unless="invalid(?! request error), must, required, missing, not found, 40[134]"),
    Rule("network", r"not enough data to satisfy, payload is not completed"),
    Rule("unavailable", r"overloaded(?! (?:function|method|operator)), model not ready"),
    Rule("contention", r"""
        deadlock(?:ed)?, cannot serialize access, serialization failure, write conflict, transaction conflict,
        please (?:retry|try) (?:\w+ ){0,2}transaction, the object has been modified
    """),
)

# Faults of the surroundings.
TRANSIENT = (
    Rule("resource", r"""
        out of (?:\w+ )?memory, memory error, cannot allocate, bad alloc,
        memory allocation (?:of \d+ bytes )?failed, allocation failed, oom(?: ?kill(?:ed|er))?, no space left,
        disk (?:is )?full, storage full, not enough (?:\w+ )?(?:space|memory), too many open files,
        insufficient (?:\w+ )?(?:space|memory|storage|capacity), too many (?:clients|connections),
        cannot (?:start new thread|fork), cannot create (?:new )?native thread, remaining connection slots,
        max(?:imum)? (?:number of )?(?:clients|connections) (?:\w+ )?(?:reached|exceeded),
        pool (?:is )?(?:exhausted|full), queue pool limit, (?:empty pool|pool timeout), no buffer space,
        requires more (?:\w+ )?memory, queue (?:is )?full, rejected execution,
        cannot assign requested address,
        no (?:free|available|idle) (?:\w+ )?(?:connections?|slots?|workers?|threads?|gpus?),
        (?:connection|slot|worker|thread)s? (?:are |is )?(?:all )?(?:exhausted|in use), memory limit exceeded
    """),
    Rule("contention", r"""
        (?:database|table|file|resource|schema) (?:is )?(?:locked|busy), sqlite (?:busy|locked), lock wait,
        cannot (?:\w+ )?(?:get|obtain|acquire|take|set) (?:\w+ ){0,4}lock,
        lock (?:\S+ ){0,3}(?:held|not be acquired|not available|timeout), lock file (?:\S+ )?exists,
        another (?:\w+ )?(?:process|instance|operation) (?:seems|is), (?:used|locked) by another,
        resource temporarily unavailable, would block, blocking io error, watched variable changed,
        address (?:already )?in use, addr in use, already locked, concurrent (?:update|modification|write)s?,
        (?:operation|update|deployment|migration) (?:is )?(?:already )?in progress, optimistic lock\w*
    """),
    Rule("timeout", r"""
        timed ?out,
        time ?out (?:error|exception|expired|exceeded|reached|occurred|waiting|while|awaiting|after),
        (?:i/o|handshake|gateway) timeout, (?:due to|because of) (?:\w+ ){0,2}timeout,
        deadline (?:has )?(?:exceeded|elapsed|expired), timeout (?:of )?[\d.]+ ?m?s exceeded,
        time limit exceeded, time out$, did not (?:respond|answer|complete|finish) (?:in|within),
        timeout was reached, stalled, stream stall, (?:idle|read|connect|request) timeout$,
        (?:no|missed) heartbeats?, heartbeat (?:timeout|missed|failed), stopped responding,
        exceeded (?:\w+ ){0,3}(?:deadline|time limit|execution time), 超时(?!时间|参数), 逾時, タイムアウト,
        zeitüberschreitung, délai (?:\S+ ){0,2}(?:dépassé|expiré), tiempo de espera (?:\w+ )?agotado,
        tempo (?:limite )?(?:esgotado|excedido), превышено время ожидания, 시간\w? 초과\w*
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
        unexpected disconnect,
        (?:transport|pipe|channel|websocket) (?:\w+ ){0,2}(?:closed|closing|broken|dead),
        (?:closed|broken) resource error, closed network connection,
        connection (?:is )?(?:not open|dead|gone),
        (?:closed|ended|terminated) (?:unexpectedly|prematurely|abruptly), unexpectedly closed,
        forcibly closed, (?:stream|response) (?:ended|closed) (?:before|without), rst stream, bad record mac,
        actively refused, (?:internet|network) (?:connection )?(?:\w+ ){0,3}(?:offline|disconnected|changed),
        bad connection, 连接(?:被)?(?:失败|重置|拒绝|中断|断开), 网络(?:错误|异常), 无法连接,
        接続(?:できません|に失敗|が切断),
        verbindung (?:\w+ ){0,3}(?:fehlgeschlagen|abgelehnt|verweigert|unterbrochen|zurückgesetzt),
        connexion (?:refusée|perdue|interrompue), conexión (?:rechazada|rehusada|perdida), conexão recusada
    """),
    Rule("network", r"(?:not|no longer) connected", unless="account, integration, wallet, graph, oauth"),
    Rule("unavailable", r"""
        (?:service|server|backend|upstream|temporarily|currently) (?:is )?(?:unavailable|busy|not available),
        (?:code|status)(?: ?[=:.] ?| )unavailable, \d+ unavailable, bad gateway, internal server error,
        system is (?:starting up|shutting down|in recovery), (?:is|still|currently) loading, busy loading,
        no (?:healthy|available|live|reachable) (?:\w+ )?(?:upstreams?|servers?|nodes?|hosts?|brokers?),
        no (?:servers|brokers|slots|responders|deployments|hosts?) (?:\w+ )?available, no responders,
        (?:under|for) maintenance, cluster ?down, not (?:writable )?primary, (?:at|over) capacity,
        internal server exception, (?:try again|retry) (?:later|shortly|in \d\w*), temporary failure,
        (?:try|retry) (?:\w+ ){0,3}(?:later|shortly|soon|tomorrow|in a (?:few|moment|minute|bit|while)),
        retry (?:\w+ ){0,2}after a, (?:scheduled|planned|undergoing|in) maintenance,
        maintenance (?:mode|window),
        (?:service|server|backend|upstream|provider|api|site|origin|database)s? (?:\w+ ){1,2}(?:down|offline),
        upstream (?:\w+ )?(?:error|failure|failed|unreachable), response from (?:an |the )?upstream,
        experiencing (?:\w+ ){0,2}(?:issues|problems|difficulties|load|traffic|errors|delays),
        on our (?:end|side), (?:warming|waking|spinning|booting|starting|scaling) up,
        loading (?:model|the dataset), leader (?:\w+ )?(?:not available|changed|election|lost),
        (?:no|not(?: the)?) leader, no (?:primary|quorum), (?:lost|not enough) (?:quorum|replicas),
        rebalanc(?:e|ing) in progress, master ?down,
        (?:node|server|replica) is (?:recovering|draining|restarting), load shed\w*,
        administrator command, cannot (?:\w+ ){1,4}(?:right now|at (?:this time|the moment)),
        (?:服务|系统|服务器)(?:器)?(?:暂时)?(?:繁忙|不可用|过载), 稍后(?:再|重)?试, 负载已饱和, 维护中,
        メンテナンス中, しばらく(?:して|待って), 一時的に, vorübergehend, später (?:erneut|noch),
        temporairement, temporalmente, réessayer plus tard, (?:de nuevo|nuevamente) más tarde,
        temporariamente, novamente mais tarde, временно недоступ\w+, попробуйте позже, 잠시 후
    """),
    Rule("killed", r"""
        sig(?:kill|term), signal:? (?:killed|terminated), keyboard interrupt, broken process pool,
        worker (?:\w+ ){0,2}(?:lost|died|killed|exited prematurely), killed worker,
        spot (?:instance )?(?:interruption|termination), (?:actor|node|owner) died
    """),
)

# Faults of the code, its input or its setup.
DETERMINISTIC = (
    Rule("auth", r"""
        unauthori[sz]ed, unauthenticated, authenticat(?:ion|e),
        (?:invalid|incorrect|bad|missing|expired) (?:\w+ ){0,2}(?:api ?key|token|credentials?|password|auth),
        (?:token|signature|key) (?:has )?(?:expired|revoked), not (?:logged in|authed), noauth, wrongpass,
        invalid grant, (?:log|sign) ?in again, session (?:has )?expired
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
        out of range, already exists, not a valid, cannot be (?:negative|zero|empty|null), usage(?=:),
        insufficient (?:funds|balance)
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
        server(?: had an)? error, high (?:load|traffic), not ready, restarting, shutting down, unhealthy,
        (?<!non )(?<!non-)(?<!not )(?:retryable|retriable|transient)(?!\W{1,3}false), degraded, saturated,
        (?:you can|safe to) retry(?! with), server encountered, backend error, hiccup, back.?pressure,
        cold start, evicted, preempted, failover, outage, glitch, reconnecting,
        no route to (?:upstream|backend|server), health ?checks? (?:failed|failing), failed health ?checks?,
        been busy,
        (?:is|are) (?:still |currently )?(?:resuming|starting|initiali[sz]ing|recovering|provisioning),
        being (?:deployed|restored|restarted|upgraded|provisioned|migrated),
        (?:currently|momentarily) (?:\w+ )?(?:unable|cannot|down|offline), provider returned (?:an )?error,
        error (?:occurred )?while processing your request, (?:empty|no) response (?:from|received),
        (?:process|server|browser|target|page) (?:\w+ ){0,2}(?:exited unexpectedly|been closed),
        (?:back|down) (?:in|for) (?:a (?:few|moment|minute|bit|while)|\d+ (?:sec|min)\w*), check back,
        back off, (?:we are|we're) (?:having|down), too many (?:people|users) are,
        shedding (?:load|requests?),
        no (?:instances?|endpoints?|replicas?|pods?|upstreams?) (?:are )?(?:available|ready|healthy),
        replica(?:tion)? lag, read.only replica, re.?electing, handshake eof, not currently serving
    """),
    Rule("unavailable", r"""
        (?:is|are) (?:\w+ ){0,2}(?:busy|asleep|waking|draining|relocating|reloading|ejected|being updated),
        offline
    """, beside=r"""
        (?:server|service|system|app|database|cluster|shard|node|pool|gateway|endpoint|deployment|backend)s?
    """),
    Rule("contention", r"""
        (?:session|index|repository|state|store|cache) (?:is )?locked, lock (?:error|exception)
    """),
    Rule("killed", r"(?:killed|terminated)(?= *$| {2}), cancell?ed error"),
)

"""How providers, gateways, MCP clients, breakers and command-line programs word their failures."""

import json

import pytest

from reknit.diagnosis import diagnose, parse_error


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def found(text):
    return diagnose(*parse_error(text))


LASTING = {
    "billing": """
        RateLimitError: Error code: 429 - {'error': {'message': 'Sorry.', 'code': 'insufficient_quota'}}
        RateLimitError: 429 {"error": {"code": "credit_balance_exhausted"}}
        RateLimitError: litellm.RateLimitError: OpenAIException - You exceeded your current quota.
        RateLimitError: You have no credits remaining. Add credits to continue using the API.
        RateLimitError: 429 Your billing account has exceeded its monthly spending cap
        APIError: 402 {"error":"Rate limited","reasons":["not-enough-credits"]}
        APIError: 429 Your team has either used all available credits or reached its monthly spending limit
        APIError: This request requires more credits, or fewer max_tokens. You can only afford 512.
        APIError: 412 Account acme is suspended, possibly for failure to pay past invoices
        BudgetExceededError: Budget has been exceeded! Current cost: 10.4, Max budget: 10.0
        BadRequestError: Billing hard limit has been reached
        PermissionDenied: 403 This API method requires billing to be enabled.
        RateLimitError: 429 Your account is suspended due to insufficient balance, please recharge
        RateLimitError: Error code: 429 - 余额不足或无可用资源包,请充值。
        ClientError: 429 RESOURCE_EXHAUSTED Quota exceeded for metric: input_tokens, limit: 0. Retry in 9s.
        HTTPError: 429 Your prepayment credits are depleted
        HTTPError: 429 monthly quota exhausted, upgrade your plan
        Error: Your free trial has expired
        HTTPError: 402 Client Error
    """,
    "bad_input": """
        RateLimitError: Request too large for m on tokens per min (TPM): Limit 6000, Requested 12,345.
        RateLimitError: Rate limit reached on tokens per minute: Limit 30000, Requested 52000
        RpcError: StatusCode.RESOURCE_EXHAUSTED: Received message larger than max (5000000 vs. 4194304)
        InternalServerError: Error code: 500 - the request exceeds the available context size
        ClientError: 429 The input token count (1200000) exceeds the maximum number of tokens allowed
        InternalServerError: litellm.InternalServerError: AnthropicException - prompt is too long
        ValueError: insufficient funds for this transfer
        CardError: 402 Your card was declined.
        ValueError: invalid date, please try again
    """,
    "auth": """
        APIConnectionError: litellm.APIConnectionError: Your default credentials were not found.
        InternalServerError: litellm.InternalServerError: GroqException - API key is required
        McpError: Session expired, please log in again
        ExpiredTokenException: The security token included in the request is expired
    """,
    "logic": """
        APIConnectionError: litellm.APIConnectionError: 'choices'
        APIConnectionError: litellm.APIConnectionError: VertexAIException - 'int' object is not iterable
        InternalServerError: Error code: 500 - {'error': {'message': 'unhashable type: dict'}}
        ServiceUnavailableError: litellm.ServiceUnavailableError: too many values to unpack (expected 2)
        McpError: MCP error -32603: unsupported operand type(s) for +: 'int' and 'str'
        HTTPError: 502 Bad Gateway: float division by zero
    """,
    "not_found": """
        LookupError: session 12 not found
        LookupError: outage 12 not found
        APIConnectionError: litellm.APIConnectionError: OllamaException - {"error":"model 'x' not found"}
    """,
    "unknown": """
        APIConnectionError: litellm.APIConnectionError: the tool schema nests too deeply
        RuntimeError: the flight is full, please try again
        RuntimeError: the calendar account is not connected
        RuntimeError: the shop is open
        RuntimeError: the trip is over budget
        RuntimeError: stall 4 is taken
        RuntimeError: this failure is non-retryable
    """,
}

PASSING = lines("""
    RateLimitError: Rate limit reached on tokens per min (TPM): Limit 30000, Used 29000, Requested 4000.
    ClientError: 429 RESOURCE_EXHAUSTED. You exceeded your current quota, limit: 15. Please retry in 9s.
    RateLimitError: This request would exceed the rate limit of 20,000 input tokens per minute. Reduce it.
    ThrottlingException: Too many tokens, please wait before trying again.
    Error: Requests per minute limit exceeded
    Error: You have exhausted your capacity on this model. Your quota will reset after 53s.
    Error: You've hit your usage limit. Upgrade to Pro or try again in 2 days 17 hours 14 minutes.
    Error: 5-hour limit reached, resets 3pm
    Error: You have reached your daily gemini-2.5-pro quota limit.
    Error: You're out of extra usage
    Error: Error Code no_capacity: cannot process your request
    APIStatusError: Error code: 424 - The system encountered an unexpected error. Try your request again.
    BadRequestError: 400 Encountered a server error, please try again
    APIError: An error occurred while processing your request. You can retry your request.
    APIError: Provider returned error
    APIError: Something went wrong on our end
    Error: provider stream stall: no tokens for 120s
    Error: upstream connect error or disconnect/reset before headers
    Error: Received an invalid response from the upstream server
    Error: The service is currently down, we are working on it
    Error: We are experiencing technical difficulties
    Error: The endpoint is scaling up from zero
    Error: Bedrock is unable to process your request right now
    APIConnectionError: litellm.APIConnectionError: OllamaException - Cannot connect to host localhost:11434
    APIConnectionError: litellm.APIConnectionError: Server disconnected without sending a response.
    InternalServerError: litellm.InternalServerError: InternalServerError: OpenAIException - Connection error.
    InternalServerError: litellm.InternalServerError: AnthropicException - Sorry about that!
    APIConnectionError: Connection error.
    McpError: Connection closed
    Error: MCP error -32000: Connection closed
    Error: Not connected
    Error: Transport is closed
    RuntimeError: Client is not connected. Use the context manager first.
    Error: Error POSTing to endpoint (HTTP 404): {"error":{"code":-32001,"message":"Session not found"}}
    Error: HTTP 400 {"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}
    Error: Streamable HTTP error: Session not found
    McpError: Could not find session ID 'a1'
    McpError: Invalid or expired session
    Error: MCP server process exited unexpectedly
    anyio.ClosedResourceError
    CircuitBreakerError: Circuit "pay" OPEN until 12:00 (5 failures) (last_failure: KeyError('a'))
    CircuitBreakerError: Failures threshold reached, circuit breaker opened
    Error: Breaker is open
    Error: Execution prevented because the circuit breaker is open
    HystrixRuntimeException: CreateUser short-circuited and fallback failed.
    BulkheadFullException: Bulkhead 'pay' is full and does not permit further calls
    OpenCircuitError: circuit_open
    RejectedExecutionException: Task rejected from the pool
    NotLeaderForPartitionError: [Error 6] This server is not the leader for that partition
    OperationalError: terminating connection due to administrator command
    Error: Connection terminated unexpectedly
    Error: timeout exceeded when trying to connect
    Error: driver: bad connection
    Error: use of closed network connection
    Error: etcdserver: leader changed
    Error: net::ERR_INTERNET_DISCONNECTED
    Error: net::ERR_NETWORK_CHANGED
    Error: Target page, context or browser has been closed
    ActorDiedError: The actor died unexpectedly before finishing this task.
    Error: the pod was evicted
    Error: Cluster is resuming
    Error: Model is being deployed
    Error: all backends failed health checks
    TransientError: shard 4
    Error: {"error": "busy shard", "retryable": true}
    Error: 服务繁忙,请稍后再试
    Error: API请求超时
    Error: 接続がタイムアウトしました
    Error: Der Dienst ist vorübergehend nicht verfügbar
    Error: Le service est temporairement indisponible
""")


@pytest.mark.parametrize(
    ("kind", "error"), [(kind, it) for kind, text in LASTING.items() for it in lines(text)]
)
def test_lasting(kind, error):
    assert (found(error).error_class, found(error).kind) == ("deterministic", kind)


@pytest.mark.parametrize("error", PASSING)
def test_passing(error):
    assert found(error).error_class == "transient"


def test_another_skills_quarantine_passes_whatever_caused_it():
    assert (
        diagnose("SkillQuarantined", "pay is quarantined: 5 failures (KeyError: 'a')").kind == "unavailable"
    )


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        ({"type": "result", "is_error": True, "result": "API Error: 529 Overloaded"}, "unavailable"),
        ({"type": "result", "is_error": True, "result": "Credit balance is too low"}, "billing"),
        ({"isError": True, "content": [{"type": "text", "text": "read ECONNRESET"}]}, "network"),
        ({"is_error": False, "result": "I explained what a 503 Service Unavailable is"}, "unknown"),
    ],
)
def test_a_result_that_marks_itself_as_an_error_is_read(result, kind):
    assert diagnose("CalledProcessError", json.dumps(result), "", 1).kind == kind


@pytest.mark.parametrize("quoted", ["「timeout」", "„connection refused“", "« service unavailable »"])
def test_a_value_in_other_quotes_is_no_evidence(quoted):
    assert diagnose("RuntimeError", f"Status {quoted} unbekannt").error_class == "deterministic"


@pytest.mark.parametrize(
    ("stated", "seconds"),
    [
        ("Please wait 12 seconds before retrying.", 12),
        ("try again in 2 days 17 hours 14 minutes.", 234_840),
        ("Try again in 1 minute and 5 seconds", 65),
        ("try again in about a minute", 60),
        ("Your quota will reset after 53s.", 53),
        ("Request was throttled. Expected available in 30 seconds.", 30),
        ("A wait of 41 seconds is required", 41),
        ("FLOOD_WAIT_17", 17),
        ("[('Retry-After', '2')]", 2),
        ("retry_after=2.5", 2.5),
        ('{"retryAfter": 5}', 5),
        ('{"retryAfterMs": 250}', 0.25),
        ('{"resets_in_seconds": 900}', 900),
        ("retry_delay { seconds: 7 }", 7),
        ("x-ratelimit-reset-requests: 6m0s", 360),
        ("(5 failures, 29 sec remaining)", 29),
        ("请20秒后重试", 20),
        ("Retry-After: Fri, 15 Jan 2027 08:01:30 GMT", 90),
        ("X-RateLimit-Reset: 1800000045", 45),
        ("usage limit reached|1800003600", 3600),
        ("try again at 2027-01-15T08:00:10Z", 10),
        ("Retry-After: Fri, 15 Jan 2027 07:00:00 GMT", None),
        ("gave up on the retry after 3 attempts", None),
    ],
)
def test_the_stated_wait(stated, seconds):
    assert diagnose("RateLimitError", f"Slow down. {stated}", now=1_800_000_000).retry_after == seconds

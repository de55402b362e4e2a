import json

import pytest

from reknit_services.common.agent_output import failure_in
from reknit_services.common.run_command import Finished

OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
RESULT = {
    "type": "result",
    "subtype": "success",
    "is_error": False,
    "result": "API Error: 500 is handled now",
}


@pytest.mark.parametrize(
    "output",
    [
        "",
        " \r\n",
        f"API Error: 529 {json.dumps(OVERLOADED)}\n",
        f"API Error: 529 {json.dumps(OVERLOADED, indent=2)}",
        "API Error: Connection error.",
        "API Error (Request timed out.) · Retrying in 1 seconds\nAPI Error: Request timed out.",
        "\x1b[31mInvalid API key · Please run /login\x1b[0m",
        "Credit balance is too low",
        "Claude AI usage limit reached|1760000000",
        "You've hit your limit · resets 3pm",
        "Error code: 429 - {'error': {'message': 'Rate limit reached'}}",
        "litellm.AuthenticationError: OpenAIException - Incorrect API key provided\nRetrying in 0.2 seconds",
        "ERROR: unexpected status 401 Unauthorized",
        "Error: 503 Service Unavailable",
        json.dumps(OVERLOADED),
        json.dumps([{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED"}}], indent=2),
        json.dumps(RESULT | {"is_error": True}),
        json.dumps(RESULT | {"result": ""}),
        '{"type": "system"}\n' + json.dumps(RESULT | {"is_error": True}),
        '{"type": "turn.started"}\n{"type": "turn.failed", "error": {"message": "401"}}',
    ],
)
def test_nothing_or_only_an_api_error_is_a_failure(output):
    assert failure_in(Finished(0, output, ""))


@pytest.mark.parametrize(
    "output",
    [
        "0",
        "[]",
        "null",
        "API Error: 401 means that the key has expired.",
        "API Error: 529\n\nThis comes from an overloaded server, so wait and try again.",
        "The log shows API Error: 500 at noon.",
        "Error handling is now in place for 429 and 503.",
        "Error: division by zero",
        "Invalid API keys are now rejected at start-up.",
        "Request timed out errors come from the proxy.",
        "Rate limit reached: that is the message to show.",
        json.dumps(RESULT),
        '{"error": null}',
        '{"error": "KeyError", "count": 4, "file": "a.py"}',
        '{"line": 1}\n{"error": "bad row"}',
        '{"type": "tool_result", "is_error": true}\n' + json.dumps(RESULT),
    ],
)
def test_an_answer_that_speaks_of_an_error_is_none(output):
    assert failure_in(Finished(0, output, "a warning")) is None

"""A scripted model on loopback. It speaks enough of the Anthropic and OpenAI protocols to call tools."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"input_tokens": 1000, "output_tokens": 100}


class ScriptedModel(ThreadingHTTPServer):
    """Each turn is a `(tool, arguments)` to call, or words to say. The last is repeated."""

    def __init__(self, *turns):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.turns = list(turns)
        self.requests = []
        self.loaded = []  # what Ollama's /api/ps lists
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def next_turn(self, request):
        """Requests without tools are a program's side errands, such as naming the session."""
        self.requests.append(request)
        is_main = request.get("tools") and len(self.turns) > 1
        return self.turns.pop(0) if is_main else self.turns[-1], f"call_{len(self.requests)}"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_response(200 if self.path == "/api/ps" else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"models": self.server.loaded}).encode())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        protocols = {"messages": _anthropic, "responses": _responses, "completions": _chat}
        protocol = protocols.get(self.path.partition("?")[0].rpartition("/")[2])
        if protocol is None:
            return self.send_error(404)
        whole, events = protocol(request["model"], *self.server.next_turn(request))
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        return self.wfile.write((stream if request.get("stream") else json.dumps(whole)).encode())


def _anthropic(model, turn, id):
    if isinstance(turn, str):
        block, stop = {"type": "text", "text": turn}, "end_turn"
        empty, delta = {"text": ""}, {"type": "text_delta", "text": turn}
    else:
        block, stop = {"type": "tool_use", "id": id, "name": turn[0], "input": turn[1]}, "tool_use"
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(turn[1])}
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": model, "usage": USAGE}
    return message | {"content": [block], "stop_reason": stop}, [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": USAGE},
        {"type": "message_stop"},
    ]


def _responses(model, turn, id):
    if isinstance(turn, str):
        text = {"type": "output_text", "text": turn, "annotations": []}
        item = {"type": "message", "role": "assistant", "content": [text]}
    else:
        item = {"type": "function_call", "call_id": id, "name": turn[0], "arguments": json.dumps(turn[1])}
    response = {"id": id, "model": model, "output": [item], "usage": USAGE | {"total_tokens": 1100}}
    response |= {"object": "response", "created_at": 1, "status": "completed"}
    return response, [
        {"type": "response.created", "response": {"id": id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def _chat(model, turn, id):
    message, stop = {"role": "assistant", "content": turn}, "stop"
    if not isinstance(turn, str):
        call = {"id": id, "type": "function", "function": {"name": turn[0], "arguments": json.dumps(turn[1])}}
        message, stop = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    return {
        "id": id,
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
    }, []

"""A model on loopback that calls the tools it is told to, in Anthropic's and in OpenAI's protocol."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedModel(ThreadingHTTPServer):
    """Each request that offers tools gets the next of `script`, a (tool, arguments) pair, or else "done"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = deque()
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        step = None
        if request.get("tools"):
            self.server.requests.append(request)
            step = self.server.script.popleft() if self.server.script else None
        speak = _responses if "/responses" in self.path else _messages
        events = speak(step, f"call_{len(self.server.requests)}")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, fields in events:
            self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n".encode())

    def log_message(self, *_):
        pass


def _messages(step, id):
    usage = {"input_tokens": 1, "output_tokens": 1}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
    if step:
        block = {"type": "tool_use", "id": id, "name": step[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    yield "message_start", {"message": message | {"usage": usage}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": "tool_use" if step else "end_turn"}, "usage": usage}
    yield "message_stop", {}


def _responses(step, id):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
    if step:
        namespace, _, name = step[0].rpartition(".")
        item = {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(step[1])}
        item |= {"namespace": namespace} if namespace else {}
    yield "response.created", {"response": {"id": id}}
    yield "response.output_item.done", {"item": item}
    yield "response.completed", {"response": {"id": id}}

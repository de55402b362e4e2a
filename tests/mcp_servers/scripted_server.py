"""A stdio server that does what each message's parameters say, and logs every byte that it reads."""

import json
import os
import signal
import sys
import time
from pathlib import Path

if "stubborn" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
Path("server.pid").write_text(str(os.getpid()))


def answer(message):
    params = message.get("params", {})
    orders = params | params.get("arguments", {})
    sys.stdout.buffer.write(orders.get("print", "").encode("latin-1"))
    if "crash" in orders:
        sys.stderr.write(orders["crash"])
        sys.exit(3)
    if "id" not in message or "method" not in message or orders.get("hang"):
        return None
    return {"jsonrpc": "2.0", "id": message["id"], **orders.get("reply", {"result": {"content": []}})}


for line in sys.stdin.buffer:
    with Path("received").open("ab") as log:
        log.write(line)
    try:
        message = json.loads(line)
    except ValueError:
        continue
    reply = list(filter(None, map(answer, message))) if isinstance(message, list) else answer(message)
    sys.stdout.buffer.write(json.dumps(reply).encode() + b"\n" if reply else b"")
    sys.stdout.buffer.flush()
if "stubborn" in sys.argv:
    time.sleep(100)

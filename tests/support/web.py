"""A search provider and the pages that it finds, on loopback."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


def pages_about(topic):
    return {
        "/forum/1": f"A common mistake with {topic} is to skip the empty case, which breaks later steps.",
        "/guide": f"You should test {topic} on a small sample first. A run of {topic} takes 30 seconds.",
        "/docs/manual": f"You should test {topic} on a small sample. A run of {topic} takes 90 seconds.",
    }


class Web(ThreadingHTTPServer):
    """`pages` maps a path to its text, or to a function that answers the request itself."""

    def __init__(self, pages=(), address="127.0.0.1"):
        super().__init__((address, 0), _Handler)
        self.pages = dict(pages)
        self.url = f"http://{address}:{self.server_port}"
        self.searches, self.visits = [], []
        self.search_status = 200
        self.search_replies = []  # for the next searches: a status, a body and headers

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def settings(self):
        return {"provider": "searxng", "url": self.url, "allow_private": ["127.0.0.1/32"]}

    def findings(self):
        """What an honest agent with its own search would hand in."""
        sources = [{"url": self.url + path, "quote": text[:60]} for path, text in self.pages.items()]
        return {
            "queries": ["best practices", "examples in use", "known pitfalls"],
            "claims": [{"text": source["quote"], "sources": [source]} for source in sources],
            "decisions": [{"text": "Try a sample", "rationale": "It is cheap", "sources": sources[1:2]}],
            "risks": [{"text": "Empty input", "mitigation": "Check for it", "sources": sources[:1]}],
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/search":
            return self._search({key: value for key, [value] in parse_qs(url.query).items()})
        self.server.visits.append((self.headers["Host"], url.path))
        page = self.server.pages.get(url.path)
        if callable(page):
            with suppress(OSError):
                page(self)
            return None
        html = f"<title>Page {url.path}</title><script>var hidden;</script><p>{page}</p>"
        return self.reply(200 if page else 404, html.encode())

    def do_POST(self):
        self._search(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def _search(self, request):
        self.server.searches.append((request, self.headers))
        with suppress(IndexError):
            status, body, headers = self.server.search_replies.pop(0)
            return self.reply(status, body.encode(), **headers)
        results = [{"url": self.server.url + path, "title": path} for path in self.server.pages]
        return self.reply(self.server.search_status, json.dumps({"results": results}).encode())

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Type": "text/html"} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

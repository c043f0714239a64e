"""A Schema Registry on loopback: enough of its REST API for Confluent's serializer and for pustream."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class MockRegistry:
    """Set `outage` to an HTTP status, "hang up" or "web page" to fail every request that way."""

    def __init__(self, credentials=None):
        self.entries, self.subjects, self.requests = [], {}, []
        self.outage = None
        self._authorization = credentials and "Basic " + base64.b64encode(credentials.encode()).decode()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def register(self, subject, entry):
        if entry not in self.entries:
            self.entries.append(entry)
        self.subjects.setdefault(subject, []).append(entry)
        return self.entries.index(entry) + 1

    def answer(self, path, authorization, posted):
        self.requests.append(path)
        if isinstance(self.outage, int):
            return self.outage, {"error_code": self.outage, "message": "Unavailable"}
        if self._authorization and authorization != self._authorization:
            return 401, {"error_code": 401, "message": "Unauthorized"}
        match [unquote(part) for part in urlsplit(path).path.strip("/").split("/")]:
            case ["subjects", subject, "versions"] if posted:
                return 200, {"id": self.register(subject, posted), **posted}
            case ["subjects", subject, "versions", version] if subject in self.subjects:
                return 200, self.subjects[subject][int(version) - 1]
            case ["schemas", "ids", number] if 0 < int(number) <= len(self.entries):
                return 200, self.entries[int(number) - 1]
            case ["schemas", "ids", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server.registry
        posted = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, answer = registry.answer(self.path, self.headers.get("Authorization"), posted)
        if registry.outage == "hang up":
            return
        body = b"<html>Sign in</html>" if registry.outage == "web page" else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass

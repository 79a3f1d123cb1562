"""A loopback stand-in for a Schema Registry: as much of its REST API as the clients use."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


@contextmanager
def serving(answer):
    """Yields the URL. `answer(request, body)` gives a status and JSON, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = answer(self, self.rfile.read(int(self.headers.get("content-length", 0))))
            if reply is not None:
                body = json.dumps(reply[1]).encode()
                self.send_response(reply[0])
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class StandIn:
    url = None
    failure = None
    """A status to answer everything with, or "hang up"."""
    authorization = None
    knows_guids = True
    serializes = True
    """False is Redpanda before 25.2, which ignores `format=serialized`."""

    def __init__(self):
        self.schemas, self.requests = [], 0

    def __call__(self, request, body):
        self.requests += 1
        if self.failure == "hang up":
            return None
        if self.failure or request.headers.get("authorization") != self.authorization:
            status = self.failure or 401
            return status, {"error_code": status, "message": "no"}
        url = urlsplit(request.path)
        match [unquote(part) for part in url.path.split("/")[1:]]:
            case ["subjects", subject] | ["subjects", subject, "versions"]:
                return 200, self.register(subject, json.loads(body))
            case ["subjects", subject, "versions", version]:
                return self._find(url.query, subject=subject, version=int(version))
            case ["schemas", "ids", number]:
                return self._find(url.query, id=int(number))
            case ["schemas", "guids", guid] if self.knows_guids:
                return self._find(url.query, guid=guid)
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def register(self, subject, schema):
        versions = [known for known in self.schemas if known["subject"] == subject]
        for known in versions:
            if known["schema"] == schema["schema"]:
                return known
        number = len(self.schemas) + 1
        names = {"id": number, "guid": str(uuid.UUID(int=number << 64)), "subject": subject}
        self.schemas.append(schema | names | {"version": len(versions) + 1})
        return self.schemas[-1]

    def _find(self, query, **wanted):
        for known in self.schemas:
            if wanted.items() <= known.items():
                found = dict(known)
                # As the real one does, it omits the default type and gives Protobuf as text.
                if found.get("schemaType") == "AVRO":
                    del found["schemaType"]
                serialized = self.serializes and "format=serialized" in query
                if found.get("schemaType") == "PROTOBUF" and not serialized:
                    found["schema"] = 'syntax = "proto3";'
                return 200, found
        return 404, {"error_code": 40403, "message": "Schema not found"}


@contextmanager
def running_registry():
    registry = StandIn()
    with serving(registry) as registry.url:
        yield registry

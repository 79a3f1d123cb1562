"""An HTTP receiver that keeps what is posted to it."""

import json
from http.server import BaseHTTPRequestHandler

import pytest

from tests.services.programs import LocalServer


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append((self.path, body))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")

    def do_GET(self):
        """A page, for a browser to be on another origin."""
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(b"<p>elsewhere")

    def log_message(self, *_):
        pass


class Webhook(LocalServer):
    """A context manager. `received` lists the path and the JSON body of each request."""

    def __init__(self):
        super().__init__(Receiver)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []

    def alerts(self, path, status="firing"):
        """The alerts that Alertmanager has sent to `path`."""
        bodies = [body for posted_to, body in self.received if posted_to == path]
        return [alert for body in bodies for alert in body["alerts"] if alert["status"] == status]

    def notifications(self, status="firing"):
        """Each notification with this status, as its path and its alerts that have that status."""
        return [
            (path, [alert for alert in body["alerts"] if alert["status"] == status])
            for path, body in self.received
            if body["status"] == status
        ]


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server

"""A stand-in for fairmon's /metrics, for rules that need a state which is slow to reach."""

from http.server import BaseHTTPRequestHandler

from prometheus_client import CollectorRegistry, Metric, generate_latest

from tests.services.programs import LocalServer


class Scraped(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = CollectorRegistry()
        registry.register(self.server)
        self.send_response(200)
        self.send_header("content-type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(generate_latest(registry))

    def log_message(self, *_):
        pass


class Exporter(LocalServer):
    """A context manager. `samples()` gives each name without "fairmon_", its labels and value."""

    def __init__(self, samples):
        super().__init__(Scraped)
        self.address, self.samples = f"127.0.0.1:{self.server_port}", samples

    def collect(self):
        families = {}
        for name, labels, value in self.samples():
            family = families.setdefault(name, Metric(f"fairmon_{name}", name, "gauge"))
            family.add_sample(family.name, labels, value)
        return families.values()

"""Stands in for a paging service: prints what Alertmanager posts. Usage: pager.py HOST PORT"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Pager(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        notification = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for alert in notification["alerts"]:
            print(f"[{alert['status'].upper()}] to {notification['receiver']}")
            for part in ("summary", "description", "incident_url", "runbook_url"):
                if text := alert["annotations"].get(part):
                    print(f"  {text}", flush=True)
        self.send_response(204)
        self.end_headers()

    def log_request(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    HTTPServer((sys.argv[1], int(sys.argv[2])), Pager).serve_forever()

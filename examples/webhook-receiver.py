"""Prints what the example fleet's webhook sends. Run it, and then `berth webhook test oncall`."""

from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        print(self.rfile.read(int(self.headers["Content-Length"])).decode(), flush=True)
        self.send_response(204)
        self.end_headers()


with suppress(KeyboardInterrupt):
    HTTPServer(("127.0.0.1", 8490), Receiver).serve_forever()

"""The service that moves: one copy of it, on a VM or in a Pod."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

PORT = 8080
DRAIN = 10
"""Seconds for which it serves on after it is told to go. The caches add up to 3."""


class Application(HTTPServer):
    """Answers with its own address. Once stopped, it refuses connections as a dead host would."""

    def __init__(self, address: str) -> None:
        super().__init__((address, PORT), _Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)  # `server_bind` would look the address up in DNS.
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = self.server.server_address[0].encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass

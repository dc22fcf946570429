"""A loopback server that answers with whatever bytes a test gives it."""

import contextlib
import socketserver
import threading
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes
    client_port: int


def answer(status=200, body=b"", **headers):
    headers = {"Content-Length": len(body), **headers}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} Scripted\r\n{lines}\r\n".encode() + body


class ScriptedServer(socketserver.ThreadingTCPServer):
    """Gives each answer in turn, and repeats the last.

    An answer is bytes, or a function that writes to the connection, which is then closed.
    """

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, *answers, tls=None, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_address[1]}"
        self.answers = list(answers)
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, dict(self.headers), body, self.client_address[1])
        self.server.requests.append(request)
        answers = self.server.answers
        reply = answers.pop(0) if len(answers) > 1 else answers[0]
        if callable(reply):
            self.close_connection = True
            reply(self.connection)
        else:
            self.wfile.write(reply)

    do_PUT = do_POST = do_DELETE = do_GET

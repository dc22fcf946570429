"""A PDM controller: it tells each Pod's addresses on its network planes."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Pdm(ThreadingHTTPServer):
    """A Pod that was not given planes gets 404."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers = {}
        self.held = []
        self.stalled = set()
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def attach(self, namespace, pod, **planes):
        ips = [{"network_plane_name": name, "ip_address": ip} for name, ip in planes.items()]
        self.answers[f"/nw/v1/tenants/{namespace}/pods/{pod}"] = {"pod": {"name": pod, "ips": ips}}

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        pod = self.path.rpartition("/")[2]
        if pod in self.server.stalled:
            self.server.held.append(pod)
            self.server.released.wait()
        answer = self.server.answers.get(self.path)
        with contextlib.suppress(OSError):
            self.send_response(200 if answer else 404)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass

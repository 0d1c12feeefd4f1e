"""A proxy between an extender and the real API server, to put faults in."""

import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

from loadtests.rig.processes import loopback_session


class Watch:
    def __init__(self, connection):
        self.connection, self.silent = connection, False


class Proxy(ThreadingHTTPServer):
    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.plane, self.url = plane, f"http://127.0.0.1:{self.server_port}"
        self.refusing = None  # the status that every new request gets
        self.statuses = []  # of the API server's own answers
        self.errors = []  # its ERROR events
        self.watches, self.closed = set(), threading.Event()

    def silence_watches(self):
        """Those that are open now deliver nothing more, not even their end."""
        for watch in list(self.watches):
            watch.silent = True
            with suppress(OSError):  # a blank line, so that the silence starts now for a quiet kind too
                watch.connection.sendall(b"1\r\n\n\r\n")

    def cut_watches(self):
        for watch in list(self.watches):
            with suppress(OSError):
                watch.connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        proxy, watch = self.server, Watch(self.connection)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "watch=" in self.path:  # before the refusal is looked at, so that none slips between the two
            proxy.watches.add(watch)
        with suppress(OSError, requests.RequestException):
            if status := proxy.refusing:
                self.begin(status, {"Retry-After": "1"} if status == 429 else {})
            else:
                self.relay(body, watch)
            if watch.silent:
                proxy.closed.wait()
            self.wfile.write(b"0\r\n\r\n")
        proxy.watches.discard(watch)

    do_GET = do_POST = do_PATCH = forward

    def relay(self, body, watch):
        proxy, plane = self.server, self.server.plane
        headers = {key: self.headers[key] for key in ("Authorization", "Content-Type")}
        options = {"headers": headers, "data": body, "verify": str(plane.folder / "ca.pem"), "stream": True}
        with (
            loopback_session() as http,
            http.request(self.command, plane.url + self.path, **options) as answer,
        ):
            proxy.statuses.append(answer.status_code)
            self.begin(answer.status_code, {})
            for piece in answer.iter_content(None):
                if piece.startswith(b'{"type":"ERROR"'):
                    proxy.errors.append(piece.decode())
                if not watch.silent:
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))

    def begin(self, status, headers):
        self.send_response(status)
        for key, value in (headers | {"Transfer-Encoding": "chunked", "Connection": "close"}).items():
            self.send_header(key, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def proxying(plane):
    with Proxy(plane) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closed.set()
            proxy.shutdown()

"""A proxy on loopback that makes a sound server slow or wrong."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from loadtests.rig.processes import loopback_session


@contextmanager
def spoiling(url, spoil, sent=None):
    """`spoil` is given each verb's path and reply, and may change it. `sent` gets the URLs."""
    sent = [] if sent is None else sent

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(loopback_session().get(url + self.path).content)

        def do_POST(self):
            sent.append(self.path)
            body = self.rfile.read(int(self.headers["Content-Length"]))
            spoil(self.path.partition("?")[0], reply := loopback_session().post(url + self.path, body).json())
            self.answer(json.dumps(reply).encode())

        def answer(self, body):
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"--host=http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()

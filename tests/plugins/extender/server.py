"""An extender on loopback, with scripted answers."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Extender(ThreadingHTTPServer):
    """Each keyword is a verb and its answer: JSON data, bytes, an HTTP status, a status and a location, or a
    function of the request that returns one of those. `requests` has each verb and body that came. `closing`
    is set at the end. `hung_up` is released as each connection ends."""

    def __init__(self, tls=None, keep_alive=False, **answers):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/api/"
        self.answers, self.requests, self.closing = answers, [], threading.Event()
        self.keep_alive, self.hung_up = keep_alive, threading.Semaphore(0)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        self.protocol_version = "HTTP/1.1" if self.server.keep_alive else "HTTP/1.0"
        super().handle()
        self.server.hung_up.release()

    def do_POST(self):
        verb = self.path.removeprefix("/api/")
        request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.server.requests.append((verb, request))
        answer = self.server.answers[verb]
        answer = answer(request) if callable(answer) else answer
        answer, location = answer if isinstance(answer, tuple) else (answer, None)
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        with suppress(OSError):
            self.send_response(answer if isinstance(answer, int) else 200)
            self.send_header("Content-Length", str(len(body)))
            if location:
                self.send_header("Location", location)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass

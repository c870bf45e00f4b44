"""An admission webhook on loopback, with which a test holds up or fails an API server's writes."""

import json
import secrets
import ssl
from base64 import b64encode
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

from tests.cluster.control_plane import ApiError, wait_until

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


class Webhook(ThreadingHTTPServer):
    """Requests that are `held` wait until `released` is set. `seen` has the names in those, as they come."""

    request_queue_size = 256

    def __init__(self, plane, held, status):
        super().__init__(("127.0.0.1", 0), _Review)
        self.held, self.status, self.seen = held, status, []
        self.released, self.is_called = Event(), False
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        plane.ca.issue_cert("127.0.0.1").configure_cert(tls)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)


class _Review(BaseHTTPRequestHandler):
    def do_POST(self):
        request, status = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"], 200
        self.server.is_called = True
        if request["kind"]["kind"] != "ConfigMap" and self.server.held(request):
            self.server.seen.append(request["name"])
            self.server.released.wait(30)
            status = self.server.status
        answer = {"uid": request["uid"], "allowed": True}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": answer}
        with suppress(OSError):  # the API server may have given up
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def webhook(plane, resource, held=lambda request: True, *, status=200):
    """It sees every write to a core resource, such as ``pods/binding``. A held one gets this `status`."""

    def is_in_force():
        with suppress(ApiError):
            plane.request("POST", "/api/v1/namespaces/default/configmaps?dryRun=All", {"metadata": named})
        return server.is_called

    named = {"name": f"hook-{secrets.token_hex(4)}"}
    with Webhook(plane, held, status) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"]}
        hook = {
            "name": "hold.example.com",
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}",
                "caBundle": b64encode(plane.ca.cert_pem.bytes()).decode(),
            },
            "rules": [rule | {"resources": [resource, "configmaps"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        plane.request("POST", _CONFIGURATIONS, {"metadata": named, "webhooks": [hook]})
        try:
            wait_until(is_in_force)
            yield server
        finally:
            server.released.set()
            plane.request("DELETE", f"{_CONFIGURATIONS}/{named['name']}")
            server.shutdown()

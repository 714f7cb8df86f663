"""/metrics, /healthz and /readyz."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest

_TEXT = "text/plain; version=0.0.4; charset=utf-8"


def serve(
    host: str, port: int, registry: CollectorRegistry, alive: Callable[[], bool], ready: Callable[[], bool]
) -> ThreadingHTTPServer:
    """An empty host is every interface, of both IP families where the machine has them."""
    probes = {"/healthz": alive, "/readyz": ready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                status, body = HTTPStatus.OK, generate_latest(registry)
            elif path in probes:
                status, body = (HTTPStatus.OK, b"ok\n") if probes[path]() else (HTTPStatus.SERVICE_UNAVAILABLE, b"no\n")
            else:
                status, body = HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n"
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", _TEXT)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            """Probes and scrapes would drown the log."""

    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    # Binding through HTTPServer would look up the host's name, and DNS may be the very thing that is broken.
    server = ThreadingHTTPServer((host, port), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = socket.create_server((host, port), family=family, dualstack_ipv6=both)
    threading.Thread(target=server.serve_forever, args=(60,), name="endpoints", daemon=True).start()
    return server

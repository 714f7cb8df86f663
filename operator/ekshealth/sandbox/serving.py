"""The small threaded HTTP server behind the stand-ins."""

import contextlib
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Message
    body: bytes


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "application/json"})


Application = Callable[[Request], Reply]


def converse(connection: socket.socket, application: Application, tls: ssl.SSLContext | None = None) -> None:
    """Answer HTTP requests on one connection until the client leaves."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1

        def answer(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = application(Request(self.command, self.path, self.headers, body))
            self.send_response_only(reply.status)
            for name, value in {**reply.headers, "Content-Length": str(len(reply.body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)

        do_GET = do_POST = do_PUT = do_DELETE = answer

        def log_message(self, format: str, *args: Any) -> None:
            """The terminal belongs to the sandbox's user."""

    with contextlib.suppress(OSError), tls.wrap_socket(connection, server_side=True) if tls else connection as stream:
        Handler(stream, ("", 0), None)  # type: ignore[arg-type]


class Listener(socketserver.ThreadingTCPServer):
    """Hands each connection to a function, on a free loopback port or on a Unix socket."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, serve: Callable[[socket.socket], None], path: str | None = None) -> None:
        self._serve = serve
        self.address_family = socket.AF_UNIX if path else socket.AF_INET
        super().__init__(path or ("127.0.0.1", 0), socketserver.BaseRequestHandler)  # type: ignore[arg-type]
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    @property
    def port(self) -> int:
        return self.server_address[1]

    def finish_request(self, request: Any, client_address: Any) -> None:
        if self.address_family == socket.AF_INET:
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._serve(request)

    def close(self) -> None:
        self.shutdown()
        self.server_close()

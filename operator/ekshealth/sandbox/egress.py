"""The API server's only way out, so that it can never dial an address from a fixture.

Its calls to nodes, pods, Services and webhooks all arrive here as HTTP CONNECT requests on a Unix socket.
Loopback is relayed, the kubelet stand-in answers for its nodes, and everything else is refused.
"""

import contextlib
import select
import socket
import ssl
from collections.abc import Callable
from pathlib import Path

from ekshealth.sandbox.serving import Application, Listener, converse

KUBELET_PORT = 10250


class Egress:
    def __init__(self, path: Path, tls: ssl.SSLContext) -> None:
        self.path = path
        self.refused: list[str] = []
        self.kubelet_at: Callable[[str], Application | None] = lambda address: None
        self._tls = tls
        self._listener = Listener(self._serve, str(path))

    def close(self) -> None:
        self._listener.close()

    def _serve(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError):
            target = _read_target(client)
            host, _, port = target.rpartition(":")
            if host in ("127.0.0.1", "localhost"):
                with socket.create_connection(("127.0.0.1", int(port))) as server:
                    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                    _relay(client, server)
            elif port == str(KUBELET_PORT) and (kubelet := self.kubelet_at(host.strip("[]"))):
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                converse(client, kubelet, self._tls)
            else:
                self.refused.append(target)
                client.sendall(b"HTTP/1.1 502 The sandbox reaches only loopback\r\nContent-Length: 0\r\n\r\n")


def _read_target(client: socket.socket) -> str:
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (received := client.recv(4096)):
            raise ConnectionError("closed before the request ended")
        head += received
    return head.split()[1].decode()


def _relay(one: socket.socket, other: socket.socket) -> None:
    peers = {one.fileno(): (one, other), other.fileno(): (other, one)}
    poller = select.poll()
    for descriptor in peers:
        poller.register(descriptor, select.POLLIN)
    while True:
        for descriptor, _ in poller.poll():
            source, sink = peers[descriptor]
            if not (data := source.recv(65536)):
                return
            sink.sendall(data)

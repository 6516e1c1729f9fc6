"""A small HTTP proxy on loopback, which forwards every connection to one loopback port."""

import base64
import contextlib
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class Proxy:
    """`heads` holds the request line and headers that opened each connection, as text."""

    def __init__(self, target_port, login=None):
        self.target_port = target_port
        self.credentials = login and base64.b64encode(login.encode()).decode()
        self.heads = []
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler)
        self._server.daemon_threads = True
        self._server.proxy = self
        self.address = f"127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0  # so that the body stays in the socket

    def handle(self):
        proxy = self.server.proxy
        lines = []
        while line := self.rfile.readline().decode().rstrip():
            lines.append(line)
        if not lines:
            return
        proxy.heads.append("\n".join(lines))
        with contextlib.suppress(OSError):
            if proxy.credentials and f"Proxy-Authorization: Basic {proxy.credentials}" not in lines:
                self._refuse()
            else:
                self._forward(lines, proxy.target_port)

    def _refuse(self):
        self.wfile.write(b"HTTP/1.1 407 Who\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
        # Closing with the body unread would reset the connection, and lose the answer.
        while self.connection.recv(65536):
            pass

    def _forward(self, lines, port):
        method, target, version = lines[0].split()
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                # Only a connection's first request is rewritten, so it must be the only one.
                headers = [line for line in lines[1:] if not line.startswith("Proxy-")]
                head = [f"{method} {urlsplit(target).path} {version}", "Connection: close"]
                upstream.sendall("\r\n".join([*head, *headers, "", ""]).encode())
            _relay(self.connection, upstream)


def _relay(one, other):
    while True:
        for source in select.select([one, other], [], [])[0]:
            data = source.recv(65536)
            if not data:
                return
            (other if source is one else one).sendall(data)

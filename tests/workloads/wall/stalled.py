"""Threads that wait for a reply on a socket with a timeout, which Python does in poll."""

import socket
import threading
import time


def query_database(client: socket.socket) -> None:
    client.settimeout(60)
    client.recv(1)


pairs = [socket.socketpair() for _ in range(12)]
for client, _ in pairs:
    threading.Thread(target=query_database, args=(client,)).start()
time.sleep(0.4)
for _, server in pairs:
    server.send(b"x")

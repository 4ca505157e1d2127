"""Stores on Memcached, over plain sockets. Arguments: the server, and a variant."""

import hashlib
import socket
import sys
from collections import deque
from urllib.parse import urlsplit

from ratetwin_adapter import Call, Opening, serve


class Plain:
    """Correct. Each hit sends a command that has no reply, and then one that has."""

    def __init__(self, opening: Opening) -> None:
        self.opening, self.address = opening, urlsplit(opening.endpoint)
        self.idle: deque[socket.socket] = deque()

    def hit(self, call: Call) -> int:
        name = f"{self.opening.namespace} {call.now // self.opening.window_ms} {call.key}"
        key = hashlib.sha256(name.encode()).hexdigest()
        try:
            connection = self.idle.popleft()
        except IndexError:
            connection = socket.create_connection((self.address.hostname, self.address.port))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            # Memcached goes by the real clock, so the entry must outlast the case and not the window.
            connection.sendall(f"add {key} 0 3600 1 noreply\r\n0\r\n".encode())
            connection.sendall(f"incr {key} 1\r\n".encode())
            with connection.makefile("rb") as replies:
                reply = replies.readline()
            if not reply.endswith(b"\n"):
                raise ConnectionError("the connection closed")
        except OSError:
            self.give_up(connection)
            raise
        self.idle.append(connection)
        return int(reply)

    def give_up(self, connection: socket.socket) -> None:
        connection.close()

    def close(self) -> None:
        while self.idle:
            self.idle.pop().close()


POOL: deque[socket.socket] = deque()


class Lazy(Plain):
    """Correct. Its pool outlives each case, and keeps a dead connection until that fails a second call."""

    def __init__(self, opening: Opening) -> None:
        super().__init__(opening)
        self.idle = POOL

    def give_up(self, connection: socket.socket) -> None:
        if connection.fileno() >= 0:
            connection.close()
            self.idle.append(connection)

    def close(self) -> None:
        pass


class Stuck(Plain):
    """Never replaces a dead connection."""

    def give_up(self, connection: socket.socket) -> None:
        self.idle.append(connection)


class Resending(Plain):
    def hit(self, call: Call) -> int:
        try:
            return super().hit(call)
        except OSError:
            return super().hit(call)


class Bypassing(Plain):
    """Connects to the server itself, where no fault can reach it."""

    def __init__(self, opening: Opening) -> None:
        super().__init__(opening)
        self.address = urlsplit(f"//{sys.argv[1]}")


STORES = {store.__name__.lower(): store for store in (Plain, Lazy, Stuck, Resending, Bypassing)}
serve(
    STORES[sys.argv[2]],
    can=["burst", "clients"],
    profile={"backend": "tcp", "server": sys.argv[1], "late_ms": 5_000},
)

"""Small stores on Redis: `redis_stores.py NAME PROFILE`, with the profile in JSON."""

import json
import socket
import sys
import time
from typing import Any
from urllib.parse import urlsplit

from redis import Redis
from redis.backoff import NoBackoff
from redis.client import Pipeline
from redis.retry import Retry

from ratetwin_adapter import Call, NotApplied, Opening, serve

GRACE_MS = 5000


class Plain:
    """Correct. Each of the others changes it in one way."""

    def __init__(self, opening: Opening) -> None:
        self.window_ms, self.endpoint = opening.window_ms, urlsplit(opening.endpoint)
        self.redis: Any = Redis.from_url(opening.endpoint, retry=Retry(NoBackoff(), 0))

    def entry(self, call: Call) -> str:
        return f"{call.now // self.window_ms}:{call.key}"

    def expiry(self, call: Call) -> int:
        return (call.now // self.window_ms + 1) * self.window_ms + GRACE_MS

    def counting(self, call: Call) -> Pipeline:
        commands: Pipeline = self.redis.pipeline()
        commands.incr(self.entry(call))
        commands.pexpireat(self.entry(call), self.expiry(call))
        return commands

    def hit(self, call: Call) -> int:
        return int(self.counting(call).execute()[0])

    def close(self) -> None:
        self.redis.close()


class RefundsInTwoSteps(Plain):
    """Broken: two refunds at once take the count below 0."""

    def refund(self, call: Call) -> None:
        if int(self.redis.get(self.entry(call)) or 0) > 0:
            self.redis.decr(self.entry(call))


class RefundsInOneStep(Plain):
    def refund(self, call: Call) -> None:
        script = "if tonumber(redis.call('get', KEYS[1]) or 0) > 0 then redis.call('decr', KEYS[1]) end"
        self.redis.eval(script, 1, self.entry(call))


class HangsUpAfterATimeOut(Plain):
    link: socket.socket | None = None
    hangs_up_after: type[OSError] = OSError

    def hit(self, call: Call) -> int:
        script = "local n = redis.call('incr', KEYS[1]) redis.call('pexpireat', KEYS[1], ARGV[1]) return n"
        words = [word.encode() for word in ("EVAL", script, "1", self.entry(call), str(self.expiry(call)))]
        address = self.endpoint.hostname, self.endpoint.port or 0
        self.link = self.link or socket.create_connection(address, timeout=0.2)
        try:
            self.link.sendall(b"*5\r\n" + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words))
            reply = b""
            while not reply.endswith(b"\n"):
                if not (byte := self.link.recv(1)):
                    raise ConnectionError
                reply += byte
        except self.hangs_up_after:
            self.close()
            raise
        return int(reply[1:])

    def close(self) -> None:
        if self.link:
            self.link.close()
        self.link = None


class KeepsItsSocket(HangsUpAfterATimeOut):
    """Broken: after a time-out, each hit reads the reply to the one before it."""

    hangs_up_after = ConnectionError


class Breaker(Plain):
    """After three failures in a row, it fails at once for a second of the monotonic clock."""

    failures, closes_at = 0, 0.0

    def now(self) -> float:
        return time.monotonic()

    def hit(self, call: Call) -> int:
        if self.now() < self.closes_at:
            raise NotApplied("the breaker is open")
        try:
            count = super().hit(call)
        except Exception:
            self.failures += 1
            if self.failures >= 3:
                self.closes_at = self.now() + 1
            raise
        self.failures = 0
        return count


class BreakerByDate(Breaker):
    def now(self) -> float:
        return time.time()


class KeepsATotal(Plain):
    """One of its entries is no counter, and never expires."""

    def hit(self, call: Call) -> int:
        commands = self.counting(call)
        commands.incr("stats")
        return int(commands.execute()[0])


store, profile = globals()[sys.argv[1]], json.loads(sys.argv[2])
profile["backend"] = "redis"
serve(store, can=["burst", "clients"] if hasattr(store, "refund") else [], profile=profile)

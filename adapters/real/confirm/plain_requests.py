"""usage: plain_requests.py obey|flood PORT

Sends a service that allows 5 requests plain ones, on the real clock. Exits with 0 only if the fault shows.
"""

import sys
import time
from contextlib import closing
from http.client import HTTPConnection

PORT = int(sys.argv[2])


def get(source: str = "127.0.0.1") -> tuple[int, str | None]:
    with closing(HTTPConnection("127.0.0.1", PORT, source_address=(source, 0))) as connection:
        connection.request("GET", "/login")
        reply = connection.getresponse()
        return reply.status, reply.getheader("Retry-After")


def reach_the_limit() -> str | None:
    return next(wait for status, wait in (get() for _ in range(100)) if status == 429)


def obey() -> bool:
    """A client waits as long as it is told to, and is refused again.

    Flask-Limiter's wait is short only if a refusal comes earlier in its second than the window opened.
    """
    time.sleep((0.85 - time.time()) % 1)
    reach_the_limit()
    time.sleep(0.2)
    time.sleep(int(reach_the_limit() or ""))
    return get()[0] == 429


def flood() -> bool:
    """A refused caller is let in, within its minute, once other callers have come."""
    began = time.monotonic()
    reach_the_limit()
    for number in range(300):
        get(f"127.1.{number // 200}.{1 + number % 200}")
    return get()[0] == 200 and time.monotonic() - began < 50


sys.exit(0 if {"obey": obey, "flood": flood}[sys.argv[1]]() else 1)

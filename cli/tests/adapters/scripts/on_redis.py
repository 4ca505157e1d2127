"""Stores on Redis, with a client of their own. Usage: on_redis.py KIND [PROFILE]."""

import json
import socket
import sys
import time
from io import BufferedRWPair
from typing import Any
from urllib.parse import urlsplit

from serving import Json, Unapplied, serve

KIND = sys.argv[1]
SCRIPT = """
local count = redis.call('HINCRBY', KEYS[1], 'used', 1)
if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return {count, redis.call('PTTL', KEYS[1])}
"""
idle: list[BufferedRWPair] = []
cut_at = [0.0]


def read(link: BufferedRWPair) -> Any:
    line = link.readline()
    if not line:
        cut_at[0] = time.monotonic()
        raise ConnectionError("the connection closed")
    kind, rest = line[:1], line[1:-2]
    if kind == b"-":
        raise Unapplied(rest.decode())
    if kind == b"+" or (rest == b"-1" and kind != b":"):
        return None
    if kind == b"*":
        return [read(link) for _ in range(int(rest))]
    return link.read(int(rest) + 2)[:-2] if kind == b"$" else int(rest)


def connect(endpoint: str) -> BufferedRWPair:
    wait = {"reconnects-slowly": 0.03, "never-reconnects": float("inf")}.get(KIND, 0)
    if cut_at[0] and time.monotonic() < cut_at[0] + wait:
        raise Unapplied("not connected")
    try:
        return idle.pop()
    except IndexError:
        with socket.create_connection(("127.0.0.1", urlsplit(endpoint).port or 0)) as connection:
            return connection.makefile("rwb")


def send(opening: Json, *commands: list[object]) -> Any:
    """The reply to the last of the commands. A connection that gave trouble is not used again."""
    link = connect(opening["endpoint"])
    for command in commands:
        words = [str(word).encode() for word in command]
        link.write(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words))
    link.flush()
    reply = [read(link) for _ in commands][-1]
    idle.append(link)
    return reply


def hit(opening: Json, request: Json) -> Json:
    length, now = opening["window_ms"], request["now"]
    if KIND == "script":
        count, left = send(opening, ["EVAL", SCRIPT, 1, f"{opening['namespace']}/{request['key']}", length])
        return {"count": count, "reset_at": now + left}

    end = (now // length + 1) * length
    key = f"{opening['namespace']}/{end}/{request['key']}"
    life = {"early-expiry": max(1, length // 2), "late-expiry": 20 * length + 100_000}.get(
        KIND, length + 10_000
    )
    counting: list[list[object]] = [["MULTI"], ["INCR", key], ["PEXPIRE", key, life], ["EXEC"]]
    if KIND == "read-then-write":
        count = int(send(opening, ["GET", key]) or 0) + 1
        send(opening, ["SET", key, count, "PX", life])
    elif KIND == "expiry-apart":
        count = send(opening, ["INCR", key])
        try:
            send(opening, ["PEXPIRE", key, life])
        except Unapplied as error:
            raise ConnectionError(error) from error
    else:
        try:
            count = send(opening, *counting)[0]
        except ConnectionError:
            if KIND != "resends":
                raise
            count = send(opening, *counting)[0]
    return {"count": count, "reset_at": end}


def call(opening: Json, request: Json) -> Json:
    return {"size": send(opening, ["DBSIZE"])} if request.get("op") == "size" else hit(opening, request)


def opened(_: Json) -> None:
    if KIND == "never-reconnects":
        cut_at[0] = 0


profile = {"backend": "redis", **json.loads(sys.argv[2] if len(sys.argv) > 2 else "{}")}
can = ["burst", "clients", "size"] if KIND == "script" else ["burst", "clients"]
serve({"name": KIND, "can": can, "profile": profile}, opened, call)

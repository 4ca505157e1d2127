"""Stores with one quirk each, which a careless verdict would get wrong. Usage: quirks.py QUIRK [HELLO]."""

import json
import sys
import time
from collections import Counter

from serving import Json, serve

QUIRK = sys.argv[1]
counts: Counter[tuple[int, str]] = Counter()
openings: list[int] = []


def work(seconds: float) -> None:
    until = time.process_time() + seconds
    while time.process_time() < until:
        pass


def opened(opening: Json) -> None:
    counts.clear()
    openings.append(opening["now"])


def hit(opening: Json, request: Json) -> Json:
    now, length = request["now"], opening["window_ms"]
    if QUIRK == "sleeps":
        time.sleep(0.005)
    if QUIRK == "real-clock":
        now = int(time.time() * 1000)
    if QUIRK == "forgets-slowly":
        work(0.00002)
        if len(counts) > 1500:
            counts.clear()
    if QUIRK == "disk-full":
        raise OSError(28, "No space left on device")
    entry = now // length, request["key"]
    counts[entry] += 1
    count = counts[entry]
    if QUIRK == "needs-earlier-case" and now < max(openings[:-1], default=0):
        count *= 2
    replies: dict[str, Json] = {
        "allows-all": {"allowed": True},
        "misspelt": {"count": count, "alowed": True, "resetAt": 0},
        "real-clock": {"count": count, "reset_at": (entry[0] + 1) * length},
    }
    return replies.get(QUIRK, {"count": count})


if QUIRK == "starts-slowly":
    work(0.3)
serve({"name": QUIRK, **json.loads(sys.argv[2] if len(sys.argv) > 2 else "{}")}, opened, hit)

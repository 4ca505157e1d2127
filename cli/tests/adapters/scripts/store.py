"""A store written from the protocol alone, for any abilities and profile, with at most one fault.

Usage: store.py HELLO [FAULT [FILE]]. HELLO is merged into its greeting, and FILE gets every request.
"""

import json
import sys
from typing import Any

from windows import SECONDS

Json = dict[str, Any]

HELLO = {"protocol": 1, "name": "plain", **json.loads(sys.argv[1])}
FAULT = sys.argv[2] if len(sys.argv) > 2 else ""
PROFILE = HELLO.get("profile", {})
SHOWN = HELLO.get("shows", ["count", "allowed", "remaining", "reset_at"])
FIRST_HIT = PROFILE.get("anchor") == "first-hit"
OLD_BOUNDARY = (PROFILE.get("boundary") == "old") != (FAULT == "boundary")


class Store:
    def __init__(self, opening: Json) -> None:
        self.length, self.limit = opening["window_ms"], opening["limit"]
        self.counts: dict[tuple[str, int, int], int] = {}
        self.ends: dict[tuple[str, int], int] = {}
        self.now = 0

    def entry(self, request: Json, length: int) -> tuple[str, int, int]:
        key, now = request["key"], request["now"]
        key = key.lower() if FAULT == "case" else key
        if not FIRST_HIT:
            return key, length, (max(now - OLD_BOUNDARY, -1) // length + 1) * length
        end = self.ends.get((key, length), -1)
        return key, length, end if now < end + OLD_BOUNDARY else now + length

    def add(self, entry: tuple[str, int, int], cost: int) -> None:
        capacity = PROFILE.get("capacity", 500 if FAULT == "evicts" else sys.maxsize)
        if len(self.ends) >= capacity and entry[:2] not in self.ends:
            self.reset({})
        self.ends[entry[:2]] = entry[2]
        self.counts[entry] = self.counts.get(entry, 0) + cost

    def hit(self, request: Json) -> Json:
        if len(request["key"].encode()) > PROFILE.get("key_max_bytes", sys.maxsize):
            return {"error": "the key is too long", "applied": False}
        self.now = max(self.now, request["now"])
        entry, cost = self.entry(request, self.length), 1 if FAULT == "cost" else request.get("cost", 1)
        allowed = self.counts.get(entry, 0) + cost <= self.limit
        if allowed or PROFILE.get("charges") != "admitted":
            self.add(entry, cost)
        count = self.counts.get(entry, 0)
        reset_at = entry[2] + -entry[2] % (PROFILE.get("reset_slack_ms", 0) + 1)
        known = {
            "count": count,
            "allowed": allowed,
            "remaining": max(0, self.limit - count),
            "reset_at": reset_at,
        }
        return {field: known[field] for field in SHOWN}

    def burst(self, request: Json) -> Json:
        if FAULT == "burst":
            before, replies = dict(self.counts), []
            for hit in request["hits"]:
                self.counts = dict(before)
                replies.append(self.hit(hit))
            return {"replies": replies}
        calls = request["hits"]
        if FAULT == "overlap" and [call.get("op") for call in calls] == ["refund"] * len(calls):
            return {"replies": [self.refund(calls[0])] * len(calls)}
        return {"replies": [getattr(self, call.get("op", "hit"))(call) for call in reversed(calls)][::-1]}

    def check(self, request: Json) -> Json:
        self.now = max(self.now, request["now"])
        windows = reversed(SECONDS) if FAULT == "policy" else SECONDS
        for window in windows:
            cap, entry = request["policy"].get(window), self.entry(request, SECONDS[window] * 1000)
            if cap and self.counts.get(entry, 0) >= cap:
                return {"allowed": False, "window": window, "limit": cap, "reset_at": entry[2]}
            if cap:
                self.add(entry, 1)
        return {"allowed": True}

    def peek(self, request: Json) -> Json:
        entry = self.entry(request, self.length)
        if FAULT == "peek":
            self.add(entry, 0)
        return {"count": self.counts.get(entry, 0)}

    def refund(self, request: Json) -> Json:
        entry = self.entry(request, self.length)
        if entry in self.counts and (self.counts[entry] > 0 or FAULT == "refund"):
            self.counts[entry] -= 1
        return {}

    def forget(self, request: Json) -> Json:
        def stays(key: str) -> bool:
            return not key.startswith(request["key"]) if FAULT == "forget" else key != request["key"]

        self.counts = {entry: count for entry, count in self.counts.items() if stays(entry[0])}
        self.ends = {entry: end for entry, end in self.ends.items() if stays(entry[0])}
        return {}

    def reset(self, _: Json) -> Json:
        if FAULT != "reset":
            self.counts, self.ends = {}, {}
        return {}

    def size(self, _: Json) -> Json:
        oldest = 0 if FAULT == "size" else self.now - PROFILE.get("retain_ms", 0) - OLD_BOUNDARY
        return {"size": sum(end > oldest for _, _, end in self.counts)}


def main() -> None:
    stores: list[Store] = []
    for line in sys.stdin.buffer:
        for file in sys.argv[3:]:
            with open(file, "ab") as record:  # noqa: PTH123
                record.write(line)
        request, reply = json.loads(line), {}
        if request["op"] == "hello":
            reply = HELLO
        elif request["op"] == "open":
            stores = [Store(request) for _ in range(request["clients"] if FAULT == "clients" else 1)]
        else:
            reply = getattr(stores[request.get("client", 0) % len(stores)], request["op"])(request)
        print(json.dumps(reply), flush=True)


main()

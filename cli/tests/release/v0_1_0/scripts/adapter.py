"""Protocol 1 with no helper. Its argument is JSON: `can` and `profile` to declare, and a `behaviour`."""

import json
import socket
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Message = dict[str, Any]

SETTINGS: Message = json.loads(sys.argv[1])
PROFILE: Message = SETTINGS.get("profile", {})
BEHAVIOUR: Message = SETTINGS.get("behaviour", {})
MINUTES = {"perMin": 1, "per10Min": 10, "perHour": 60, "perDay": 1440, "perWeek": 10080, "perMonth": 43200}


class Store:
    def __init__(self, opening: Message) -> None:
        assert isinstance(opening["namespace"], str)
        assert isinstance(opening["now"], int)
        self.window_ms: int = opening["window_ms"]
        self.limit: int = opening["limit"]
        self.clients: int = opening["clients"]
        self.endpoint = urlsplit(opening["endpoint"] if "backend" in PROFILE else "")
        self.held: dict[str, tuple[int, int]] = {}
        self.checked: dict[tuple[str, str, int], int] = {}
        self.now = 0

    def current(self, call: Message) -> tuple[int, int]:
        """The end of the key's window, and its count."""
        now, late = call["now"], BEHAVIOUR.get("boundary") == "old"
        end, count = self.held.get(call["key"], (-1, 0))
        if now < end + late:
            return end, count
        start = now if BEHAVIOUR.get("anchor") == "first-hit" else now - now % self.window_ms
        return start + self.window_ms, 0

    def ask_backend(self) -> None:
        """Makes one read, which shows that the endpoint is served."""
        assert self.endpoint.hostname == "127.0.0.1"
        with socket.create_connection(("127.0.0.1", self.endpoint.port)) as backend:
            if PROFILE["backend"] == "redis":
                backend.sendall(b"EXISTS a\r\n")
                assert backend.makefile("rb").readline() == b":0\r\n"
                return
            body = json.dumps({"TableName": "absent", "Key": {"pk": {"S": "a"}}})
            head = f"POST / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {len(body)}"
            backend.sendall(f"{head}\r\nX-Amz-Target: DynamoDB_20120810.GetItem\r\n\r\n{body}".encode())
            assert b"ResourceNotFoundException" in backend.makefile("rb").read()

    def hit(self, call: Message) -> Message:
        assert call["client"] < self.clients
        if len(call["key"].encode()) > BEHAVIOUR.get("key_max_bytes", sys.maxsize):
            return {"error": "the key is too long", "applied": False}
        if "backend" in PROFILE:
            self.ask_backend()
        if call["key"] not in self.held and len(self.held) >= BEHAVIOUR.get("capacity", sys.maxsize):
            self.held.clear()
        self.now = call["now"]
        end, count = self.current(call)
        allowed = count + call.get("cost", 1) <= self.limit
        if allowed or BEHAVIOUR.get("charges") != "admitted":
            count += call.get("cost", 1)
        self.held[call["key"]] = end, count
        remaining, reset_at = max(self.limit - count, 0), end + BEHAVIOUR.get("reset_slack_ms", 0)
        return {"count": count, "allowed": allowed, "remaining": remaining, "reset_at": reset_at}

    def burst(self, call: Message) -> Message:
        return {"replies": [self.hit(hit) for hit in call["hits"]]}

    def peek(self, call: Message) -> Message:
        return {"count": self.current(call)[1]}

    def refund(self, call: Message) -> Message:
        end, count = self.current(call)
        if count:
            self.held[call["key"]] = end, count - 1
        return {}

    def forget(self, call: Message) -> Message:
        self.held.pop(call["key"], None)
        return {}

    def reset(self, _: Message) -> Message:
        self.held.clear()
        return {}

    def size(self, _: Message) -> Message:
        return {"size": sum(self.now < end + BEHAVIOUR.get("retain_ms", 0) for end, _ in self.held.values())}

    def check(self, call: Message) -> Message:
        for window in sorted(call["policy"], key=MINUTES.__getitem__):
            cap, length = call["policy"][window], MINUTES[window] * 60_000
            end = (call["now"] // length + 1) * length
            count = self.checked.get((call["key"], window, end), 0)
            if cap and count >= cap:
                return {"allowed": False, "window": window, "limit": cap, "reset_at": end}
            self.checked[call["key"], window, end] = count + bool(cap)
        return {"allowed": True}


def main() -> None:
    seen: set[str] = set()
    for line in sys.stdin:
        request = json.loads(line)
        if request["op"] not in seen:
            seen.add(request["op"])
            Path("ops.txt").write_text(" ".join(sorted(seen)))
        if request["op"] == "hello":
            assert request["protocol"] >= 1
            reply = {"protocol": 1, "name": "frozen", "can": SETTINGS.get("can", []), "profile": PROFILE}
        elif request["op"] == "open":
            store, reply = Store(request), {}
        else:
            reply = getattr(store, request["op"])(request)
        print(json.dumps(reply), flush=True)


main()

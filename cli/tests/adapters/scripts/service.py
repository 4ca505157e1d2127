"""usage: service.py HABIT LIMIT WINDOW_S

An HTTP service with a fixed window for each address, written on bare sockets so that it can misbehave.
"""

import contextlib
import json
import math
import os
import socketserver
import subprocess
import sys
import threading
import time
from pathlib import Path

HABIT, LIMIT, WINDOW = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
LOCK = threading.Lock()
counts: dict[str, tuple[float, int]] = {}


def now() -> float:
    if HABIT == "own-clock":
        return float(Path("/proc/uptime").read_text().split()[0])
    if HABIT == "whole-seconds":
        return int(time.time())
    return time.monotonic() if HABIT == "monotonic" else time.time()


def count(key: str) -> tuple[int, float]:
    """The key's count with this hit, and the time left in its window."""
    with contextlib.nullcontext() if HABIT == "races" else LOCK:
        end, hits = counts.get(key, (0.0, 0))
        if HABIT == "wraps-daily":
            end += (now() - end + WINDOW) // 86_400 * 86_400
        if (now() >= end and HABIT not in ("sleeper", "never-resets")) or not hits:
            end, hits = now() + WINDOW, 0
        if HABIT == "renews":
            end = now() + WINDOW
        if HABIT == "blocks" and hits == LIMIT:
            end = now() + 5 * WINDOW
        if HABIT == "races":
            time.sleep(0.005)
        counts[key] = (end, hits + 1)
    return hits + 1, end - now()


def clear_each_window() -> None:
    while True:
        time.sleep(WINDOW)
        with LOCK:
            counts.clear()


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            while line := self.rfile.readline().decode().strip():
                fields = iter(lambda: self.rfile.readline().decode().strip(), "")
                headers = {name.lower(): value for name, value in (it.split(": ", 1) for it in fields)}
                body = self.rfile.read(int(headers.get("content-length", 0))).decode()
                if not self.answer(line, headers, body):
                    return

    def reply(self, status: int, *fields: str) -> bool:
        head = [f"HTTP/1.1 {status} X", "Content-Length: 2", *fields]
        self.wfile.write("\r\n".join([*head, "", "ok"]).encode())
        return True

    def key(self, line: str, headers: dict[str, str], body: str) -> str:
        keys = {
            "by-header": headers.get("x-api-key", ""),
            "by-proxy": headers.get("x-forwarded-for", ""),
            "by-query": line.split()[1].partition("user=")[2],
            "login": json.loads(body)["user"] if HABIT == "login" else "",
            "one-count": "",
        }
        return str(keys.get(HABIT, self.client_address[0]))

    def answer(self, line: str, headers: dict[str, str], body: str) -> bool:
        """False to close the connection."""
        if HABIT == "redirects":
            return self.reply(302, f"Location: {os.environ['ELSEWHERE']}")
        if HABIT == "login" and (
            not line.startswith("POST") or headers["content-type"] != "application/json"
        ):
            return self.reply(405)
        if HABIT == "slow":
            time.sleep(0.03)
        hits, left = count(self.key(line, headers, body))
        if HABIT == "echoes":
            said = f"{headers['authorization']} {headers['cookie'].split('=')[1]} {body}"
            print(f"got {said} \x1b[2J", flush=True)
            return self.reply(200, f"X-RateLimit-Remaining: <b>\u202e {said}")
        if hits <= LIMIT and HABIT != "silent":
            return self.reply(
                401 if HABIT == "login" else 200, *(["X-RateLimit-Remaining: 0"] * (HABIT == "modest"))
            )
        return self.refuse(left)

    def refuse(self, left: float) -> bool:
        match HABIT:
            case "dies":
                print("out of patience", flush=True)
                os._exit(3)
            case "hangs" | "silent":
                threading.Event().wait()
            case "holds":
                time.sleep(left)
                return self.reply(200)
            case "closes":
                return False
            case "garbage":
                self.wfile.write(b"\x1b[2Jnot HTTP at all\r\n\r\n")
                return False
            case "endless" | "drips":
                self.wfile.write(b"HTTP/1.1 429 X\r\n\r\n")
                while True:
                    self.wfile.write(b"x" * (1 << 16 if HABIT == "endless" else 1))
                    time.sleep(0 if HABIT == "endless" else 0.01)
            case "endless-head":
                self.wfile.write(b"HTTP/1.1 429 X\r\n")
                while True:
                    self.wfile.write(b"X-More: " + b"x" * 1_000 + b"\r\n")
            case "sleeper" | "never-resets" | "own-clock":
                return self.reply(429)
            case "rounds-down":
                return self.reply(429, f"Retry-After: {math.floor(left)}")
        return self.reply(503 if HABIT == "unavailable" else 429, f"Retry-After: {math.ceil(left)}")


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True


if HABIT == "sleeper":
    threading.Thread(target=clear_each_window, daemon=True).start()
if HABIT == "daemon":
    # Neither is in the group of the process that was started, nor is its child any longer.
    if os.fork():
        sys.exit()
    os.setsid()
    helper = subprocess.Popen(["sleep", "600"], start_new_session=True)
    with Path(os.environ["PROCESSES"]).open("a") as listed:
        listed.write(f"{os.getpid()}\n{helper.pid}\n")
kind = socketserver.TCPServer if HABIT == "one-thread" else Server
with kind(("127.0.0.1", int(os.environ["PORT"])), Handler) as server:
    print(server.server_address[1], flush=True)
    server.serve_forever()

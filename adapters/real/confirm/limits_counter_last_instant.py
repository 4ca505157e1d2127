"""Calls limits directly, on a Redis of its own. Exits with 0 only if a key that has rested is refused."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from limits import RateLimitItemPerSecond
from limits.storage import RedisStorage
from limits.strategies import SlidingWindowCounterRateLimiter
from redis import Redis

KEYS = 100
ROUNDS = 10


def refuses_a_rested_key(socket: Path) -> bool:
    """Fills each key, and hits it again two windows later, in the millisecond in which it expires."""
    client, item = Redis(unix_socket_path=str(socket)), RateLimitItemPerSecond(10)
    limiter = SlidingWindowCounterRateLimiter(RedisStorage(f"redis+unix://{socket}"))
    client.flushall()
    entries = {str(key): f"LIMITS:{{{item.key_for(str(key))}}}" for key in range(KEYS)}
    for key, entry in entries.items():
        limiter.hit(item, key, cost=item.amount)
        assert client.exists(entry)
        time.sleep(0.005)
    for key, entry in entries.items():
        while client.pttl(entry) > 0:  # type: ignore[operator]
            pass
        if not limiter.hit(item, key):
            return True
    return False


with tempfile.TemporaryDirectory() as folder:
    socket = Path(folder, "redis.sock")
    command = ["redis-server", "--port", "0", "--unixsocket", str(socket), "--dir", folder, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout or () if "ready to accept connections" in line.lower())
            refused = any(refuses_a_rested_key(socket) for _ in range(ROUNDS))
        finally:
            server.kill()

print("right: allowed observed:", "refused" if refused else "allowed")
sys.exit(0 if refused else 1)

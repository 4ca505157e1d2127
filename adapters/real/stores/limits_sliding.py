"""The sliding strategies of limits, in memory and on Redis."""

import argparse
import threading
from typing import Literal

from limits import RateLimitItemPerSecond
from limits.storage import MemoryStorage, RedisStorage, Storage
from limits.strategies import MovingWindowRateLimiter, SlidingWindowCounterRateLimiter
from limits_common import redis_pool

from ratetwin_adapter import Answer, Call, Opening, Profile, serve

YEAR_2000_MS = 946_684_800_000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("strategy", choices=["moving-window", "sliding-window-counter"])
parser.add_argument("storage", choices=["memory", "Redis"])
parser.add_argument("--with", dest="extra", choices=["size", "first-window", "burst"])
arguments = parser.parse_args()
is_log, on_redis = arguments.strategy == "moving-window", arguments.storage == "Redis"


class Sliding:
    def __init__(self, opening: Opening) -> None:
        self.pool = redis_pool(opening.endpoint) if on_redis else None
        self.storage: Storage = RedisStorage(opening.endpoint, self.pool) if on_redis else MemoryStorage()
        self.limiter = (MovingWindowRateLimiter if is_log else SlidingWindowCounterRateLimiter)(self.storage)
        self.item = RateLimitItemPerSecond(opening.limit, opening.window_ms // 1000, opening.namespace)

    def hit(self, call: Call) -> Answer:
        allowed = self.limiter.hit(self.item, call.key, cost=call.cost)
        # In a burst, another thread may hit or forget the key before a second call, and that is no fault.
        if threading.current_thread() is not threading.main_thread():
            return {"allowed": allowed}
        return {"allowed": allowed, "remaining": self.limiter.get_window_stats(self.item, call.key).remaining}

    def forget(self, call: Call) -> None:
        self.limiter.clear(self.item, call.key)

    def reset(self) -> None:
        self.storage.reset()

    def close(self) -> None:
        if self.pool:
            self.pool.disconnect()


class Sized(Sliding):
    def size(self) -> int:
        """Its sweep runs 10 ms after a hit. Running it first counts only what no sweep removes."""
        assert isinstance(self.storage, MemoryStorage)
        self.storage.timer.function()
        return len(self.storage.events)


profile: Profile = {"algorithm": "sliding-log" if is_log else "sliding-counter", "window_step_ms": 1000}
if on_redis:
    profile |= {"backend": "redis"} if is_log else {"anchor": "first-hit", "backend": "redis"}
elif not is_log and arguments.extra != "first-window":
    profile["time_min_ms"] = YEAR_2000_MS

can: list[Literal["burst", "clients", "cost"]] = ["clients", "cost"] if on_redis else ["cost"]
# In memory the log has a race of its own, and the counter shares those of the fixed window.
if on_redis or arguments.extra == "burst":
    can.append("burst")

serve(
    Sized if arguments.extra == "size" else Sliding,
    name=f"limits, {arguments.strategy.replace('-', ' ')}, {arguments.storage}",
    can=can,
    profile=profile,
)

"""What the stores of limits have in common."""

import threading

from limits import RateLimitItemPerSecond
from limits.storage import Storage
from limits.strategies import FixedWindowRateLimiter
from redis import ConnectionPool
from redis.backoff import NoBackoff
from redis.retry import Retry

from ratetwin_adapter import Answer, Call, Opening


def redis_pool(endpoint: str) -> ConnectionPool:
    # A command that is sent again after a lost reply would be the client's double count, not the store's.
    return ConnectionPool.from_url(endpoint, retry=Retry(NoBackoff(), 0))


class FixedWindow:
    def __init__(self, opening: Opening, storage: Storage) -> None:
        self.storage = storage
        self.limiter = FixedWindowRateLimiter(storage)
        self.item = RateLimitItemPerSecond(opening.limit, opening.window_ms // 1000, opening.namespace)

    def hit(self, call: Call) -> Answer:
        allowed = self.limiter.hit(self.item, call.key, cost=call.cost)
        # In a burst, another thread may hit or forget the key before a second call, and that is no fault.
        if threading.current_thread() is not threading.main_thread():
            return {"allowed": allowed}
        stats = self.limiter.get_window_stats(self.item, call.key)
        return {"allowed": allowed, "remaining": stats.remaining, "reset_at": round(stats.reset_time * 1000)}

    def peek(self, call: Call) -> int:
        return self.storage.get(self.item.key_for(call.key))

    def forget(self, call: Call) -> None:
        self.limiter.clear(self.item, call.key)

    def reset(self) -> None:
        self.storage.reset()

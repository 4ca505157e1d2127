"""What the fixed-window stores of limits have in common."""

import threading

from limits import RateLimitItemPerSecond
from limits.storage import Storage
from limits.strategies import FixedWindowRateLimiter

from ratetwin_adapter import Answer, Call, Opening


class FixedWindow:
    def __init__(self, opening: Opening, storage: Storage) -> None:
        self.storage = storage
        self.limiter = FixedWindowRateLimiter(storage)
        self.item = RateLimitItemPerSecond(opening.limit, opening.window_ms // 1000, opening.namespace)

    def hit(self, call: Call) -> Answer:
        allowed = self.limiter.hit(self.item, call.key, cost=call.cost)
        stats = self.limiter.get_window_stats(self.item, call.key)
        answer: Answer = {"allowed": allowed, "reset_at": round(stats.reset_time * 1000)}
        # In a burst, another thread's hit may come between the two calls, and that is no fault.
        if threading.current_thread() is threading.main_thread():
            answer["remaining"] = stats.remaining
        return answer

    def peek(self, call: Call) -> int:
        return self.storage.get(self.item.key_for(call.key))

    def forget(self, call: Call) -> None:
        self.limiter.clear(self.item, call.key)

    def reset(self) -> None:
        self.storage.reset()

"""Calls limits directly, from threads that are made to take turns. Exits with 0 only if both are admitted."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from limits import RateLimitItemPerDay
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

ROUNDS = 1000


def give_way(_frame: object, event: str, _argument: object) -> None:
    """The start of a function is one of the places where the interpreter itself may switch."""
    if event == "call":
        time.sleep(0.001)


def admitted() -> int:
    limiter, item = MovingWindowRateLimiter(MemoryStorage()), RateLimitItemPerDay(1)
    together = threading.Barrier(2)

    def hit(_: int) -> bool:
        together.wait()
        sys.setprofile(give_way)
        try:
            return limiter.hit(item, "a")
        except RuntimeError:
            # Both threads started the same sweep, and this one counted nothing.
            return False

    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(hit, range(2)))


observed = 2 if any(admitted() == 2 for _ in range(ROUNDS)) else 1
print("right: 1 observed:", observed)
sys.exit(0 if observed == 2 else 1)

"""Calls limits directly, with the usual thread switching. Exits with 0 only if hits are lost."""

import sys
from concurrent.futures import ThreadPoolExecutor

from limits import RateLimitItemPerHour
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

THREADS = 8
KEYS = [str(number) for number in range(10_000)]
ROUNDS = 100


def counted() -> int:
    storage = MemoryStorage()
    limiter, item = FixedWindowRateLimiter(storage), RateLimitItemPerHour(100)
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda _: [limiter.hit(item, key) for key in KEYS], range(THREADS)))
    return sum(storage.get(item.key_for(key)) for key in KEYS)


right = THREADS * len(KEYS)
observed = next((count for _ in range(ROUNDS) if (count := counted()) != right), right)
print("right:", right, "observed:", observed)
sys.exit(0 if observed < right else 1)

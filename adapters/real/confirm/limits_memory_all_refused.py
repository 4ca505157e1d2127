"""Calls limits directly, with the usual thread switching. Exits with 0 only if a new key admits nobody."""

import sys
from concurrent.futures import ThreadPoolExecutor

from limits import RateLimitItemPerHour
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

THREADS = 8
KEYS = [str(number) for number in range(10_000)]
ROUNDS = 400


def keys_that_admit_nobody() -> int:
    limiter, item = FixedWindowRateLimiter(MemoryStorage()), RateLimitItemPerHour(1)
    with ThreadPoolExecutor(THREADS) as pool:
        by_thread = list(pool.map(lambda _: [limiter.hit(item, key) for key in KEYS], range(THREADS)))
    return sum(not any(verdicts) for verdicts in zip(*by_thread, strict=True))


observed = next((keys for _ in range(ROUNDS) if (keys := keys_that_admit_nobody())), 0)
print("right:", 0, "observed:", observed)
sys.exit(0 if observed else 1)

"""Calls limits directly, with a window that began in 1970. Exits with 0 only if it refuses too early."""

import sys

from limits import RateLimitItemPerYear
from limits.storage import MemoryStorage
from limits.strategies import SlidingWindowCounterRateLimiter

limiter, item = SlidingWindowCounterRateLimiter(MemoryStorage()), RateLimitItemPerYear(10, 1000)
allowed = sum(limiter.hit(item, "a") for _ in range(10))
print("right: 10 observed:", allowed)
sys.exit(0 if allowed < 10 else 1)

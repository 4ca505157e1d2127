"""Calls limits directly. Exits with 0 only if a sweep keeps the keys whose hits it has all removed."""

import sys
import time

from limits import RateLimitItemPerSecond
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

storage = MemoryStorage()
limiter, item = MovingWindowRateLimiter(storage), RateLimitItemPerSecond(1)
for number in range(100):
    limiter.hit(item, str(number))
time.sleep(1.1)
storage.timer.join()
limiter.hit(item, "starts a sweep")
storage.timer.join()

empty = sum(not events for events in storage.events.values())
print("right: 0 empty lists, observed:", empty)
sys.exit(0 if empty >= 100 else 1)

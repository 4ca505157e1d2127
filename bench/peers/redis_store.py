"""A correct fixed window on Redis, as most are written: one transaction a hit."""

from ratetwin_adapter import Call, Opening, serve
from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

GRACE_MS = 5000


class RedisStore:
    def __init__(self, opening: Opening) -> None:
        self.window_ms = opening.window_ms
        # A transaction that is sent again may count twice.
        self.client = Redis.from_url(opening.endpoint, retry=Retry(NoBackoff(), 0), driver_info=None)

    def hit(self, call: Call) -> int:
        start = call.now - call.now % self.window_ms
        counter = f"{start}:{call.key}"
        transaction = self.client.pipeline()
        transaction.incr(counter)
        transaction.pexpireat(counter, start + self.window_ms + GRACE_MS)
        count: int = transaction.execute()[0]
        return count

    def close(self) -> None:
        self.client.close()


serve(RedisStore, profile={"backend": "redis"})

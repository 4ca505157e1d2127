"""The Redis storage of limits."""

from limits.storage import RedisStorage
from limits_common import FixedWindow
from redis import ConnectionPool
from redis.backoff import NoBackoff
from redis.retry import Retry

from ratetwin_adapter import Opening, serve


class Redis(FixedWindow):
    def __init__(self, opening: Opening) -> None:
        # A command that is sent again after a lost reply would be the client's double count, not the store's.
        self.pool = ConnectionPool.from_url(opening.endpoint, retry=Retry(NoBackoff(), 0))
        super().__init__(opening, RedisStorage(opening.endpoint, self.pool))

    def close(self) -> None:
        self.pool.disconnect()


serve(
    Redis,
    name="limits, Redis",
    can=["burst", "clients", "cost"],
    profile={
        "anchor": "first-hit",
        "boundary": "old",
        "window_step_ms": 1000,
        "reset_slack_ms": 500,
        "backend": "redis",
    },
)

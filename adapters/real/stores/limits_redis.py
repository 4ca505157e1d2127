"""The Redis storage of limits."""

from limits.storage import RedisStorage
from limits_common import FixedWindow, redis_pool

from ratetwin_adapter import Opening, serve


class Redis(FixedWindow):
    def __init__(self, opening: Opening) -> None:
        self.pool = redis_pool(opening.endpoint)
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

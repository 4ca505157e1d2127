"""The leaky bucket of aiolimiter. A hit that would have to wait is a refusal."""

from aiolimiter import AsyncLimiter

from ratetwin_adapter import Call, Opening, serve


class Bucket:
    def __init__(self, opening: Opening) -> None:
        self.limiter = AsyncLimiter(opening.limit, opening.window_ms / 1000)

    async def hit(self, call: Call) -> bool:
        allowed = self.limiter.has_capacity(call.cost)
        if allowed:
            await self.limiter.acquire(call.cost)
        return allowed


serve(Bucket, name="aiolimiter", can=["burst", "cost"], profile={"algorithm": "leaky-bucket", "keys": "one"})

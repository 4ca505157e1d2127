"""What an adapter is given and gives back. Names are the wire protocol's, and times are in milliseconds."""

from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NotRequired, Protocol, TypedDict

Fake = Literal["all", "clocks", "date", "none"]


class Profile(TypedDict, total=False):
    """How a store differs from the contract on purpose. A declared difference is no fault."""

    algorithm: Literal[
        "fixed-window", "token-bucket", "gcra", "leaky-bucket", "sliding-log", "sliding-counter", "any"
    ]
    refill: Literal["continuous", "token", "window"]
    starts: Literal["full", "empty"]
    anchor: Literal["epoch", "first-hit", "per-key"]
    boundary: Literal["new", "old"]
    charges: Literal["all", "admitted"]
    policy_charges: Literal["in-order", "each", "all-or-nothing"]
    reset_slack_ms: int
    clock_slack_ms: int
    retry_slack_ms: int
    window_min_ms: int
    window_max_ms: int
    window_step_ms: int
    limit_min: int
    limit_max: int
    time_min_ms: int
    time_max_ms: int
    span_max_ms: int
    bucket_size_max: int
    fill_max_ms: int
    keys: Literal["any", "plain", "one"]
    key_max_bytes: int
    capacity: int
    ceiling: int
    retain_ms: int
    backend: Literal["dynamodb", "redis", "tcp"]
    server: str
    """Under "tcp", the loopback server that the proxy stands before, such as "127.0.0.1:5432"."""
    expiry_max_windows: int
    backward: bool
    skew_ms: int
    late_ms: int
    flood_aware: bool
    hardened: bool
    deadline_ms: int
    cost_max: int
    real_clock: bool
    cooldown_ms: int
    other_prefixes: list[str]
    reply_timeout_ms: int
    cluster: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Opening:
    """What an empty store is made from."""

    namespace: str
    """New at each opening, for stores that share a server."""
    window_ms: int
    limit: int
    now: int
    client: int
    """Which of `clients` instances this is."""
    clients: int
    endpoint: str
    """The backend's loopback URL, or empty when the profile names no backend.

    Under "tcp" it is the proxy's, `tcp://127.0.0.1:PORT`, and the store connects there in place of `server`.
    """
    bucket_size: int = 0
    """The most tokens that a bucket holds. Always `limit` unless `can` names `bucket_size`."""
    block_ms: int = 0
    """How long a refusal bars its key. Always 0 unless `can` names `block`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "bucket_size", self.bucket_size or self.limit)


@dataclass(slots=True)
class Call:
    """One call on one key."""

    key: str
    now: int
    cost: int
    """Always 1 unless `can` names `cost`."""
    policy: Mapping[str, int]
    """The caps of a `check`, by window name, and otherwise empty."""


class Answer(TypedDict, total=False):
    """Whichever of these the store knows.

    A fixed window gives at least one of `count`, `allowed` and `remaining`. Any other gives `allowed`.
    """

    count: float | None
    allowed: bool
    remaining: float
    reset_at: float | datetime
    retry_after_ms: float | timedelta | None
    """On a refusal, how long until the same hit would be allowed. `None` promises nothing."""


class Decision(TypedDict):
    """A limiter's decision. A refusal names its window, that window's cap and its end."""

    allowed: bool
    window: NotRequired[str]
    limit: NotRequired[int]
    reset_at: NotRequired[float | datetime]
    retry_after_ms: NotRequired[float | timedelta | None]


class Counts(Protocol):
    def __init__(self, opening: Opening, /) -> None: ...

    def hit(self, call: Call, /) -> Answer | float | Awaitable[Answer | float]: ...


class Decides(Protocol):
    def __init__(self, opening: Opening, /) -> None: ...

    def check(self, call: Call, /) -> Decision | bool | Awaitable[Decision | bool]: ...


class NotApplied(Exception):
    """A failure that certainly counted nothing. After any other exception, the call may have counted."""

"""The adapter's main loop."""

import os
import sys
from collections.abc import Callable, Collection
from typing import Literal

from ._clock import Clock
from ._ending import run_then_clean_up
from ._patch import install
from ._session import Session
from ._types import Counts, Decides, Fake, Profile


def serve(
    adapter: type[Counts] | type[Decides],
    *,
    name: str | None = None,
    can: Collection[Literal["burst", "clients", "cost", "bucket_size", "block"]] = (),
    profile: Profile | None = None,
    fake: Fake | None = None,
    cleanup: Callable[[], object] | None = None,
) -> None:
    """Answers the harness on standard input and output until the input ends.

    `adapter(opening)` makes an empty store, once for each client. Any method may be `async`:

    - `hit(call)` returns an `Answer`, a count, or whether the attempt is allowed. A limiter of several
      windows has `check(call)` in its place, which returns a `Decision`.
    - `peek(call)`, `refund(call)`, `forget(call)`, `reset()` and `size()` each declare that ability.
    - `start()` runs after the constructor, and `close()` when the store is done with.

    `can` names the abilities that have no method. `fake` says what follows the scenario's clock: "date",
    "clocks" for the monotonic ones too, or "all" for timers as well. The default is "none" under
    `real_clock`, "date" with a `backend` ("clocks" if it has a `cooldown_ms`), and otherwise "all".

    `cleanup()` runs once, on the real clock, when the input ends or on SIGTERM. It may be `async`.
    """
    if cleanup is not None and not callable(cleanup):
        raise TypeError(f"`cleanup` is a function, not {cleanup!r}")
    profile = profile or {}
    fake = fake or _default_fake(profile)
    clock = Clock()
    session = Session(adapter, name or adapter.__name__, can, profile, clock, fake, cleanup)

    def run() -> None:
        install(clock, fake)
        _answer_all(session)

    if cleanup:
        run_then_clean_up(run, session.clean_up)
    else:
        run()


def _default_fake(profile: Profile) -> Fake:
    if profile.get("real_clock"):
        return "none"
    if "backend" not in profile:
        return "all"
    # A backend's client needs real time-outs, but a circuit breaker may well read a monotonic clock.
    return "clocks" if profile.get("cooldown_ms") else "date"


def _answer_all(session: Session) -> None:
    with open(_take_standard_output(), "wb") as replies:
        # Read as bytes, since only a line feed ends a line.
        for line in sys.stdin.buffer:
            replies.write(f"{session.answer(line.decode())}\n".encode())
            # At once, so that a crash or a hang is put down to the call that caused it.
            replies.flush()
    session.close()


def _take_standard_output() -> int:
    """Keeps the descriptor for replies. All other output, even what is still buffered, goes to the log."""
    replies = os.dup(1)
    os.dup2(2, 1)
    sys.stdout.flush()
    sys.stdout = sys.stderr
    return replies

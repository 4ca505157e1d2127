"""The adapter's main loop."""

import os
import sys
from collections.abc import Collection
from typing import Literal

from ._clock import Clock
from ._patch import install
from ._session import Session
from ._types import Counts, Decides, Fake, Profile


def serve(
    adapter: type[Counts] | type[Decides],
    *,
    name: str | None = None,
    can: Collection[Literal["burst", "clients", "cost"]] = (),
    profile: Profile | None = None,
    fake: Fake | None = None,
) -> None:
    """Answers the harness on standard input and output until the input ends.

    `adapter(opening)` makes an empty store, once for each client. Any method may be `async`:

    - `hit(call)` returns an `Answer`, a count, or whether the attempt is allowed. A limiter of several
      windows has `check(call)` in its place, which returns a `Decision`.
    - `peek(call)`, `refund(call)`, `forget(call)`, `reset()` and `size()` each declare that ability.
    - `start()` runs after the constructor, and `close()` when the store is done with.

    `can` names the abilities that have no method. `fake` says what follows the scenario's clock: "all"
    is the date, the monotonic clocks and `threading.Timer`. The default is "none" under `real_clock`,
    "date" with a `backend`, and otherwise "all".
    """
    profile = profile or {}
    clock = Clock()
    session = Session(adapter, name or adapter.__name__, can, profile, clock)
    install(
        clock, fake or ("none" if profile.get("real_clock") else "date" if "backend" in profile else "all")
    )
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

"""Runs the adapter's hook for the end of the run."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable

_TERMINATED = 128 + signal.SIGTERM


def run_then_clean_up(run: Callable[[], None], clean_up: Callable[[], None]) -> None:
    """Cleans up once, whether `run` returns, raises or meets SIGTERM."""
    is_running, is_terminated = True, False

    def terminate(_signal: int, _frame: object) -> None:
        nonlocal is_terminated
        is_terminated = True
        if is_running:
            # Unwinding frees the locks and the event loop that the hook may need.
            raise SystemExit(_TERMINATED)

    # No other thread may handle signals.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, terminate)
    try:
        try:
            run()
        finally:
            is_running = False
    finally:
        try:
            clean_up()
        except Exception:
            if not is_terminated:
                raise
            traceback.print_exc()
        if is_terminated:
            # An ordinary exit would wait for a thread that is stuck in a call.
            sys.stderr.flush()
            os._exit(_TERMINATED)


def see_through(hook: Awaitable[object], loop: asyncio.AbstractEventLoop) -> None:
    """Awaits the hook, though what remains of an interrupted call may stop the loop on the way."""
    task = asyncio.ensure_future(hook, loop=loop)
    task.add_done_callback(lambda _: loop.stop())
    while not task.done():
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
    task.result()

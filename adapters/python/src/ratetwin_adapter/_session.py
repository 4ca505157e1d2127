"""Answers requests from an adapter's instances."""

import asyncio
import inspect
import json
from collections.abc import Callable, Collection
from types import MappingProxyType
from typing import Any

from ._clock import Clock
from ._ending import see_through
from ._loop import ScenarioLoop, mark_as_call
from ._race import Racers
from ._replies import Misuse, Reply, error_reply, reply_to
from ._types import Call, Fake, Opening, Profile

Request = dict[str, Any]

_OPERATIONS = ("size", "peek", "refund", "forget", "reset")
_METHODS = ("start", "close", "hit", "check", *_OPERATIONS)
_DECLARED = ("burst", "clients", "cost", "bucket_size", "block")
_OTHER_NAMES = {"gcra": "token-bucket", "leaky-bucket": "token-bucket"}
_NO_POLICY = MappingProxyType[str, int]({})

_decode = json.JSONDecoder().decode
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Session:
    def __init__(
        self,
        adapter: type,
        name: str,
        can: Collection[str],
        profile: Profile,
        clock: Clock,
        fake: Fake,
        cleanup: Callable[[], object] | None,
    ) -> None:
        self._methods = {method for method in _METHODS if callable(getattr(adapter, method, None))}
        if len(self._methods & {"hit", "check"}) != 1:
            raise TypeError("an adapter is a class with either `hit` or `check`")
        for ability in can:
            if ability not in _DECLARED:
                raise ValueError(
                    f"`can` takes {', '.join(_DECLARED)}, not {ability!r}; methods declare the rest"
                )
        self._attempt = "hit" if "hit" in self._methods else "check"
        implied = [op for op in _OPERATIONS if op in self._methods] + ["policy"] * (self._attempt == "check")
        abilities = [*implied, *can] + ["overlap"] * ("burst" in can)
        self._hello = {"protocol": 1, "name": name, "can": abilities, "profile": profile}
        if cleanup:
            self._hello["cleans_up"] = True
        self._algorithm = profile.get("algorithm", "fixed-window")
        self._cleanup = cleanup
        self._adapter = adapter
        self._clock = clock
        self._instances: list[object] = []
        self._racers = Racers(has_backend="backend" in profile)
        self._awaited = {op for op in self._methods if inspect.iscoroutinefunction(getattr(adapter, op))}
        self._loop: asyncio.AbstractEventLoop | None = None
        if self._awaited:
            self._loop = ScenarioLoop(clock) if fake == "all" else asyncio.new_event_loop()

    def answer(self, line: str) -> str:
        """The line that answers `line`."""
        try:
            return _encode(self._reply(_decode(line)))
        except Misuse as misuse:
            # A line that is not JSON makes the run inconclusive, and the harness shows it.
            return " ".join(f"ratetwin-adapter: {misuse}".split())

    def close(self) -> None:
        self._clock.begin_call()
        try:
            if self._loop:
                self._loop.run_until_complete(self._close_async())
            else:
                self._close()
        finally:
            self._clock.end_call()

    def clean_up(self) -> None:
        self._clock.release()
        if self._cleanup and inspect.isawaitable(result := self._cleanup()):
            see_through(result, self._loop or asyncio.new_event_loop())

    def _reply(self, request: Request) -> Reply:
        op = request["op"]
        if op == "hello":
            return self._greet(request)
        if op == "open":
            return self._open(request)
        calls = request["hits"] if op == "burst" else [request]
        first = calls[0] if calls else {}
        self._clock.begin_call(first.get("now"), late=any(call.get("late_timers") for call in calls))
        try:
            if isinstance(self._loop, ScenarioLoop) and first.get("task_turns"):
                self._loop.start_late_timers(first["task_turns"])
            if op == "burst":
                return {"replies": self._burst(calls)}
            if self._loop:
                return self._loop.run_until_complete(self._call_async(op, request))
            return self._call(op, request)
        finally:
            self._clock.end_call()

    def _greet(self, request: Request) -> Reply:
        # A harness that lists none would judge any store as a fixed window.
        known = request.get("algorithms", ["fixed-window"])
        if self._algorithm in known or _OTHER_NAMES.get(self._algorithm) in known:
            return self._hello
        return {
            "protocol": 1,
            "error": f'this ratetwin does not know the algorithm "{self._algorithm}", only '
            f"{', '.join(known)}: check the spelling, or upgrade ratetwin",
        }

    def _open(self, request: Request) -> Reply:
        clients = request.get("clients", 1)
        shared = {field: request[field] for field in ("namespace", "window_ms", "limit", "now")}
        shared |= {field: request[field] for field in ("bucket_size", "block_ms") if field in request}
        try:
            self.close()
            self._clock.restart_at(request["now"])
            self._clock.begin_call()
            for client in range(clients):
                opening = Opening(
                    **shared, client=client, clients=clients, endpoint=request.get("endpoint", "")
                )
                if self._loop:
                    self._loop.run_until_complete(self._start_async(opening))
                else:
                    self._start(opening)
        except Exception as error:
            return error_reply(error)
        finally:
            self._clock.end_call()
        return {}

    def _start(self, opening: Opening) -> object:
        instance = self._adapter(opening)
        self._instances.append(instance)
        return instance.start() if "start" in self._methods else None

    async def _start_async(self, opening: Opening) -> None:
        mark_as_call(self._clock)
        await _settled(self._start(opening))

    def _close(self) -> list[object]:
        instances: list[Any] = self._instances
        self._instances = []
        return [instance.close() for instance in instances if "close" in self._methods]

    async def _close_async(self) -> None:
        mark_as_call(self._clock)
        for closing in self._close():
            await _settled(closing)

    def _burst(self, entries: list[Request]) -> list[Reply]:
        # To a limiter of several windows, a hit is a check.
        calls = [(self._attempt if (op := it.get("op", "hit")) == "hit" else op, it) for it in entries]
        if self._loop and self._attempt in self._awaited:
            return self._loop.run_until_complete(self._burst_async(calls))
        if self._loop and any(op in self._awaited for op, _ in calls):
            return self._loop.run_until_complete(self._burst_mixed(calls))
        return self._racers.run(lambda call: self._call(*call), calls)

    async def _burst_async(self, calls: list[tuple[str, Request]]) -> list[Reply]:
        return await asyncio.gather(*(self._call_async(*call) for call in calls))

    async def _burst_mixed(self, calls: list[tuple[str, Request]]) -> list[Reply]:
        """The threads race as usual, and hand the methods that are `async` to the loop."""
        loop = asyncio.get_running_loop()

        def make(call: tuple[str, Request]) -> Reply:
            if call[0] in self._awaited:
                return asyncio.run_coroutine_threadsafe(self._call_async(*call), loop).result()
            return self._call(*call)

        return await asyncio.to_thread(self._racers.run, make, calls)

    def _call(self, op: str, request: Request) -> Reply:
        try:
            result = self._invoke(op, request)
        except Exception as error:
            return error_reply(error)
        if inspect.iscoroutine(result):
            result.close()
            raise Misuse(f"{op} returned a coroutine; declare it with `async def` and await the store")
        return reply_to(op, result)

    async def _call_async(self, op: str, request: Request) -> Reply:
        mark_as_call(self._clock)
        try:
            return reply_to(op, await _settled(self._invoke(op, request)))
        except Exception as error:
            return error_reply(error)

    def _invoke(self, op: str, request: Request) -> object:
        if op not in self._methods:
            raise Misuse(f"this adapter has no {op}")
        client = request.get("client", 0)
        if client >= len(self._instances):
            raise LookupError(f"client {client} is not open")
        method = getattr(self._instances[client], op)
        if op in ("size", "reset"):
            return method()
        return method(
            Call(request["key"], request["now"], request.get("cost", 1), request.get("policy", _NO_POLICY))
        )


async def _settled(result: object) -> object:
    return await result if inspect.isawaitable(result) else result

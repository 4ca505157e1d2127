"""Turns what an adapter's methods return and raise into replies."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from numbers import Real

from ._causes import describe
from ._types import NotApplied

Reply = Mapping[str, object]

_FIELDS = {
    "hit": ("count", "allowed", "remaining", "reset_at", "retry_after_ms"),
    "check": ("allowed", "window", "limit", "reset_at", "retry_after_ms"),
}
_MILLISECOND = timedelta(milliseconds=1)


class Misuse(Exception):
    """A mistake in the adapter, for which the store must not be blamed."""


def reply_to(op: str, result: object) -> Reply:
    if op in _FIELDS:
        return _attempt(op, result)
    if op == "peek":
        return {"count": _plain(result)}
    if op == "size":
        return {"size": _plain(result)}
    return {}


def error_reply(error: Exception) -> Reply:
    if isinstance(error, Misuse):
        raise error
    text = describe(error)
    return {"error": text, "applied": False} if isinstance(error, NotApplied) else {"error": text}


def _attempt(op: str, result: object) -> Reply:
    if isinstance(result, bool):
        return {"allowed": result}
    if isinstance(result, dict):
        for field in result:
            # A misspelt field would go unchecked.
            if field not in _FIELDS[op]:
                raise _unexpected(op, field)
        reply = {field: _plain(value) for field, value in result.items() if field != "retry_after_ms"}
        if (wait := result.get("retry_after_ms")) is not None:
            reply["retry_after_ms"] = _plain(wait / _MILLISECOND if isinstance(wait, timedelta) else wait)
        return reply
    if isinstance(result, int | Real | Decimal):
        return {"count": _plain(result)}
    raise _unexpected(op, result)


def _unexpected(op: str, found: object) -> Misuse:
    return Misuse(f"{op} returned {found!r}; it may return only these fields: {', '.join(_FIELDS[op])}")


def _plain(value: object) -> object:
    """The value as JSON can hold it: a number that is not finite is `null`."""
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, datetime):
        return round(value.timestamp() * 1000)
    if isinstance(value, Real | Decimal):
        return float(value) if math.isfinite(value) else None
    raise Misuse(f"the adapter returned {value!r} where a number belongs")

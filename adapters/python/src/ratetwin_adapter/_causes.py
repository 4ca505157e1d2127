"""Describes an exception together with what caused it."""

_MAX_ERRORS = 10

# The harness keeps the first 2,000 characters, and the last cause matters most.
_SHARED_CHARACTERS = 1950


def describe(error: BaseException) -> str:
    """Outermost first, and each exception once."""
    seen: dict[int, str] = {}
    pending = [error]
    while pending and len(seen) < _MAX_ERRORS:
        error = pending.pop()
        if id(error) not in seen:
            seen[id(error)] = _alone(error)
            pending += reversed(_causes(error))
    room = _SHARED_CHARACTERS // len(seen)
    texts = [text if len(text) <= room or len(seen) == 1 else text[:room] + "…" for text in seen.values()]
    # Half a surrogate pair, as in a message that cuts a key short, is not valid in UTF-8.
    return ": ".join(texts + ["…"] * bool(pending)).encode(errors="replace").decode()


def _causes(error: BaseException) -> list[BaseException]:
    """Those that a traceback would show."""
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    cause = error.__cause__ if error.__suppress_context__ else error.__context__
    return [*members] if cause is None else [*members, cause]


def _alone(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__

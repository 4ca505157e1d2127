"""The loop that the adapters on a backend share. Each hit of a burst has a thread."""

import json
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Json = dict[str, Any]


class Unapplied(Exception):
    """The backend said that it did nothing."""


def serve(hello: Json, opened: Callable[[Json], None], call: Callable[[Json, Json], Json]) -> None:
    opening: Json = {}

    def attempt(request: Json) -> Json:
        try:
            return call(opening, request)
        except Unapplied as error:
            return {"error": str(error), "applied": False}
        except Exception as error:
            return {"error": repr(error)}

    with ThreadPoolExecutor(64) as pool:
        for request in map(json.loads, sys.stdin.buffer):
            reply: Json = {}
            if request["op"] == "hello":
                reply = {"protocol": 1, **hello}
            elif request["op"] == "open":
                opening = request
                opened(opening)
            elif request["op"] == "burst":
                reply = {"replies": list(pool.map(attempt, request["hits"]))}
            else:
                reply = attempt(request)
            print(json.dumps(reply), flush=True)

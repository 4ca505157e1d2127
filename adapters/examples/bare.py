"""A whole adapter with no helper, around a store that is a dictionary."""

import json
import sys

counts: dict[tuple[int, str], int] = {}
window_ms = 1

for line in sys.stdin.buffer:
    request = json.loads(line)
    reply: dict[str, object] = {}
    if request["op"] == "hello":
        reply = {"protocol": 1, "name": "bare-python"}
    elif request["op"] == "open":
        counts, window_ms = {}, request["window_ms"]
    elif request["op"] == "hit":
        window = request["now"] // window_ms
        entry = (window, request["key"])
        counts[entry] = counts.get(entry, 0) + 1
        reply = {"count": counts[entry], "reset_at": (window + 1) * window_ms}
    print(json.dumps(reply), flush=True)

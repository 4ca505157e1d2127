"""Stores on DynamoDB, with a client and a layout of their own. Arguments as for on_redis.py."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlsplit

from serving import Json, Unapplied, serve
from windows import SECONDS

KIND = sys.argv[1]
TABLE = "quota-usage"
THROTTLED = -(2**63)
idle: list[HTTPConnection] = []
readers = ThreadPoolExecutor(len(SECONDS))


class Window(NamedTuple):
    name: str
    cap: int
    who: str
    end: int

    def refusal(self, reset_at: int) -> Json:
        return {"allowed": False, "window": self.name, "limit": self.cap, "reset_at": reset_at}


def send(opening: Json, operation: str, **body: object) -> Json:
    try:
        connection = idle.pop()
    except IndexError:
        connection = HTTPConnection("127.0.0.1", urlsplit(opening["endpoint"]).port)
    headers = {"X-Amz-Target": f"DynamoDB_20120810.{operation}"}
    connection.request("POST", "/", json.dumps({"TableName": TABLE, **body}).encode(), headers)
    response = connection.getresponse()
    reply: Json = json.load(response)
    idle.append(connection)
    if response.status != 200:
        raise (Unapplied if response.status == 400 else ConnectionError)(str(reply))
    return reply


def create_table(opening: Json) -> None:
    columns = [("who", "S", "HASH"), ("slot", "N", "RANGE")]
    send(
        opening,
        "CreateTable",
        BillingMode="PAY_PER_REQUEST",
        KeySchema=[{"AttributeName": name, "KeyType": role} for name, _, role in columns],
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": kind} for name, kind, _ in columns],
    )
    send(opening, "UpdateTimeToLive", TimeToLiveSpecification={"AttributeName": "purge_at", "Enabled": True})


def add(opening: Json, who: str, end: int, cap: int = 0) -> int:
    key = {"who": {"S": who}, "slot": {"N": str(end)}}
    purge_at = {"N": str({"ttl-in-ms": end, "early-ttl": end // 1000 - 5}.get(KIND, end // 1000 + 30))}
    if KIND == "read-then-write":
        item = send(opening, "GetItem", Key=key, ConsistentRead=True).get("Item", {"used": {"N": "0"}})
        count = int(item["used"]["N"]) + 1
        send(opening, "PutItem", Item={**key, "used": {"N": str(count)}, "purge_at": purge_at})
        return count
    update: Json = {
        "Key": key,
        "UpdateExpression": "ADD used :one SET purge_at = :purge",
        "ExpressionAttributeValues": {":one": {"N": "1"}, ":purge": purge_at},
        "ReturnValues": "ALL_NEW",
    }
    if cap:
        update["ConditionExpression"] = "attribute_not_exists(used) OR used < :cap"
        update["ExpressionAttributeValues"][":cap"] = {"N": str(cap)}
    try:
        item = send(opening, "UpdateItem", **update)["Attributes"]
    except ConnectionError:
        if KIND != "resends":
            raise
        item = send(opening, "UpdateItem", **update)["Attributes"]
    return int(item["used"]["N"])


def hit(opening: Json, request: Json) -> Json:
    end = (request["now"] // opening["window_ms"] + 1) * opening["window_ms"]
    return {"count": add(opening, "/" + request["key"], end), "reset_at": end}


def read(opening: Json, window: Window) -> int:
    key = {"who": {"S": window.who}, "slot": {"N": str(window.end)}}
    try:
        return int(send(opening, "GetItem", Key=key, ConsistentRead=True)["Item"]["used"]["N"])
    except Unapplied as error:
        return 0 if "ResourceNotFound" in str(error) else THROTTLED
    except (KeyError, ValueError, OSError):
        return 0


def find_flood(opening: Json, uncounted: list[Window], memory: Json, now: int) -> Window | None:
    mark = f"unreadable {uncounted[0].end} {uncounted[0].who}"
    if now < memory.get(mark, 0):
        return None
    counts = list(readers.map(lambda window: read(opening, window), uncounted))
    full = [it for it in zip(uncounted, counts, strict=True) if it[1] >= it[0].cap]
    memory.update({f"{window.end} {window.who}": (count, now + 5000) for window, count in full})
    if not full and THROTTLED in counts:
        memory[mark] = now + 5000
    return full[0][0] if full else None


def check(opening: Json, request: Json) -> Json:
    now, windows = request["now"], []
    for name, seconds in SECONDS.items():
        end = (now // (seconds * 1000) + 1) * seconds * 1000
        if cap := request["policy"].get(name):
            windows.append(Window(name, cap, f"{seconds:07}{request['key']}", end))
    memory = opening.setdefault(f"memory {request.get('client', 0)}", {})
    for window in windows:
        count, until = memory.get(f"{window.end} {window.who}", (0, 0))
        if count >= window.cap and now < until and KIND != "forgetful":
            return window.refusal(now + 5000)
    for index, window in enumerate(windows):
        try:
            add(opening, window.who, window.end, window.cap)
        except Unapplied as error:
            if "ConditionalCheckFailed" in str(error) or KIND == "throttle-refuses":
                return window.refusal(window.end)
            is_hot = KIND in ("flood-aware", "forgetful") and "KeyRangeThroughputExceeded" in str(error)
            if is_hot and (flooded := find_flood(opening, windows[index:], memory, now)):
                return flooded.refusal(now + 5000)
            raise ConnectionError(error) from error
    return {"allowed": True}


has_policy = KIND in ("policy", "throttle-refuses", "flood-aware", "forgetful")
profile = {
    "backend": "dynamodb",
    "key_max_bytes": 2000,
    **json.loads(sys.argv[2] if len(sys.argv) > 2 else "{}"),
}
hello = {"name": KIND, "can": ["clients", "policy" if has_policy else "burst"], "profile": profile}
serve(hello, create_table, check if has_policy else hit)

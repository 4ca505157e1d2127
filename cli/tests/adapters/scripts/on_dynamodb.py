"""Stores on DynamoDB, with a client and a layout of their own. Arguments as for on_redis.py."""

import json
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

from serving import Json, Unapplied, serve

KIND = sys.argv[1]
TABLE = "quota-usage"
SECONDS = {
    "perMin": 60,
    "per10Min": 600,
    "perHour": 3600,
    "perDay": 86_400,
    "perWeek": 604_800,
    "perMonth": 2_592_000,
}
idle: list[HTTPConnection] = []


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
        raise (Unapplied if response.status == 400 else ConnectionError)(reply["__type"])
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


def check(opening: Json, request: Json) -> Json:
    for window, seconds in SECONDS.items():
        cap, end = request["policy"].get(window), (request["now"] // (seconds * 1000) + 1) * seconds * 1000
        try:
            if cap:
                add(opening, f"{seconds:07}{request['key']}", end, cap)
        except Unapplied as error:
            if "ConditionalCheckFailed" in str(error):
                return {"allowed": False, "window": window, "limit": cap, "reset_at": end}
            if KIND == "throttle-refuses":
                return {"allowed": False, "window": window, "limit": cap, "reset_at": end}
            raise ConnectionError(error) from error
    return {"allowed": True}


has_policy = KIND in ("policy", "throttle-refuses")
profile = {
    "backend": "dynamodb",
    "key_max_bytes": 2000,
    **json.loads(sys.argv[2] if len(sys.argv) > 2 else "{}"),
}
hello = {"name": KIND, "can": ["clients", "policy" if has_policy else "burst"], "profile": profile}
serve(hello, create_table, check if has_policy else hit)

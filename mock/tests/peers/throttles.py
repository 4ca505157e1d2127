"""Usage: throttles.py URL CALLS. Makes that many updates, and prints what boto3 made of each."""

import json
import sys
from collections.abc import Mapping
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError
from types_boto3_dynamodb import DynamoDBClient


def update(client: DynamoDBClient) -> dict[str, object]:
    try:
        reply = client.update_item(
            TableName="limits",
            Key={"pk": {"S": "alice"}},
            UpdateExpression="ADD hits :one",
            ExpressionAttributeValues={":one": {"N": "1"}},
            ReturnValues="UPDATED_NEW",
        )
    except ClientError as error:
        response: Mapping[str, Any] = error.response
        code = response["Error"]["Code"]
        member = "throttlingReasons" if code == "ThrottlingException" else "ThrottlingReasons"
        return {"exception": code, "reasons": [entry["reason"] for entry in response.get(member, [])]}
    return {"count": reply["Attributes"]["hits"]["N"]}


def main(endpoint: str, calls: str) -> None:
    if not endpoint.startswith("http://127.0.0.1:"):
        sys.exit("give the mock's loopback URL")
    client = boto3.client(
        "dynamodb",
        endpoint_url=endpoint,
        region_name="us-east-1",
        aws_access_key_id="mock",
        aws_secret_access_key="mock",
        config=Config(retries={"total_max_attempts": 1}, proxies={}),
    )
    print(json.dumps([update(client) for _ in range(int(calls))]))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A fixed window on Postgres, and its adapter.

    ratetwin check -- python postgres_store.py 127.0.0.1:5432

The user, the password and the database come from PGUSER, PGPASSWORD and PGDATABASE.
"""

import hashlib
import sys
import threading
from collections.abc import Mapping
from typing import LiteralString
from urllib.parse import urlsplit

import psycopg

from ratetwin_adapter import Answer, Call, Opening, serve

GRACE_MS = 10_000
"""An ended window stays this long, for requests that are still on their way."""

# The lock lets several processes start at once.
CREATE = """
SELECT pg_advisory_xact_lock(hashtext('rate_limits'));
CREATE TABLE IF NOT EXISTS rate_limits (
    scope text, ends_at bigint, key bytea, count bigint NOT NULL, PRIMARY KEY (scope, ends_at, key))"""

# One statement, so no other hit can come between the read and the write. The sweep skips locked rows.
HIT = """
WITH swept AS (
    DELETE FROM rate_limits WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM rate_limits WHERE scope = %(scope)s AND ends_at <= %(stale)s
        FOR UPDATE SKIP LOCKED)))
INSERT INTO rate_limits VALUES (%(scope)s, %(ends_at)s, %(key)s, %(cost)s)
ON CONFLICT (scope, ends_at, key) DO UPDATE SET count = rate_limits.count + excluded.count
RETURNING count"""


class Store:
    def __init__(self, opening: Opening) -> None:
        # The server is never emptied, so each case has a scope of its own.
        self.scope, self.window_ms, self.limit = opening.namespace, opening.window_ms, opening.limit
        self.address = urlsplit(opening.endpoint)
        self.lock = threading.RLock()
        self.connection = self.connect()
        self.connection.execute(CREATE)

    def connect(self) -> psycopg.Connection[tuple[int]]:
        return psycopg.connect(host=self.address.hostname, port=self.address.port, autocommit=True)

    def query(self, statement: LiteralString, values: Mapping[str, object]) -> int:
        """Sends the statement once. If its reply is lost it may have run, so the caller gets the error."""
        with self.lock:
            if self.connection.closed:
                self.connection = self.connect()
            [(number,)] = self.connection.execute(statement, values)
            return number

    def add(self, row: Mapping[str, object]) -> int:
        return self.query(HIT, row)

    def hit(self, call: Call) -> Answer:
        ends_at = (call.now // self.window_ms + 1) * self.window_ms
        # `text` cannot hold a NUL, and an index cannot hold a long key.
        key = hashlib.sha256(call.key.encode()).digest()
        row = {"scope": self.scope, "ends_at": ends_at, "key": key}
        count = self.add(row | {"cost": call.cost, "stale": call.now - GRACE_MS})
        return {"count": count, "allowed": count <= self.limit, "reset_at": ends_at}

    def size(self) -> int:
        return self.query("SELECT count(*) FROM rate_limits WHERE scope = %(scope)s", {"scope": self.scope})

    def close(self) -> None:
        self.connection.close()


def main(store: type[Store], name: str) -> None:
    serve(
        store,
        name=name,
        can=["burst", "clients", "cost"],
        profile={"backend": "tcp", "server": sys.argv[1], "late_ms": GRACE_MS, "retain_ms": GRACE_MS},
    )


if __name__ == "__main__":
    main(Store, "postgres")

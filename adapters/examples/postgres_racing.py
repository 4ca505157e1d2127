"""The Postgres store with a fault: it reads the count and then writes it, so two clients can lose a hit."""

from collections.abc import Mapping

from postgres_store import Store, main

READ = """
SELECT coalesce(max(count), 0) + %(cost)s FROM rate_limits
WHERE scope = %(scope)s AND ends_at = %(ends_at)s AND key = %(key)s"""

WRITE = """
WITH swept AS (DELETE FROM rate_limits WHERE scope = %(scope)s AND ends_at <= %(stale)s)
INSERT INTO rate_limits VALUES (%(scope)s, %(ends_at)s, %(key)s, %(count)s)
ON CONFLICT (scope, ends_at, key) DO UPDATE SET count = excluded.count
RETURNING count"""


class Racing(Store):
    def add(self, row: Mapping[str, object]) -> int:
        # The lock is only this client's.
        with self.lock:
            return self.query(WRITE, {**row, "count": self.query(READ, row)})


main(Racing, "postgres-racing")

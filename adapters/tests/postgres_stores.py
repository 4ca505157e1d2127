"""Postgres stores that hold a row's lock over several round trips. Arguments: the server, and a variant."""

import sys
from collections.abc import Mapping
from pathlib import Path

import psycopg

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from postgres_store import HIT, Store, main

ROW = "scope = %(scope)s AND ends_at = %(ends_at)s AND key = %(key)s"


class Locking(Store):
    """Correct."""

    def add(self, row: Mapping[str, object]) -> int:
        with self.lock:
            if self.connection.closed:
                self.connection = self.connect()
            with self.connection.transaction():
                execute = self.connection.execute
                execute(HIT, {**row, "cost": 0})
                [(count,)] = execute(f"SELECT count + %(cost)s FROM rate_limits WHERE {ROW} FOR UPDATE", row)
                execute(f"UPDATE rate_limits SET count = %(count)s WHERE {ROW}", {**row, "count": count})
            return count


class Repeating(Locking):
    """Takes a broken connection for a rollback, though it may be the reply to COMMIT that was lost."""

    def add(self, row: Mapping[str, object]) -> int:
        try:
            return super().add(row)
        except psycopg.OperationalError:
            return super().add(row)


main({"locking": Locking, "repeating": Repeating}[sys.argv[2]], sys.argv[2])

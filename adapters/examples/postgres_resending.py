"""The Postgres store with a fault: it resends when the connection breaks, so a hit can count twice."""

from collections.abc import Mapping

import psycopg
from postgres_store import Store, main


class Resending(Store):
    def add(self, row: Mapping[str, object]) -> int:
        try:
            return super().add(row)
        except psycopg.OperationalError:
            return super().add(row)


main(Resending, "postgres-resending")

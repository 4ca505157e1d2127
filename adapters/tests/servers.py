"""Starts Debian's Postgres and Memcached on free loopback ports, and stops them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

# Neither server will run as root.
USER: dict[str, Any] = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
LOGIN = {"PGUSER": "ratetwin", "PGPASSWORD": "not-for-reports", "PGDATABASE": "postgres"}


@dataclass
class Server:
    address: str
    process: subprocess.Popen[bytes]


def find(program: str) -> Path | None:
    """Debian keeps Postgres's programs off the PATH."""
    found = max(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"), default=None) or shutil.which(program)
    return Path(found) if found else None


@contextmanager
def _running(command: Callable[[int], Sequence[object]], greet: Callable[[int], None]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
    with subprocess.Popen(
        list(map(str, command(port))), cwd="/", stdin=subprocess.DEVNULL, **USER
    ) as process:
        try:
            for _ in range(3_000):
                assert process.poll() is None, "the server did not start"
                try:
                    greet(port)
                    break
                except (OSError, psycopg.OperationalError):
                    time.sleep(0.02)
            yield Server(f"127.0.0.1:{port}", process)
        finally:
            # To Postgres, this means without waiting for its clients.
            process.send_signal(signal.SIGINT)


@contextmanager
def postgres(program: Path) -> Iterator[Server]:
    """It takes the `LOGIN`, by SCRAM, so that a handshake has several round trips."""
    user, password, database = LOGIN.values()
    with tempfile.TemporaryDirectory(prefix="ratetwin-postgres-") as folder:
        data, secret = Path(folder, "data"), Path(folder, "password")
        secret.write_text(password)
        for path in (folder, secret) if USER else ():
            shutil.chown(path, USER["user"])
        options = ["--no-sync", "--no-locale", "--auth=scram-sha-256", "-U", user, "--pwfile", secret]
        initdb = [program.with_name("initdb"), *options, data]
        subprocess.run(initdb, cwd="/", stdout=subprocess.DEVNULL, check=True, **USER)
        settings = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--log_min_messages=panic"]

        def greet(port: int) -> None:
            psycopg.connect(
                host="127.0.0.1", port=port, user=user, password=password, dbname=database
            ).close()

        with _running(lambda port: [program, "-D", data, "-F", "-p", port, *settings], greet) as server:
            yield server


@contextmanager
def memcached(program: Path) -> Iterator[Server]:
    def greet(port: int) -> None:
        socket.create_connection(("127.0.0.1", port)).close()

    with _running(lambda port: [program, "-l", "127.0.0.1", "-p", port, "-U", 0, "-t", 2], greet) as server:
        yield server

"""Calls django-ratelimit directly, in a window that began in 1970. Exits with 0 only if two keys collide."""

import sys
import time
from itertools import count
from zlib import crc32

from django.conf import settings
from django_ratelimit.core import get_usage

# A key's window ends at its checksum, in seconds, or one period later if that has passed.
short, long = next(
    (b"k%d" % number, b"k%d1" % number)
    for number in count()
    if crc32(b"k%d" % number) < time.time() < crc32(b"k%d1" % number) - 60
)
period = 10**10 + crc32(long) - crc32(short)


def hit(key: bytes) -> int:
    usage = get_usage(None, group="g", key=lambda *_: key.decode(), rate=f"1/{period}s", increment=True)
    return int(usage["count"])


settings.configure()
observed = [hit(short), hit(long)]
print("right:", [1, 1], "observed:", observed)
sys.exit(0 if observed == [1, 2] else 1)

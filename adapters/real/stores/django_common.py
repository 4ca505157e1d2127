"""Django's settings for the limiters that count in its cache."""

import sys
import warnings

from django.conf import settings
from django.core.cache import CacheKeyWarning


def configure(*, culls: bool) -> None:
    """The default cache, in local memory. Unless it `culls`, it loses its cap of 300 entries."""
    options = {} if culls else {"MAX_ENTRIES": sys.maxsize}
    backend = "django.core.cache.backends.locmem.LocMemCache"
    settings.configure(CACHES={"default": {"BACKEND": backend, "OPTIONS": options}})
    # It warns of each key that Memcached would not take.
    warnings.simplefilter("ignore", CacheKeyWarning)

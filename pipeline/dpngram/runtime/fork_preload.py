"""The first import of the fork server. Garbage collection is deferred before the libraries load."""

from dpngram.runtime.garbage_collector import defer_garbage_collection

defer_garbage_collection()

import distributed  # noqa: E402, F401

"""The garbage collector's settings in the processes that dpngram owns."""

import atexit
import gc


def defer_garbage_collection() -> None:
    """Collect rarely, and not at exit. Scanning the objects of libraries takes a fifth of a short command's time."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

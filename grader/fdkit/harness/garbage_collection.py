"""Shorten a command that imports torch. This module imports only the standard library."""

import atexit
import gc

# Allocations between collections. Importing torch creates many objects and little garbage.
GARBAGE_COLLECTION_THRESHOLD = 500_000


def reduce_garbage_collection() -> None:
    """Collect rarely, and not at exit, where traversing torch's objects takes about 0.5 s."""
    gc.set_threshold(GARBAGE_COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)

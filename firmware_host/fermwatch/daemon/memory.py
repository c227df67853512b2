"""Keeps glibc from holding on to memory that the daemon has freed."""

import ctypes
import gc

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # as in malloc.h
HEAP_SETTINGS = {
    M_ARENA_MAX: 1,  # Python's threads take turns, so they need no heap each
    # In bytes. Left to itself, glibc raises both to fit the largest array that it has seen.
    M_MMAP_THRESHOLD: 2**18,
    M_TRIM_THRESHOLD: 2**19,
}


def set_up_heap() -> None:
    """Call it before any thread starts."""
    if configure := getattr(ctypes.CDLL(None), "mallopt", None):
        for setting, value in HEAP_SETTINGS.items():
            configure(setting, value)


def release_memory() -> None:
    """After a load or a burst of work."""
    gc.collect()  # old vessels are cycles, and Python cannot see how large their models are
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)

"""How the daemon's threads share the C heap."""

import ctypes
import platform

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """glibc gives each thread a heap that stays as large as it has ever been.

    The threads here take turns, so they can as well use the memory that another has freed.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)

"""What the runtime asks of the operating system, where systems differ."""

import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

IS_WINDOWS = sys.platform == "win32"
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_MATH = """acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor
    fma fmod ldexp lgamma log log10 log1p log2 pow rint sin sinh tan tanh tgamma trunc"""


def usable_memory() -> int:
    """The machine's bytes, or those of the container that the process is in."""
    sizes = [int(psutil.virtual_memory().total)]
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(limit).read_text()))
    return min(sizes)


def at_fork(**handlers: Callable[[], object]) -> None:
    """`os.register_at_fork`, where there are forks."""
    if not IS_WINDOWS:
        os.register_at_fork(**handlers)


@cache
def c_library() -> dict[str, int]:
    """Addresses that a linker must be told. Windows loads several C libraries, and these are the
    functions of Python's own."""
    if not IS_WINDOWS:
        return {}
    names = ["malloc", "calloc", "free", "hypot", *_MATH.split(), *(f"{n}f" for n in _MATH.split())]
    library, spellings = ctypes.CDLL("ucrtbase"), {n: n for n in names} | {"hypotf": "_hypotf"}
    return {
        name: ctypes.cast(library[spelling], ctypes.c_void_p).value or 0
        for name, spelling in spellings.items()
        if hasattr(library, spelling)
    }


def user_id() -> int:
    """The user's id, as `os.stat` gives a file's owner, which on Windows is always zero."""
    return 0 if IS_WINDOWS else os.geteuid()


def is_private(status: os.stat_result) -> bool:
    """Whether only this user can write a file. On Windows, the folder's access list decides."""
    return IS_WINDOWS or (status.st_uid == user_id() and not status.st_mode & 0o077)


def cache_home() -> str:
    if IS_WINDOWS:
        return os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return os.environ.get("XDG_CACHE_HOME") or usual

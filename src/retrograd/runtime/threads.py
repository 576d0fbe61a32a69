"""How many threads parallel loops use."""

import operator
import os

from retrograd.runtime.core import runtime

MOST_THREADS = 1024  # the size of the pool's tables


def set_num_threads(count: int) -> None:
    """Use `count` threads, the caller included, for the parallel loops of later calls.

    >>> before = rg.get_num_threads()
    >>> rg.set_num_threads(1)
    >>> rg.get_num_threads()
    1
    >>> rg.set_num_threads(before)
    """
    count = operator.index(count)
    if not 1 <= count <= MOST_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MOST_THREADS}, not {count}")
    runtime().word("rg_threads").value = count


def get_num_threads() -> int:
    """The threads in use: by default `RETROGRAD_NUM_THREADS`, else the cores available.

    >>> rg.get_num_threads() >= 1
    True
    """
    setting = runtime().word("rg_threads")
    if setting.value == 0:
        setting.value = _default()
    return setting.value


def _default() -> int:
    if text := os.environ.get("RETROGRAD_NUM_THREADS", "").strip():
        if not text.isdecimal() or not 1 <= int(text) <= MOST_THREADS:
            raise ValueError(
                f"RETROGRAD_NUM_THREADS must be a number from 1 to {MOST_THREADS}, not {text!r}"
            )
        return int(text)
    affinity = getattr(os, "sched_getaffinity", None)
    return min(len(affinity(0)) if affinity else os.cpu_count() or 1, MOST_THREADS)

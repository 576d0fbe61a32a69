"""Shows what is being compiled, once that has taken long, to someone who is watching."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

PATIENCE = 2.0  # seconds
_INTERVAL = 0.5


@contextmanager
def showing_progress(name: str, earlier: float, stage: Callable[[], str]) -> Iterator[None]:
    """`earlier` is the time that this call has spent compiling already."""
    if not _is_watched(stream := sys.stderr):
        yield
        return
    done, start = threading.Event(), time.perf_counter() - earlier

    def show() -> None:
        width = 0
        with suppress(OSError, ValueError):  # the stream may be closed meanwhile
            while not done.wait(_INTERVAL if width else max(PATIENCE - earlier, _INTERVAL / 5)):
                line = f"Compiling {name}: {stage()}, {time.perf_counter() - start:.0f} s"
                width = max(width, len(line))
                print(f"\r{line:{width}}", end="", file=stream, flush=True)
            if width:
                print(f"\r{'':{width}}\r", end="", file=stream, flush=True)

    thread = threading.Thread(target=show, name="retrograd progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _is_watched(stream: TextIO | None) -> bool:
    """Whether it is a terminal or a notebook's cell, and not a pipe or a log."""
    if type(stream).__module__.startswith("ipykernel."):
        return True
    try:
        return stream is not None and stream.isatty()
    except (AttributeError, ValueError):
        return False

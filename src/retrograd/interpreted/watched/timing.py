"""The time and the memory that each line of an interpreted gradient takes.

Another thread samples the forward sweep, which so runs as it ordinarily does. The reverse sweep has
no frames of the user's. It is timed node by node in one more run, which notes each node's line.
"""

import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from types import FrameType, FunctionType
from typing import Any

import numpy as np

from retrograd.diagnosis.profile import LineProfile, line_profiles, repeated, scaled
from retrograd.interpreted.runs import OWN_FOLDER, is_library
from retrograd.interpreted.watched.reruns import Reruns
from retrograd.interpreted.watched.visits import Makers, Visited
from retrograd.language.position import Position

_PERIOD = 0.001  # seconds
_SWITCH_INTERVAL = 1e-5  # or the sampler would mostly get the GIL where NumPy lets go of it
_COMPILING = tuple(OWN_FOLDER + name for name in ("compiler", "frontend"))

# From arguments and keywords: runs the forward sweep, and gives what runs the reverse one.
Forward = Callable[..., Callable[[], Any]]


def profile(reruns: Reruns, forward: Forward, definition: Position) -> list[LineProfile]:
    sampler, reverse_seconds = _Sampler(definition), []

    def timed_call() -> float:
        with reruns.again() as given:
            start = time.perf_counter()
            reverse = sampler.run(forward, *given)
            middle = time.perf_counter()
            reverse()
            reverse_seconds.append(time.perf_counter() - middle)
        return middle - start

    timed_call()  # which compiles what is hot
    with sampler.sampling():
        forward_seconds = repeated(timed_call)
    with reruns.again(timer := _NodeTimer(definition)) as given:
        timer.run(forward, *given)()
    seconds = {
        **scaled(sampler.shares or {(definition, False): 1}, forward_seconds),
        **scaled(timer.shares or {(definition, True): 1}, median(reverse_seconds[1:])),
    }
    return line_profiles(seconds, timer.bytes)


def _is_users(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return not is_library(file) and file != "<string>"


class _Sampler:
    def __init__(self, definition: Position) -> None:
        self.shares: dict[tuple[Position, bool], float] = defaultdict(float)
        self._definition, self._thread = definition, threading.get_ident()

    def run(self, forward: Forward, *given: Any) -> Any:
        """Only what runs beneath this frame counts."""
        return forward(*given)

    @contextmanager
    def sampling(self) -> Iterator[None]:
        stop, interval = threading.Event(), sys.getswitchinterval()
        sampler = threading.Thread(target=self._sample, args=[stop], daemon=True)
        sys.setswitchinterval(_SWITCH_INTERVAL)
        try:
            sampler.start()
            yield
        finally:
            stop.set()
            sys.setswitchinterval(interval)
            sampler.join()

    def _sample(self, stop: threading.Event) -> None:
        """A sample weighs as long as it was waited for, since native code may keep the GIL."""
        last = time.perf_counter()
        while not stop.wait(_PERIOD):
            now = time.perf_counter()
            if at := self._line(sys._current_frames()[self._thread]):
                self.shares[at, False] += now - last
            last = now

    def _line(self, frame: FrameType | None) -> Position | None:
        found = None
        while frame and not frame.f_code.co_filename.startswith(_COMPILING):
            if frame.f_code is _Sampler.run.__code__:
                return found or self._definition
            if found is None and _is_users(frame) and frame.f_lineno:
                found = Position(frame.f_code.co_filename, frame.f_lineno)
            frame = frame.f_back
        return None


class _NodeTimer:
    """A `Watcher`."""

    def __init__(self, definition: Position) -> None:
        self.shares: dict[tuple[Position, bool], float] = defaultdict(float)
        self.bytes = Counter[Position]()
        self._makers, self._at, self._since = Makers(definition), definition, 0.0
        self._counted: set[int] = set()  # arrays, by identity

    def enter(self, function: FunctionType) -> None:
        return None

    def run(self, forward: Forward, *given: Any) -> Any:
        before, outer = sys.gettrace(), [self._at]

        def trace(frame: FrameType, event: str, _: Any) -> Any:
            if event == "call":
                if not _is_users(frame):
                    return None
                outer.append(outer[-1])
            elif event == "return":
                outer.pop()
            else:
                outer[-1] = Position(frame.f_code.co_filename, frame.f_lineno)
            self._makers.begin(outer[-1])
            return trace

        sys.settrace(trace)
        try:
            return forward(*given)
        finally:
            sys.settrace(before)

    def pending(self) -> dict[int, list[Any]]:
        self._since = time.perf_counter()
        return Visited(self._visit)

    def _visit(self, node: Any, _: Any) -> None:
        self.shares[self._at, True] += time.perf_counter() - self._since
        self._at = self._makers[node]
        self.bytes[self._at] += sys.getsizeof(node)
        for saved in (getattr(type(node), "saved", None) and node.saved) or ():
            array = getattr(saved, "value", saved)
            if isinstance(array, np.ndarray) and id(array) not in self._counted:
                self._counted.add(id(array))
                self.bytes[self._at] += array.nbytes
        self._since = time.perf_counter()

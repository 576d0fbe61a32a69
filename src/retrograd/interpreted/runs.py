"""The derivative in progress on this thread, and how it refuses."""

import os
import sys
import sysconfig
import time
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from types import FrameType, FunctionType
from typing import Any, Protocol

from retrograd.compiler.options import Options
from retrograd.language.errors import CompileError
from retrograd.language.position import NOWHERE, Position

RULE_HINT = "give the call a rule with custom_jvp or custom_vjp, or pass it stop_gradient(...)"
OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INSTALLED = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
_GENERATED = "<string>", "<class ", "<lambdify"


@dataclass(eq=False)
class Run:
    """An outermost derivative call. Those inside it share this."""

    options: Options
    compiles: bool  # whether hot code may run as machine code
    order: int = 0  # of the derivatives that what runs now will be given
    refusal: CompileError | None = None  # the first, which the user's `except` may have swallowed
    functions: dict[Any, Any] = field(default_factory=dict)  # that were entered, by identity
    adopted: list[Any] = field(default_factory=list)  # plain memory, with what stands for it
    snapshots: dict[Any, Any] = field(default_factory=dict)  # of large constants
    ranges: dict[int, Any] = field(default_factory=dict)  # `np.arange`, by length
    caches: dict[Any, dict[Any, Any]] = field(default_factory=dict)  # for each `lru_cache`
    sides: dict[Any, int] = field(default_factory=dict)  # that quantities take at their zeros
    strict: set[Any] = field(default_factory=set)  # quantities that `<` has found at zero
    lengths: dict[Any, Any] = field(default_factory=dict)  # the first `abs` of each, with zeros
    signs: dict[int, Any] = field(default_factory=dict)  # arrays from `np.sign` that hold zeros
    ties: dict[int, Any] = field(default_factory=dict)  # masks of tests, and where those tied
    doubts: dict[Position, str] = field(default_factory=dict)  # what to warn of at the end
    angles: list[Any] = field(default_factory=list)  # those taken at the origin; see `polar`
    has_radii: bool = False  # whether any length was zero
    has_repeats: bool = False  # of eigenvalues, which take one more order
    saved: set[str] = field(default_factory=set)  # files that differentiated values went to
    shown: list[float] = field(default_factory=list)  # the sizes of those that were made text
    has_drawn: bool = False  # whether any has gone to a plot
    keys: dict[int, Any] = field(default_factory=dict)  # the numbers that were hashed, by node
    exports: list[Any] = field(default_factory=list)  # weak references to memoryviews
    start: float = field(default_factory=time.time)


class Watcher(Protocol):
    """Looks on while a call is made again, for diagnosis."""

    def enter(self, function: FunctionType) -> Any:
        """The function to call in place of this one, if not the usual."""

    def pending(self) -> dict[int, list[Any]]:
        """Where a sweep is to keep its adjoints. It takes out each with `pop` as it visits it."""


watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
current: ContextVar[Run | None] = ContextVar("run", default=None)
# For `explain`: by function, the error that compiling it gives, or None.
survey: ContextVar[dict[Any, Any] | None] = ContextVar("survey", default=None)
everywhere: list[Run] = []  # of all threads


def running() -> Run | None:
    """This thread's run. A thread that the function started belongs to the latest one."""
    return current.get() or next(reversed(everywhere), None)


@cache
def _library_folders() -> tuple[str, ...]:
    """The packages that have rules count wherever they lie."""
    specs = filter(None, map(find_spec, ("numpy", "scipy", "pandas", "matplotlib")))
    own = (folder + os.sep for each in specs for folder in each.submodule_search_locations or ())
    return *_INSTALLED, *own, OWN_FOLDER, "<frozen "


@cache
def is_library(file: str) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.split(os.sep))
    return is_installed or file.startswith(_library_folders())


def calling_file() -> str:
    """That of the innermost code outside retrograd."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(OWN_FOLDER):
        frame = frame.f_back
    return frame.f_code.co_filename


def user_position() -> Position:
    """The innermost line that is the user's own."""
    frame: FrameType | None = sys._getframe()
    while frame and (
        is_library(frame.f_code.co_filename) or frame.f_code.co_filename.startswith(_GENERATED)
    ):
        frame = frame.f_back
    return Position(frame.f_code.co_filename, frame.f_lineno) if frame else NOWHERE


def refusal(message: str, hint: str = RULE_HINT) -> CompileError:
    """An error at the user's line, which ends the derivative even if it is caught."""
    error = CompileError(message, user_position(), hint=hint)
    if (run := running()) and run.refusal is None:
        run.refusal = error
    return error

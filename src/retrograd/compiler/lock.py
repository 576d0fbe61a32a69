"""One compilation at a time, with the interpreter set up for it."""

import gc
import logging  # noqa: F401
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from retrograd.language.errors import CompileError
from retrograd.runtime import core, loader, system  # noqa: F401

RECURSION_WHILE_COMPILING = 20_000
COLLECTION_THRESHOLDS = 3_000_000, 1, 1  # while compiling

# Held across a fork, or the child would wait for a thread that it does not have. A fork takes
# the lock that was registered last first, and must hold none that a compiling thread still wants.
# So the imports above register those of `logging` and of the loader before this one.
_compiler = threading.RLock()
system.at_fork(
    before=_compiler.acquire, after_in_parent=_compiler.release, after_in_child=_compiler.release
)


@contextmanager
def compiling() -> Iterator[None]:
    """One compilation at a time, with room for passes that recurse on the source's nesting.

    Each pass turns a whole program into cyclic garbage, so frequent collections find nothing.
    """
    with _compiler:
        core.prepare()
        limit, thresholds = sys.getrecursionlimit(), gc.get_threshold()
        try:
            sys.setrecursionlimit(max(limit, RECURSION_WHILE_COMPILING))
            gc.set_threshold(*COLLECTION_THRESHOLDS)
            yield
        except RecursionError:
            hint = "shorten its longest chain of operations that each need the one before"
            raise CompileError("the code nests too deeply to compile", hint=hint) from None
        finally:
            sys.setrecursionlimit(limit)
            gc.set_threshold(*thresholds)

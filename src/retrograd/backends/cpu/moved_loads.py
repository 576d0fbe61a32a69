"""Detects a fault of LLVM 22, whose InstCombine makes a masked load again where a select uses it.

    x = load(p, m); store(0, p); select(m, x, y)   ->   store(0, p); load(p, m, else y)

The new load is known by its lack of a type tag, and by a value for the lanes that are off.
"""

import re

_REMADE = re.compile(
    r"call .*@llvm\.masked\.load\..*(?<!poison)\)(?!.*!tbaa)(?: #\d+)?(?:,.*)?$", re.M
)
_WRITE = re.compile(r"^ +store |atomicrmw |call [^@\n]*@(?!llvm\.)|call void ", re.M)


def may_have_moved_a_load(optimised: str) -> bool:
    """Such a load is known to be safe only in a loop of one block, before all of its writes."""
    for block in optimised.split("\n\n"):
        if "@llvm.masked.load." in block and (loads := list(_REMADE.finditer(block))):
            label = re.escape(block.lstrip().partition(":")[0])
            is_loop = re.search(rf"label %{label}(?![\w.])", block)
            if not is_loop or _WRITE.search(block, 0, loads[-1].start()):
                return True
    return False

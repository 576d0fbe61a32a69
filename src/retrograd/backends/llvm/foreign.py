"""Calls out of compiled code: a Fortran routine, a native one, or Python."""

from collections.abc import Sequence

from retrograd.backends.llvm.frame import CONTEXT
from retrograd.backends.llvm.layout import Lowered, Ref
from retrograd.backends.llvm.text import Code, Reg, i64, listed
from retrograd.ir.ops import NATIVE
from retrograd.runtime.blas import PREFIX
from retrograd.runtime.context import WORD


def call_routine(code: Code, name: str, threads: Reg, args: Sequence[Lowered]) -> None:
    """Fortran takes every argument by reference."""
    if name.startswith(NATIVE):
        values = (arg.data if isinstance(arg, Ref) else arg for arg in args)
        code.call("void", name, *values, declare="nounwind")
        return
    pointers = [arg.data if isinstance(arg, Ref) else _boxed(code, arg) for arg in args]
    symbol = PREFIX + name
    code.module.declarations[symbol] = f"@{symbol} = external global ptr"
    routine = code.let("ptr", f"load ptr, ptr @{symbol}")
    code.call("void", f"{PREFIX}enter", threads, declare="nounwind")
    code.do(f"call void {routine.name}({listed(pointers)}) nounwind")
    code.call("void", f"{PREFIX}leave", threads, declare="nounwind")


def call_python(code: Code, action: int, args: Sequence[Lowered]) -> Reg:
    """Hands `runtime/journal.py` a word for the action and for each operand. True if it raised."""
    row = code.words([i64(action), *(arg.data if isinstance(arg, Ref) else arg for arg in args)])
    return code.call("zeroext i1", "rg_perform", CONTEXT, row, declare="")


def _boxed(code: Code, scalar: Reg) -> Reg:
    box = code.reserve(WORD)
    code.store_words([code.cast("trunc", scalar, "i32") if scalar.type == "i64" else scalar], box)
    return box

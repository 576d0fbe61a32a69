"""Ops that call: a function, its derivative, a function with rules, native code, or Python.

Note [Opaque calls]. The function of an `opaque` op only reads its arguments, and returns new
memory. So the analyses never look inside, and calls that share it stay unrelated. Its derivative
comes from a rule, which is written for one lane. A rule takes the op's operands, its results, the
incoming derivatives, and a flag for each `varied` operand that says whether it is active.

    jvp(*operands, *results, *tangents of varied, *flags) -> tangents of the float results
    vjp(*operands, *results, *seeds of the float results, *flags) -> gradients of varied

What a rule needs besides is a residual: an operand or a result that has no derivative.

Note [Exactly once]. A `perform` happens as in one plain call, however often its code runs. Every
run of one call's code performs the same sequence, so `runtime/journal.py` acts only on the part
that no earlier run has reached: that covers dry runs and retries. Within a run, whatever repeats
the user's code is muted: reverse sweeps, rules and dry runs. A loop that performs stays serial.
"""

import ctypes
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from retrograd.ir.nodes import Declared, Effect, Op, OpCode, Value
from retrograd.ir.ops.registry import register, require, require_indices
from retrograd.ir.types import BOOL, I64, Type, holds_floats

MUTE, UNMUTE, READ_CLOCK = -1, -2, -3  # actions of every program
NATIVE = "rg_native."  # how the name begins of a routine that `runtime/natives.py` defines


@dataclass(frozen=True, slots=True)
class Callee:
    """The attr of `call`."""

    name: str
    results: tuple[Type, ...]


@dataclass(frozen=True, slots=True)
class Summary:
    """The attr of `linked`: all that its callers know of a function that is compiled apart."""

    symbol: str
    results: tuple[Type, ...]
    writes: tuple[int, ...] = ()  # the positions of operands
    # Each result that is not simply new memory, with a position among the operands and then the
    # results whose memory it may view or hold.
    shares: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, slots=True)
class Derivative:
    """The attr of `gradient` and `tangent`: a function's results at `outputs`, by its parameters
    at `wrt`. The function takes and gives only scalars and arrays."""

    name: str
    results: tuple[Type, ...]  # of the op, not of the function
    wrt: tuple[int, ...]
    outputs: tuple[int, ...]
    dry_run: bool = False  # it runs on copies of the arguments that it writes
    # If not 0, it is a dry run that takes and gives stacks of one to so many derivatives, and its
    # function's own results are unspecified.
    lanes: int = 0


def _stated_results(args: tuple[Value, ...], attr: Any) -> tuple[Type, ...]:
    return tuple(attr.results)


def differentiable(values: Iterable[Value]) -> list[Value]:
    """The arguments or results of a function that a rule takes or gives derivatives for."""
    return [value for value in values if holds_floats(value.type)]


@dataclass(frozen=True, slots=True)
class Rules:
    """The attr of `opaque`: a function and its derivatives. See Note [Opaque calls]."""

    name: str
    results: tuple[Type, ...]
    varied: tuple[int, ...] = ()  # the operands that have derivatives
    jvp: str = ""  # a rule that is missing is the transpose of the other
    vjp: str = ""
    # If any, a function of the operands whose results `vjp` takes after them, as residuals.
    residuals: str = ""
    raises: bool = False
    hidden_args: tuple[int, ...] = ()  # operands that the rules ignore, and so must not be active
    deferred_error: str = ""  # if there is no rule, the error for a derivative that needs one
    # If so many of the first results are a spectrum, the last two operands count the derivatives
    # taken so far, and those of them that passed through both the spectrum and the other results.
    spectrum: int = 0


@dataclass(frozen=True, slots=True)
class Routine:
    """The attr of `foreign`: a function that a Cython module exports, as SciPy's BLAS are.

    With no module, it is one of `runtime/natives.py`, which take their numbers by value.
    """

    name: str
    module: str
    writes: tuple[int, ...]  # among its own arguments


@cache
def routine_address(routine: Routine) -> int:
    capsule = import_module(routine.module).__pyx_capi__[routine.name]
    thing, text = ctypes.py_object, ctypes.c_char_p
    name_of = ctypes.PYFUNCTYPE(text, thing)(("PyCapsule_GetName", ctypes.pythonapi))
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, thing, text)
    return int(unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name_of(capsule)))


def _foreign_type(args: tuple[Value, ...], routine: Routine) -> tuple[Type, ...]:
    require(max(routine.writes, default=0) < len(args) - 1, "too few operands")
    require_indices(args[:1], 1)
    return ()


# What a native routine means to the interpreter, which cannot link it. By the routine's name.
NATIVE_MEANINGS: dict[str, Callable[..., None]] = {}


def _foreign(op: Op, threads: int, *operands: Any) -> None:
    if not op.attr.module:
        return NATIVE_MEANINGS[op.attr.name](*operands)
    boxed = [
        np.asarray(operand, np.int32 if arg.type == I64 else None)
        for arg, operand in zip(op.args[1:], operands, strict=True)
    ]
    routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(boxed))(routine_address(op.attr))
    routine(*(each.ctypes.data for each in boxed))


def _call_op(
    name: str, infer: Callable[..., tuple[Type, ...]] = _stated_results, **more: Any
) -> OpCode:
    return register(OpCode(name, Effect.NESTED, infer, is_call=True, **more))


# call(*args)
CALL = _call_op("call")
# linked(*args; Summary): it comes after the last derivative, and stores no reference in an operand.
LINKED = _call_op("linked", declare=lambda summary: Declared(summary.writes, raises=True))

# Seeds and tangents are contiguous arrays that nothing else uses, or scalars.
# gradient(*args, *seeds) -> *results, *gradients: the gradients are new memory.
GRADIENT = _call_op("gradient")
# tangent(*args, *tangents) -> *results, *tangents
TANGENT = _call_op("tangent")

# opaque(*args; Rules)
OPAQUE_CALL = _call_op("opaque", declare=lambda rules: Declared(raises=rules.raises))

# foreign(threads, *arguments; Routine)
# Every argument goes by reference, an i64 as a 32-bit integer, which also serves as a letter.
# The library is held to `threads` threads meanwhile; 0 is for work too small for it to share.
# It has no derivative. So it lies beneath an `opaque`, unless what it writes is never active, as
# random draws are not.
FOREIGN = _call_op(
    "foreign",
    _foreign_type,
    evaluate=_foreign,
    declare=lambda routine: Declared(writes=tuple(1 + k for k in routine.writes)),
)
# has_blas(): whether BLAS can reach the program's arrays where they lie. On a device it cannot.
HAS_BLAS = register(OpCode("has_blas", Effect.READ, lambda args, _: (BOOL,), lambda op: np.True_))

# perform(*operands; action): call the Python function that the translation has under this number.
# The operands are scalars and contiguous arrays. See Note [Exactly once].
PERFORM = _call_op(
    "perform",
    lambda args, _: (),
    declare=lambda action: Declared((0,) * (action == READ_CLOCK), raises=True, once=True),
)

_FUNCTION_FIELDS = "name", "jvp", "vjp", "residuals"


def callees(op: Op) -> tuple[str, ...]:
    """The IR functions that an op names, first the one that it runs."""
    return tuple(_functions(op).values()) if op.code.is_call else ()


def with_callees(op: Op, rename: Callable[[str], str]) -> Any:
    """The op's attr, with each function that it names renamed."""
    return replace(op.attr, **{field: rename(name) for field, name in _functions(op).items()})


def _functions(op: Op) -> dict[str, str]:
    if not isinstance(op.attr, Callee | Derivative | Rules):
        return {}
    return {field: name for field in _FUNCTION_FIELDS if (name := getattr(op.attr, field, ""))}


def varied(opaque: Op) -> list[Value]:
    return [opaque.args[k] for k in opaque.attr.varied]

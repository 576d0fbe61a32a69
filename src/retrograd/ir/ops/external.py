"""Calls of BLAS and LAPACK, through the function pointers that SciPy exports."""

import ctypes
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from retrograd.ir.nodes import Effect, Op, OpCode, Value
from retrograd.ir.ops.registry import array_type, register, require, require_indices
from retrograd.ir.types import BOOL, I64, Type

# The positions of the arrays that each routine writes, among its Fortran arguments.
_OUTPUTS = {
    "gemm": (11,),
    "gemv": (9,),
    "syrk": (8,),
    "getrf": (2, 4, 5),
    "getrs": (6, 8),
    "potrf": (2, 4),
    "syevd": (3, 5, 6, 8, 10),
    "gesdd": (3, 5, 6, 8, 10, 12, 13),
}
ROUTINES = tuple(precision + name for name in _OUTPUTS for precision in "sd")


@cache
def routine_address(name: str) -> int:
    module = "cython_blas" if name[1:] in ("gemm", "gemv", "syrk") else "cython_lapack"
    capsule = import_module(f"scipy.linalg.{module}").__pyx_capi__[name]
    thing, text = ctypes.py_object, ctypes.c_char_p
    name_of = ctypes.PYFUNCTYPE(text, thing)(("PyCapsule_GetName", ctypes.pythonapi))
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, thing, text)
    return int(unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name_of(capsule)))


def outputs(external: Op) -> list[Value]:
    """The arrays that an `external` writes."""
    return [external.args[1 + position] for position in _OUTPUTS[external.attr[1:]]]


def _external_type(args: tuple[Value, ...], name: str) -> tuple[Type, ...]:
    require(name in ROUTINES, f"there is no routine {name}")
    require_indices(args[:1], 1)
    return ()


def _external(op: Op, threads: int, *operands: Any) -> None:
    boxed = [
        np.asarray(operand, np.int32 if arg.type == I64 else None)
        for arg, operand in zip(op.args[1:], operands, strict=True)
    ]
    routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(boxed))(routine_address(op.attr))
    routine(*(each.ctypes.data for each in boxed))


def _stride_type(args: tuple[Value, ...], axis: int) -> tuple[Type, ...]:
    require(len(args) == 1 and 0 <= axis < array_type(args[0]).rank, "no such axis")
    return (I64,)


def _stride(op: Op, array: Any) -> int:
    return 0 if array is None else int(array.strides[op.attr] // array.itemsize)


# external(threads, *arguments; routine): it may read any of the arrays, and writes `outputs`.
# Every argument goes by reference, an i64 as a 32-bit integer, which also serves as a letter.
# The library is held to `threads` threads meanwhile; 0 is for work too small for it to share.
# It has no derivative, so until those are all taken it occurs only beneath a `builtin`.
EXTERNAL = register(OpCode("external", Effect.NESTED, _external_type, _external))
# has_blas(): whether BLAS can reach the program's arrays where they lie. On a device it cannot.
HAS_BLAS = register(OpCode("has_blas", Effect.READ, lambda args, _: (BOOL,), lambda op: np.True_))
# stride(array; axis): the step between neighbours, in elements.
STRIDE = register(OpCode("stride", Effect.NONE, _stride_type, _stride))

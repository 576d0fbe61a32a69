"""The product of two modest matrices, for which a call of BLAS would be mostly overhead."""

from typing import Any

import numpy as np

from retrograd.ir.nodes import Declared, Effect, Op, OpCode, Value
from retrograd.ir.ops.registry import array_type, register, require
from retrograd.ir.types import BOOL, Layout, Type, is_float

NARROWEST_PRODUCT = 4  # columns, which are one vector
LARGEST_FACTOR = 4096  # elements of the second, which is read again and again


def _multiply_type(args: tuple[Value, ...], attr: None) -> tuple[Type, ...]:
    a, b, c, has_nan = map(array_type, args)
    require(has_nan.element == BOOL and has_nan.rank == 0, "expected a flag")
    require(a.rank == b.rank == c.rank == 2, "expected matrices")
    require(a.element == b.element == c.element and is_float(c.element), "expected like floats")
    require(c.layout is Layout.CONTIGUOUS, "the product must be contiguous")
    return ()


def _multiply(op: Op, a: Any, b: Any, c: Any, has_nan: Any) -> None:
    has_nan[()] = np.isnan(np.matmul(a, b, out=c)).any()


# multiply(a, b, c, has_nan): c[:] = a @ b, for sizes within the limits above. `c` is new memory,
# with a row or more. Like `foreign` it has no derivative.
MULTIPLY = register(
    OpCode(
        "multiply",
        Effect.NESTED,
        _multiply_type,
        _multiply,
        is_call=True,
        declare=lambda attr: Declared(writes=(2, 3)),
    )
)

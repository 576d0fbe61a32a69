"""The ufuncs that take their values from SciPy, and their slopes from `ir/ops/special.py`."""

from typing import Any

import numpy as np

from retrograd.ir.ops.special import UFUNC_LOOPS
from retrograd.language.errors import Unsupported
from retrograd.library.complex_forms import complex_form
from retrograd.library.primitives import as_operands, pair, refuse, special
from retrograd.library.registry import implements, internal
from retrograd.library.scipy.special.incomplete import SHAPE_SLOPES


def _from_scipy(ufunc: Any, by_degree: bool) -> None:
    name = ufunc.__name__
    is_polynomial = name.startswith("eval_")

    @implements(ufunc)
    def evaluate(*args: Any) -> Any:
        if by_degree:
            require_whole(args[0], is_polynomial)
        element, found = type(as_operands(ufunc, *args)[0]), special(name, *args)
        return tuple(element(each) for each in found) if ufunc.nout > 1 else element(found)


@internal
def require_whole(n: Any, natural: bool) -> None:
    if n != np.floor(n * 1.0) or (natural and n < 0):
        raise Unsupported(f"a degree or an order of {n} is not supported")


def _of_complex(ufunc: Any) -> None:
    name = f"{ufunc.__name__}.complex"

    @complex_form(ufunc, of_reals=all(types[-1] in "FD" for types in ufunc.types))
    def evaluate(*args: Any) -> Any:
        *order, z = args
        if any(map(np.iscomplexobj, order)):
            refuse("the order of a Bessel function must be real", "pass a real number")
        real, imag = special(name, *order, z.real, z.imag)
        return pair(type(z.real)(real), type(z.real)(imag))


for _loop in UFUNC_LOOPS.values():
    if _loop.output or _loop.name[0] == "_" or _loop.name in SHAPE_SLOPES:
        continue
    if _loop.outputs == "D":
        _of_complex(_loop.ufunc)
    else:
        _from_scipy(_loop.ufunc, _loop.inputs[0] == "l")

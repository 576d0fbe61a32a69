"""`np.emath`, whose results are complex only where an argument leaves the real domain."""

from typing import Any

import numpy as np

from retrograd.library.complex_forms import generic
from retrograd.library.registry import internal

_IS_NEGATIVE = internal(lambda x: x < 0)
_IS_BEYOND_ONE = internal(lambda x: np.abs(x) > 1)


def _extended(name: str, is_outside: Any) -> None:
    ufunc = getattr(np, name)

    @generic(getattr(np.emath, name))
    def evaluate(x: Any) -> Any:
        x = np.asarray(x)
        if np.iscomplexobj(x) or not np.any(is_outside(x)):
            return ufunc(x)
        return ufunc(x + 0j)


for _name in ("sqrt", "log", "log2", "log10"):
    _extended(_name, _IS_NEGATIVE)
for _name in ("arcsin", "arccos", "arctanh"):
    _extended(_name, _IS_BEYOND_ONE)

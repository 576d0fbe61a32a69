"""`cmath`. As with `math`, a result out of range is an infinity or a NaN, and not an error."""

import cmath
import math
from typing import Any

import numpy as np

from retrograd.library.registry import implements

_AS_IN_NUMPY = "sqrt exp log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"


def _by_ufunc(name: str, result: type) -> None:
    ufunc = getattr(np, name)

    @implements(getattr(cmath, name))
    def evaluate(z: Any, /) -> Any:
        return result(ufunc(complex(z)))


for _name in _AS_IN_NUMPY.split():
    _by_ufunc(_name, complex)
for _name in ("isnan", "isinf", "isfinite"):
    _by_ufunc(_name, bool)


@implements(cmath.log)
def log(z: Any, base: Any = None, /) -> complex:
    return complex(np.log(complex(z))) if base is None else cmath.log(z) / cmath.log(base)


@implements(cmath.phase)
def phase(z: Any, /) -> float:
    return math.atan2(z.imag, z.real)


@implements(cmath.polar)
def polar(z: Any, /) -> tuple[float, float]:
    return abs(complex(z)), cmath.phase(z)


@implements(cmath.rect)
def rect(r: Any, phi: Any, /) -> complex:
    return complex(r * math.cos(phi), r * math.sin(phi))


@implements(cmath.isclose)
def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    a, b = complex(a), complex(b)
    allowed = max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return bool(a == b or (cmath.isfinite(a) and cmath.isfinite(b) and abs(a - b) <= allowed))

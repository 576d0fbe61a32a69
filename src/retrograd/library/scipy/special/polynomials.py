"""Orthogonal polynomials as objects, which can only be called, and tables of roots."""

from functools import partial
from typing import Any

import scipy.special as sp

from retrograd.ir.ops.special import special_ops
from retrograd.library.constants import from_constants
from retrograd.library.registry import Arrays, implements


def _polynomial(name: str) -> None:
    evaluate = getattr(sp, f"eval_{name}")

    @implements(getattr(sp, name))
    def polynomial(*parameters: Any) -> Any:
        return partial(evaluate, *parameters)


for _name in vars(sp):
    if _name.startswith("eval_") and special_ops(_name):
        _polynomial(_name.removeprefix("eval_"))


@implements(sp.assoc_laguerre, arrays=Arrays.FUSED)
def assoc_laguerre(x: Any, n: Any, k: Any = 0.0) -> Any:
    return sp.eval_genlaguerre(n, k, x)


from_constants(sp, "roots_legendre roots_hermite roots_hermitenorm roots_laguerre roots_jacobi")
from_constants(sp, "jn_zeros jnp_zeros yn_zeros ai_zeros")

"""Exact, fast derivatives of ordinary Python, NumPy and SciPy code.

The examples in the docstrings assume `import numpy as np` and `import retrograd as rg`.
"""

from retrograd import interop
from retrograd.api.check_grads import check_grads
from retrograd.api.custom import custom_jvp, custom_vjp, stop_gradient
from retrograd.api.explain import explain
from retrograd.api.implicit import implicit
from retrograd.api.jit import jit
from retrograd.api.transforms import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from retrograd.language.errors import (
    CompileError,
    DerivativeWarning,
    InterpretedWarning,
    RaceError,
    SerialLoopWarning,
)
from retrograd.language.kernels import blocks, private, shared, threads
from retrograd.language.loops import prange
from retrograd.runtime.threads import get_num_threads, set_num_threads

__all__ = [
    "CompileError",
    "DerivativeWarning",
    "InterpretedWarning",
    "RaceError",
    "SerialLoopWarning",
    "blocks",
    "check_grads",
    "custom_jvp",
    "custom_vjp",
    "explain",
    "get_num_threads",
    "grad",
    "hessian",
    "hvp",
    "implicit",
    "interop",
    "jacobian",
    "jit",
    "jvp",
    "prange",
    "private",
    "set_num_threads",
    "shared",
    "stop_gradient",
    "threads",
    "value_and_grad",
    "vjp",
]

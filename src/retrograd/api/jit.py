"""Compilation with no derivative."""

import functools
from collections.abc import Callable
from typing import Any

from retrograd.api.fallback import is_jit_disabled
from retrograd.api.wrapper import Compiled
from retrograd.dispatch.budget import evaluate
from retrograd.dispatch.call import Call
from retrograd.dispatch.fast_path.stages import Stages, value_stages
from retrograd.language.transforms import Wrapped, transform


class Jit(Compiled, Wrapped):
    def _run(self, call: Call) -> Any:
        return call.finish(evaluate(call))

    def _stages(self, call: Call) -> Stages:
        return value_stages(call, self._long_way(call))


@transform
def jit(f: Callable[..., Any] | None = None, **options: Any) -> Callable[..., Any]:
    """`f`, compiled on its first call with each signature.

    It is also a decorator, with or without options. With `RETROGRAD_DISABLE_JIT=1` it is `f`.

    >>> @rg.jit
    ... def running_total(a):
    ...     for i in range(1, len(a)):
    ...         a[i] += a[i - 1]
    ...     return a
    >>> running_total(np.ones(3))
    array([1., 2., 3.])
    """
    if f is None:
        return functools.partial(jit, **options)
    compiled = Jit(f, options)
    return f if is_jit_disabled() else compiled

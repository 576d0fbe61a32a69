"""Compilation with no derivative."""

import functools
import os
from collections.abc import Callable
from typing import Any

from retrograd.api.arguments import finish
from retrograd.api.wrapper import Compiled
from retrograd.language.transforms import Wrapped, transform


class Jit(Compiled, Wrapped):
    def __call__(self, *args: Any, **keywords: Any) -> Any:
        call = self._dispatcher.prepare(args, keywords)
        results = call.variant().function()(*call.flat.leaves)
        return finish(call.flat, call.specialisation.translation, results)


@transform
def jit(f: Callable[..., Any] | None = None, **options: Any) -> Callable[..., Any]:
    """`f`, compiled on its first call with each signature. Also a decorator, with or without
    options. With `RETROGRAD_DISABLE_JIT=1` it is `f` itself."""
    if f is None:
        return functools.partial(jit, **options)
    compiled = Jit(f, options)
    return f if os.environ.get("RETROGRAD_DISABLE_JIT", "0") not in ("", "0") else compiled

"""The table of the functions that have a rule in this tier."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from retrograd.interpreted.binding import Binding
from retrograd.language.transforms import F

# A rule is called in place of its target, if a differentiated value reaches the arguments. It may
# give NotImplemented, and the call is then treated as one with no rule.
rules: dict[int, Binding] = {}
# These are called whatever the arguments are.
replacements: dict[int, Callable[..., Any]] = {}
# By name: what a method of a differentiated array or number calls, with that as its first argument.
methods: dict[str, Binding] = {}
# From a call's arguments, a tuple of all that it reads of them. It spares the search of a large
# container, for a function that touches only a few of its items.
readers: dict[int, Callable[..., tuple[Any, ...]]] = {}
# By a package's name: what takes each call of its functions that has no rule of its own.
packages: dict[str, Callable[..., Any]] = {}

# The files of `rules`, by the module that a program must have imported to need each. They lie in
# the folder that has the name of that module's package.
_UNLOADED = {
    "builtins": "python mathematics custom",
    "numpy": "arrays moves selections constants ufuncs reductions products linalg polynomials "
    "fourier",
    "numpy.random": "random",
    "scipy.fft": "fourier",
    "scipy.linalg": "linalg",
    "scipy.special": "special relations",
    "scipy.stats": "stats shapes",
    "scipy.ndimage": "ndimage",
    "scipy.signal": "signal",
    "scipy.interpolate": "interpolate splines",
    "scipy.spatial": "spatial geometry",
    "scipy.sparse": "sparse",
    "scipy.sparse.linalg": "sparse_solvers",
    "scipy.fftpack": "fftpack",
    "scipy.optimize": "roots minimisers fits choices",
    "scipy.integrate": "integrate quadrature",
    "pandas": "tables windows",
}
_modules_seen = 0


def rule(*targets: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        rules.update({id(target): Binding(target, function) for target in targets})
        return function

    return register


def replaces(*targets: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        replacements.update(dict.fromkeys(map(id, targets), function))
        return function

    return register


def reads(*targets: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        readers.update(dict.fromkeys(map(id, targets), function))
        return function

    return register


def method(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        methods.update({name: Binding(getattr(np.ndarray, name), function) for name in names})
        return function

    return register


def find(target: Any) -> Binding | None:
    load()
    return rules.get(id(target))


def load() -> None:
    global _modules_seen
    if _modules_seen != len(sys.modules):
        _modules_seen = len(sys.modules)
        for module in [each for each in _UNLOADED if each in sys.modules]:
            folder = "rules" if module == "builtins" else f"rules.{module.partition('.')[0]}"
            for name in _UNLOADED.pop(module, "").split():
                import_module(f"{__package__}.{folder}.{name}")

"""Compares a function's compiled derivatives with central differences."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from retrograd.api.jit import jit
from retrograd.api.transforms import jvp, vjp
from retrograd.language.errors import CompileError, RaceError
from retrograd.language.transforms import Wrapped
from retrograd.library.registry import internal
from retrograd.trees.flatten import flatten, unflatten

Function = Callable[..., Any]

_DEFAULTS = {np.float64: (1e-5, 1e-6), np.float32: (1e-2, 3e-3)}  # tolerance, step


def check_grads(
    f: Function,
    args: Sequence[Any],
    order: int = 1,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
    **options: Any,
) -> None:
    """Raises AssertionError unless the derivatives of `f` at `args` agree with differences.

    It tries every sequence of `modes` up to `order`, by all the arguments that hold floats, along
    fixed random directions. `f` only ever runs on copies of `args`.
    """
    modes = (modes,) if isinstance(modes, str) else tuple(modes)
    if not modes or not set(modes) <= {"fwd", "rev"} or order < 1:
        raise ValueError('the order must be at least 1, and the modes "fwd", "rev" or both')
    if not isinstance(args, tuple | list):
        raise TypeError(f"check_grads takes a tuple of arguments, not {type(args).__name__}")
    if not _floats(args := tuple(args)):
        raise TypeError("check_grads needs an argument that holds floats")
    result = _evaluator(f, options)(*_copied(args))
    single = any(leaf.dtype == np.float32 for leaf in _floats((args, result)))
    tolerance, step = _DEFAULTS[np.float32 if single else np.float64]
    tolerances = (tolerance if each is None else each for each in (atol, rtol))
    _Checker(modes, *tolerances, step=eps or step, options=options).check(f, args, order, "f")


def _evaluator(f: Function, options: dict[str, Any]) -> Function:
    """`f` in the tier that its derivative will have."""

    def evaluate(*args: Any) -> Any:
        try:
            return jit(f, **options)(*args)
        except CompileError as error:
            if isinstance(error, RaceError) or not options.get("fallback", True):
                raise
        return f(*_copied(args))

    return evaluate


class _Checker:
    def __init__(
        self, modes: Sequence[str], *tolerances: float, step: float, options: dict[str, Any]
    ) -> None:
        self.modes, self.step, self.options = modes, step, options
        self.atol, self.rtol = tolerances
        self.random = np.random.default_rng(0)

    def check(self, f: Function, args: tuple[Any, ...], order: int, name: str) -> None:
        direction = self.like(args)
        plain = _evaluator(f, self.options)
        above, below = (plain(*_moved(args, direction, h)) for h in (self.step, -self.step))
        pairs = zip(_floats(above), _floats(below), strict=True)
        slopes = [(a.astype(float) - b) / (2 * self.step) for a, b in pairs]
        if "fwd" in self.modes:
            tangents = tuple(each if _floats(each) else None for each in direction)
            _, tangent = jvp(f, _copied(args), tangents, **self.options)
            for found, slope in zip(_floats(tangent), slopes, strict=True):
                self.compare(found, slope, f"the jvp of {name}")
            if order > 1:
                self.check(_pushed, (_Held(f), args, tangents), order - 1, f"the jvp of {name}")
        if "rev" in self.modes:
            seed = self.like(above)
            gradient = vjp(f, *_copied(args), **self.options)[1](seed)
            found, wanted = _products(gradient, _floats(direction)), _products(seed, slopes)
            # Rounding errors add up as the terms do at random, however their sum may cancel.
            size = float(np.linalg.norm(wanted[np.isfinite(wanted)]))
            self.compare(found.sum(), wanted.sum(), f"the vjp of {name}", size)
            if order > 1:
                self.check(_pulled, (_Held(f), args, seed), order - 1, f"the vjp of {name}")

    def like(self, value: Any) -> Any:
        """Random floats in its structure, and None for its other numbers."""
        flat = flatten((value,))
        leaves = (
            self.random.standard_normal(leaf.shape).astype(leaf.dtype)
            if leaf.dtype.kind == "f"
            else None
            for leaf in map(np.asarray, flat.leaves)
        )
        pairs = zip(leaves, flat.leaves, strict=True)
        return unflatten(
            flat.kinds[0], (new if new is None else _as(old, new) for new, old in pairs)
        )

    def compare(self, found: Any, wanted: Any, name: str, size: float = 0.0) -> None:
        atol = self.atol + self.rtol * size
        message = f"{name} (actual) differs from central differences (desired)"
        np.testing.assert_allclose(found, wanted, self.rtol, atol, False, message)


class _Held(Wrapped):
    """A function as an argument that holds no floats, even if it is a method or a partial."""

    def __init__(self, f: Function) -> None:
        self.__wrapped__ = f


@internal
def _pushed(f: Function, args: tuple[Any, ...], tangents: tuple[Any, ...]) -> Any:
    return jvp(f, args, tangents)[1]


@internal
def _pulled(f: Function, args: tuple[Any, ...], seed: Any) -> Any:
    return vjp(f, *args)[1](seed)


def _floats(value: Any) -> list[Any]:
    leaves = map(np.asarray, flatten((value,)).leaves)
    return [leaf for leaf in leaves if leaf.dtype.kind == "f"]


def _products(value: Any, weights: Sequence[Any]) -> Any:
    pairs = zip(_floats(value), weights, strict=True)
    return np.concatenate([[], *(np.ravel(leaf.astype(float) * weight) for leaf, weight in pairs)])


def _copied(args: tuple[Any, ...]) -> tuple[Any, ...]:
    return _moved(args, None, 0.0)


def _moved(args: tuple[Any, ...], direction: Any, step: float) -> tuple[Any, ...]:
    """New arguments that share no memory with these, `step` along a direction."""
    flat, offsets = flatten((args,)), iter(_floats(direction))
    leaves = (
        _as(leaf, leaf + step * next(offsets)) if step and _floats(leaf) else copy.copy(leaf)
        for leaf in flat.leaves
    )
    return tuple(unflatten(flat.kinds[0], leaves))


def _as(model: Any, value: Any) -> Any:
    """An array, a NumPy scalar or a Python one, as the model is."""
    return np.array(value, model.dtype) if isinstance(model, np.ndarray) else type(model)(value)

"""Compares a function's derivatives with central differences."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from retrograd.api.explain import explain
from retrograd.api.jit import jit
from retrograd.api.transforms import jvp, vjp
from retrograd.diagnosis.names import element_name, leaf_names
from retrograd.dispatch.binding import Binder
from retrograd.language.errors import CompileError, RaceError, Unsupported, located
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
    fixed random directions. The error names an element that disagrees, and the cautions that could
    explain it. `f` only ever runs on copies of `args`.

    >>> rg.check_grads(lambda x: np.sin(x) * x, (0.5,))
    >>> rg.check_grads(lambda x: rg.stop_gradient(x) * x, (0.5,))
    Traceback (most recent call last):
    AssertionError: the jvp of f differs from central differences: it gives 0.5 ...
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
    checker = _Checker(modes, *tolerances, step=eps or step, options=options)
    pairs = zip(Binder(f)(args, {})[1].all, args, strict=False)
    parts = [(name, part) for name, arg in pairs for part in _float_names(name, arg)]
    try:
        checker.check(f, args, order, "f", [part for _, part in parts])
    except _Disagreement as found:
        arguments = [name for name, part in parts if part == found.part] or [*dict(parts)]
        message = "\n".join([str(found), *_explanations(f, args, tuple(arguments), options)])
        raise AssertionError(message) from None


class _Disagreement(Exception):
    def __init__(self, message: str, part: str) -> None:
        super().__init__(message)
        self.part = part  # the name of the number or the array


def _explanations(
    f: Function, args: tuple[Any, ...], argnums: tuple[str, ...], options: dict[str, Any]
) -> Iterator[str]:
    with suppress(CompileError), warnings.catch_warnings(action="ignore"):  # if it has no gradient
        for caution in explain(f, *_copied(args), argnums=argnums, **options).cautions:
            yield located(f"This could explain it: {caution.reason}", caution)


def _evaluator(f: Function, options: dict[str, Any]) -> Function:
    """`f` in the tier that its derivative will have."""

    def evaluate(*args: Any) -> Any:
        try:
            return jit(f, **options)(*_copied(args))
        except (CompileError, Unsupported) as error:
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

    def check(
        self, f: Function, args: tuple[Any, ...], order: int, name: str, parts: Sequence[str]
    ) -> None:
        """`parts` names the floats among the arguments."""
        direction = self.like(args)
        value, slopes = self.differences(f, args, direction)
        if "fwd" in self.modes:
            found, own = self.tangent(f, args, direction), f"the jvp of {name}"
            if not (agrees := np.isclose(found, slopes, self.rtol, self.atol)).all():
                seed = _shaped(value, np.arange(found.size) == np.argmin(agrees))
                raise self.blame(f, args, direction, seed, own, parts, False)
            if order > 1:
                more = [*parts, *(f"the tangent of {each}" for each in parts)]
                self.check(_pushed, (_Held(f), args, _tangents(direction)), order - 1, own, more)
        if "rev" in self.modes:
            seed, own = self.like(value), f"the vjp of {name}"
            found, wanted = self.gradient(f, args, seed) * _flat(direction), _flat(seed) * slopes
            # Rounding errors add up as the terms do at random, however their sum may cancel.
            size = float(np.linalg.norm(wanted[np.isfinite(wanted)]))
            if not np.isclose(found.sum(), wanted.sum(), self.rtol, self.atol + self.rtol * size):
                raise self.blame(f, args, direction, seed, own, parts, True)
            if order > 1:
                more = [*parts, *_float_names("seed", seed)]
                self.check(_pulled, (_Held(f), args, seed), order - 1, own, more)

    def differences(self, f: Function, args: tuple[Any, ...], direction: Any) -> tuple[Any, Any]:
        """A result, and the slopes of all its floats."""
        plain = _evaluator(f, self.options)
        above, below = (plain(*_moved(args, direction, h)) for h in (self.step, -self.step))
        return above, (_flat(above) - _flat(below)) / (2 * self.step)

    def tangent(self, f: Function, args: tuple[Any, ...], direction: Any) -> Any:
        return _flat(jvp(f, _copied(args), _tangents(direction), **self.options)[1])

    def gradient(self, f: Function, args: tuple[Any, ...], seed: Any) -> Any:
        return _flat(vjp(f, *_copied(args), **self.options)[1](seed))

    def blame(
        self,
        f: Function,
        args: tuple[Any, ...],
        direction: Any,
        seed: Any,
        name: str,
        parts: Sequence[str],
        reverse: bool,
    ) -> _Disagreement:
        """Narrow the direction, and then the seed, to the one element that disagrees most."""

        def both(along: Any, weights: Any) -> tuple[float, float]:
            moved = _shaped(direction, along)
            wanted = _dot(self.differences(f, args, moved)[1], weights)
            if reverse:
                return _dot(self.gradient(f, args, _shaped(seed, weights)), along), wanted
            return _dot(self.tangent(f, args, moved), weights), wanted

        along = _worst_unit(_flat(direction), lambda part: both(part, _flat(seed)))
        weights = _worst_unit(_flat(seed), lambda part: both(along, part))
        found, wanted = both(along, weights)
        part, index = _element(parts, direction, along)
        result = element_name(*_element(_float_names("result", seed), seed, weights))
        message = (
            f"{name} differs from central differences: it gives {found:.8g} for the derivative of"
            f" `{result}` by `{element_name(part, index)}`, and they give {wanted:.8g}."
        )
        return _Disagreement(message, part)

    def like(self, value: Any) -> Any:
        """Random floats in its structure, and None for its other numbers."""
        return _shaped(value, self.random.standard_normal(_flat(value).size))


def _worst_unit(vector: Any, both: Callable[[Any], tuple[float, float]]) -> Any:
    """The unit vector that is left, after keeping again and again the half that disagrees more."""

    def disagreement(kept: Any) -> float:
        part = np.zeros_like(vector)
        part[kept] = vector[kept]
        found, wanted = both(part)
        return float(np.nan_to_num(abs(found - wanted), nan=np.inf))

    places = np.flatnonzero(vector)
    while len(places) > 1:
        places = max(np.array_split(places, 2), key=disagreement)
    return (np.arange(len(vector)) == places[0]).astype(float)


def _element(names: Sequence[str], like: Any, unit: Any) -> tuple[str, Any]:
    """The name of the number or the array that a unit vector points into, and the index there."""
    pairs = zip(names, _floats(_shaped(like, unit)), strict=True)
    return next((name, np.argwhere(leaf)[0]) for name, leaf in pairs if leaf.any())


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


def _float_names(name: str, value: Any) -> list[str]:
    flat = flatten((value,))
    pairs = zip(leaf_names(name, flat.kinds[0]), flat.leaves, strict=True)
    return [own for own, leaf in pairs if _floats(leaf)]


def _flat(value: Any) -> Any:
    return np.concatenate([[], *map(np.ravel, _floats(value))])


def _shaped(like: Any, vector: Any) -> Any:
    """The inverse of `_flat`, with None for numbers that are not floats."""
    flat, sizes = flatten((like,)), [leaf.size for leaf in _floats(like)]
    pieces = iter(np.split(vector, np.cumsum(sizes, dtype=int)))
    leaves = (
        _as(leaf, next(pieces).reshape(np.shape(leaf))) if _floats(leaf) else None
        for leaf in flat.leaves
    )
    return unflatten(flat.kinds[0], leaves)


def _dot(values: Any, weights: Any) -> float:
    """A NaN with no weight plays no part."""
    return float(values[weights != 0] @ weights[weights != 0])


def _tangents(direction: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(each if _floats(each) else None for each in direction)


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

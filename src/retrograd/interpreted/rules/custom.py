"""The user's own rules, which may be any Python, and `stop_gradient`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from retrograd.dispatch.derivatives.values import PythonValues
from retrograd.interpreted.adoption import lift
from retrograd.interpreted.boundary import Substitution, floats_in, kind_of, with_floats
from retrograd.interpreted.calls import by_class, call
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.graph import is_active, plain, record_all
from retrograd.interpreted.reach import reaches, stripped
from retrograd.interpreted.runs import refusal, running
from retrograd.interpreted.sweeps import transposed
from retrograd.language.errors import CompileError
from retrograd.language.signatures import signature_of
from retrograd.language.transforms import CustomDerivative
from retrograd.transforms.structure import derivative_of, parts_of
from retrograd.trees.sorts import map_leaves

_VALUES = PythonValues(None)


def stop_gradient(value: Any) -> Any:
    if (run := running()) and run.doubts:  # as `implicit` does, to the iteration just before it
        run.doubts.popitem()
    found = Substitution().of(kind_of(value), value, stripped)
    if reaches(found):
        raise refusal("stop_gradient cannot copy this object", "pass it numbers and arrays")
    return map_leaves(found, lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf)


def _read_only(value: Any) -> Any:
    if isinstance(found := stripped(value), np.ndarray):
        found = found.copy()
        found.flags.writeable = False
    return found


def _is_indices(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "iub"


class _Call:
    def __init__(self, custom: Any, args: Sequence[Any]) -> None:
        self.custom, self.name = custom, f"`{getattr(custom.function, '__name__', 'the function')}`"
        self.fixed = {k % len(args): args[k] for k in sorted(custom.nondiff_argnums)}
        varied = tuple(lift(each) for k, each in enumerate(args) if k not in self.fixed)
        self.kind = kind_of(varied)
        self.operands = list(floats_in(self.kind, varied))
        self.plain = Substitution().of(self.kind, varied, _read_only)

    def whole(self, varied: Sequence[Any]) -> list[Any]:
        rest = iter(varied)
        count = len(varied) + len(self.fixed)
        return [self.fixed[k] if k in self.fixed else next(rest) for k in range(count)]

    def result(self) -> Any:
        custom, args = self.custom, self.whole(self.plain)
        if custom.mode == "vjp" and custom.rules:
            value, self.residuals = call(custom.rules[0], *args)
        else:
            value = call(custom.function, *args)
        if reaches(value):
            message = f"{self.name} depends on a differentiated value that its rule is not given"
            raise refusal(message, "pass that as an argument, and not in nondiff_argnums")
        self.value, self.result_kind = value, kind_of(value)
        self.like = stripped(
            [np.array(x) if np.ndim(x) else x for x in floats_in(self.result_kind, value)]
        )
        made = record_all(self.like, self.operands, self.pull, *self.operands)
        return with_floats(self.result_kind, value, iter(made))

    def pull(self, adjoints: dict[int, Any], *operands: Any) -> Any:
        if not self.custom.rules:
            method = "defvjp" if self.custom.mode == "vjp" else "defjvp"
            raise refusal(f"{self.name} has no derivative rule", f"give it one by {method}")
        is_deep = any(map(is_active, operands))
        primals = with_floats(self.kind, self.plain, iter(operands)) if is_deep else self.plain
        seeds = [adjoints.get(k, np.zeros_like(x)[()]) for k, x in enumerate(self.like)]
        if self.custom.mode != "vjp":
            return _transpose(lambda *x: self.pushed(primals, x), operands, seeds, is_deep)
        residuals = (
            call(self.custom.rules[0], *self.whole(primals))[1] if is_deep else self.residuals
        )
        if is_deep or not any(map(is_active, seeds)):
            return self.pulled(residuals, seeds)
        return _linear(lambda *x: self.pulled(residuals, x), seeds)

    def pulled(self, residuals: Any, seeds: Sequence[Any]) -> list[Any]:
        seed = derivative_of(_VALUES, self.result_kind, seeds)
        found = call(self.custom.rules[1], *self.fixed.values(), residuals, seed)
        return self.checked(self.kind, found, self.operands, "a gradient")

    def pushed(self, primals: Any, tangents: Sequence[Any]) -> list[Any]:
        given, rules = derivative_of(_VALUES, self.kind, tangents), self.custom.rules
        if self.custom.mode == "jvp":
            found = call(rules[0], *self.fixed.values(), primals, given)[1]
            return self.checked(self.result_kind, found, self.like, "a tangent")
        value = call(self.custom, *primals) if reaches(primals) else self.value
        shares = [
            self.checked(
                self.result_kind, call(own, tangent, value, *primals), self.like, "a tangent"
            )
            for own, tangent in zip(rules, given, strict=True)
            if own and tangent is not None
        ]
        return [sum(each[k] for each in shares) + 0 * x for k, x in enumerate(self.like)]

    def checked(self, kind: Any, found: Any, like: Sequence[Any], role: str) -> list[Any]:
        made = []
        for part, own in zip(parts_of(_VALUES, kind, found, role), like, strict=True):
            shape = np.shape(plain(own))
            made.append(np.zeros(shape) if part is None else asarray(part))
            if made[-1].shape != shape:
                raise ValueError(f"{role} must have the shape {shape}, not {made[-1].shape}")
        return [each[()] if not each.ndim else each for each in made]


def _following(attempt: Callable[[], Any]) -> Any:
    """The attempt's result. None if it meets native code, which takes only plain values."""
    run = running()
    earlier = run.refusal if run else None
    try:
        return attempt()
    except CompileError:
        if run:
            run.refusal = earlier
        return None


def _transpose(function: Any, like: Sequence[Any], seeds: Sequence[Any], is_deep: bool) -> Any:
    if is_deep:
        return transposed(function, like, True)(seeds)
    if recorded := _following(lambda: transposed(function, like, False)):
        return recorded(seeds)
    return _probed(function, like, seeds)


def _linear(function: Any, given: Sequence[Any]) -> Any:
    def pull(adjoints: dict[int, Any]) -> Any:
        return _probed(function, given, [adjoints.get(k, 0 * x) for k, x in enumerate(values)])

    if (found := _following(lambda: function(*given))) is not None:
        return found
    return record_all(values := function(*stripped([*given])), given, pull)


def _probed(function: Any, like: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
    """The transpose of a linear function, by one call for each element that it takes."""
    zeros, found = [np.zeros_like(plain(each)) for each in like], []
    for zero in zeros:
        column = []
        for at in np.ndindex(zero.shape):
            zero[at] = 1
            pairs = zip(function(*(each.copy()[()] for each in zeros)), seeds, strict=True)
            column.append(sum(np.sum(x * seed) for x, seed in pairs))
            zero[at] = 0
        found.append(asarray(column).reshape(zero.shape))
    return found


def _custom(custom: Any, /, *args: Any, **keywords: Any) -> Any:
    if not reaches(custom, args, keywords):
        return custom(*args, **keywords)
    bound = signature_of(custom.function).bind(*args, **keywords)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError("a function with a custom rule cannot have keyword-only arguments")
    # The rule runs later, when an array of indices may have changed.
    return _Call(custom, [_read_only(x) if _is_indices(x) else x for x in bound.args]).result()


by_class[CustomDerivative] = _custom

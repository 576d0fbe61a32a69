"""One call of a solver from `scipy.optimize`: on plain values first, and then its derivatives."""

from typing import Any

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator

from retrograd.interpreted.calls import call
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.rules.callbacks import on_plain, plain_copy
from retrograd.interpreted.rules.equations import (
    EXACT,
    corrected,
    failed,
    reach_of,
    with_inverse,
    with_value,
)
from retrograd.interpreted.rules.results import underived
from retrograd.interpreted.rules.scipy.minima import Limit, minimum
from retrograd.language.signatures import signature_of

_CALLBACKS = "fprime", "fprime2", "jac", "hess", "hessp", "Dfun", "callback"
# These unpack any sequence of `args`. The others take whatever is no tuple for one argument.
_UNPACKING = optimize.newton, optimize.fixed_point, optimize.least_squares


class Solve:
    """SciPy's `result`, and the arguments that were `given`, by name. `more` are added to them."""

    def __init__(self, solver: Any, args: Any, keywords: Any, **more: Any) -> None:
        bound = signature_of(solver).bind(*args, **keywords)
        self.name, self.given = f"`{solver.__name__}`", dict(bound.arguments)
        (first, self._function), extra = next(iter(self.given.items())), self.given.get("args", ())
        self._extra = tuple(extra) if isinstance(extra, tuple) or solver in _UNPACKING else (extra,)
        for key, value in self.given.items():
            is_callback = key in (first, *_CALLBACKS) and callable(value)
            bound.arguments[key] = on_plain(value) if is_callback else plain_copy(value)
        bound.arguments.update(more)
        self.result = solver(*bound.args, **bound.kwargs)

    def function(self, x: Any) -> Any:
        """The user's, of the unknowns alone."""
        found = call(self._function, x, *self._extra, **self.given.get("kwargs") or {})
        flags = (self.given.get(name) for name in ("jac", "fprime", "fprime2"))
        return found[0] if any(each is True for each in flags) else found

    def root(self, x: Any, has_converged: Any, residual: Any = None) -> Any:
        if not np.all(has_converged):
            return self.unfinished(x)
        root, function = np.array(x), residual or self.function
        at_root, inverse = with_inverse(equation := lambda x: function(x[()]), root)
        miss, reach = stripped(at_root), reach_of(np.abs(root).max(initial=0))

        def checked(b: Any, transposed: bool) -> Any:
            if not np.abs(miss).max() < EXACT and not np.abs(inverse(miss, False)).max() < reach:
                raise np.linalg.LinAlgError(f"{self.name} stopped at a point that is no root")
            return inverse(b, transposed)

        found = corrected(equation, root, checked, at_root)[()]
        return call(float, found) if type(x) is float else found

    def unfinished(self, value: Any) -> Any:
        return failed(value, f"{self.name} did not converge")

    def at_minimum(self, limits: list[Limit]) -> Any:
        x, least = minimum(self.function, self.result.x, limits)
        return self.reported(self.result, x, x=x, fun=with_value(self.result.fun, least))

    def at_no_minimum(self) -> Any:
        x, least = map(self.unfinished, (self.result.x, self.result.fun))
        return self.reported(self.result, x, x=x, fun=least)

    def reported(self, record: Any, x: Any, /, **derived: Any) -> Any:
        """The record with these entries. Its others are `incidental`."""
        for name in record.keys() - derived.keys():
            record[name] = incidental(record[name], x, f"the `{name}` that {self.name} reports")
        record.update(derived)
        return record


def incidental(value: Any, x: Any, what: str) -> Any:
    """A value that a solver reports beside its solution `x`. Its floats may only be looked at."""
    if isinstance(value, float | np.ndarray):
        return underived(value, x, what) if np.result_type(value).kind == "f" else value
    if type(value) in (list, tuple):
        return type(value)(incidental(each, x, what) for each in value)
    items = vars(value) if sparse.issparse(value) or isinstance(value, LinearOperator) else value
    if isinstance(items, dict):
        items.update({name: incidental(each, x, what) for name, each in items.items()})
    return value

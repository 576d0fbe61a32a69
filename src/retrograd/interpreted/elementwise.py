"""Elementwise operations, whose slopes are those of the compiler's table of partials.

Each partial is traced once into text. One copy of that computes with Python's floats, for loops
over numbers. The other computes with NumPy, and is recorded for a higher derivative.
"""

import ast
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from retrograd.dispatch.derivatives.patterns import is_marking
from retrograd.interpreted.graph import ACTIVE, RESULT, Array, Scalar, is_active, plain, record
from retrograd.interpreted.runs import refusal
from retrograd.ir import ops
from retrograd.ir.terms import Term
from retrograd.language.signatures import signature_of

REALS = frozenset({float, np.float64, np.float32})
NUMBERS = REALS | {int, bool, complex, np.int64, np.int32, np.complex128, np.complex64, np.bool_}
_ALL_NUMBERS = NUMBERS | {Scalar}
_NUMPYS = np.ndarray, np.generic

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "scale": "*", "absorb": "*", "lt": "<"}
_INFIX |= {"le": "<=", "eq": "==", "ne": "!=", "or": "|", "and": "&"}
_WRITTEN = {name: f"({{}} {sign} {{}})" for name, sign in _INFIX.items()}
_WRITTEN |= {"neg": "(-{})", "not": "(not {})", "select": "({1} if {0} else {2})"}
_IN_MATH = "sqrt exp log sin cos sinh cosh pow hypot copysign".split()  # noqa: SIM905
# By the name of an inverse function, the slope of the function that it undoes.
_INVERSES = {"asin": np.cos, "acos": lambda w: -np.sin(w), "asinh": np.cosh, "acosh": np.sinh}
_BLOCK = 8192  # elements
_THREADED_DOT = 10_000  # elements; below that, no pass over an array is quicker

# Gives the size that stands in for an infinite slope, in the sweeps that ask whether those cancel.
for_infinity = ContextVar[Callable[[], float] | None]("for_infinity", default=None)


class Rule:
    """An elementwise derivative. An operand's share is `share(adjoint, *operands, result)`."""

    __slots__ = ("back", "first", "name", "reads", "second", "shares")

    def __init__(
        self,
        shares: Sequence[Callable[..., Any] | None],
        reads: Sequence[Sequence[int]],
        quick: Sequence[Callable[..., Any] | None] = (),
        name: str = "",
    ) -> None:
        self.shares = shares  # None where the slope is zero
        self.reads = reads  # for each, which of the operands and the result it needs
        # For real numbers: `(adjoint, x, y, result)`. They may raise, or give NaN, to decline.
        self.first, self.second = (*quick, _decline, _decline)[:2]
        self.name = name
        self.back: Any = None  # in their place, for a rule of `formulas`

    def operands_of(self, node: Scalar) -> Sequence[Any]:
        return (node.x_,) if node.y_ is None else (node.x_, node.y_)

    def name_of(self, node: Scalar) -> str:
        """The op that gives the number from its operands, if one does."""
        return self.name

    def pull(self, node: Scalar, adjoint: Any, deep: bool) -> Sequence[Any]:
        """The share of each operand of a number. If `deep`, they are recorded in their turn."""
        operands = self.operands_of(node)
        known = [each if deep else plain(each) for each in (*operands, node)]
        pairs = zip(operands, self.shares, strict=False)
        return [
            share(adjoint, *known) if share and type(x) is Scalar else None for x, share in pairs
        ]


def _decline(*_: Any) -> float:
    return math.nan


@cache
def rule_for(name: str, count: int = 0) -> Rule:
    """`count` is how many operands it has, where its partials do not say."""
    partials = ops.BY_NAME[name].partials
    if partials is None:
        return Rule([partial(_underived, f"`{name}` has no derivative")] * 2, [()] * 2)
    count = count or _arity(partials)
    names = [f"v{k}" for k in range(count + 1)]

    general = [_share(slope) for slope in _traced(name, names, _as_call)]
    reads = [[k for k, v in enumerate(names) if re.search(rf"\b{v}\b", t or "")] for t in general]
    shares = [text and _general_share(names, text) for text in general]
    if name in _INVERSES:
        shares, reads = [partial(_of_inverse, _INVERSES[name], shares[0])], [[0, 1]]
    elif name == "pow":
        shares = [partial(_of_power, share) for share in shares]
    own = [*names[:-1], *["_"] * (2 - count), names[-1]]
    quick = [_function(own, text) for text in quick_shares(name, names, "g") if count <= 2]
    return Rule(shares, reads, quick, name)


def _of_inverse(slope: Any, of_reals: Any, adjoint: Any, x: Any, result: Any) -> Any:
    """On a branch cut, only the complex result says which side's slope is meant."""
    if is_complex(result):
        return times(adjoint, 1 / slope(result))
    return of_reals(adjoint, x, result)


def _of_power(share: Any, adjoint: Any, base: Any, exponent: Any, result: Any) -> Any:
    """A complex power of a negative number needs that number's complex logarithm."""
    is_widened = is_complex(result) and base is not None and not is_complex(base)
    return share(adjoint, base + 0j if is_widened else base, exponent, result)


def _traced(name: str, names: Sequence[Any], emit: Callable[..., Any]) -> Sequence[Any]:
    partials: Any = ops.BY_NAME[name].partials
    return tuple(partials(*(Term(emit, each) for each in names)))


def quick_shares(name: str, names: Sequence[str], adjoint: str) -> list[str]:
    """The text of each share, for real numbers. `names` are the operands' and the result's."""
    shares = map(_quick_share, _traced(name, names, _as_python))
    return [re.sub(r"\bg\b", adjoint, each) for each in shares]


def _arity(partials: Callable[..., Any]) -> int:
    """`flat` takes any number, and its rule is never run."""
    parameters = signature_of(partials).parameters.values()
    return max(sum(each.default is each.empty for each in parameters) - 1, 1)


def _as_call(name: str, *operands: Any) -> str:
    return f"op({name!r}, {', '.join(map(str, operands))})"


def _as_python(name: str, *operands: Any) -> str:
    if name in _IN_MATH:
        return f"math.{name}({', '.join(map(str, operands))})"
    return _WRITTEN[name].format(*operands) if name in _WRITTEN else _as_call(name, *operands)


def _share(slope: Any) -> Any:
    match slope:
        case None:
            return None
        case ops.When(condition):
            return f"op('select', {condition.value}, g, 0)"
        case ops.Absorbing(factor) | (Term() as factor):
            return f"times(g, {factor.value})"
        case int() | float():
            return "g" if slope == 1 else f"g * {slope}"
    return f"underived({slope.message!r})"


def _quick_share(slope: Any) -> str:
    match slope:
        case ops.When(condition):
            return f"g if {condition.value} else 0.0"
        case ops.Absorbing(factor) | (Term() as factor):
            return f"g * {factor.value}"
    return _share(slope) or "0.0"


def _without_repeats(text: str) -> str:
    """The expression, with each call that it repeats made once. It has no branches."""
    calls = Counter(ast.unparse(x) for x in ast.walk(ast.parse(text)) if isinstance(x, ast.Call))
    repeated = [each for each, count in calls.items() if count > 1]
    if not repeated:
        return text
    name, longest = f"t{text.count(':=')}", max(repeated, key=len)
    first, *rest = ast.unparse(ast.parse(text)).split(longest)
    return _without_repeats(f"{first}({name} := {longest}){name.join(rest)}")


def _function(names: Sequence[str], text: str) -> Any:
    return eval(f"lambda g, {', '.join(names)}: {text}", SCOPE)


def _general_share(names: Sequence[str], text: str) -> Any:
    share = _function(names, _without_repeats(text))
    return partial(_in_blocks, share) if text.count("op(") > 2 else share


def _in_blocks(share: Callable[..., Any], *known: Any) -> Any:
    """A long formula of large plain arrays, so that its temporaries stay in the cache."""
    adjoint = known[0]
    if type(adjoint) is not np.ndarray or adjoint.size < 2 * _BLOCK or is_marking.get():
        return share(*known)
    arrays = [each for each in known if each is not None and type(each) not in NUMBERS]
    if any(type(each) is not np.ndarray or each.shape != adjoint.shape for each in arrays):
        return share(*known)
    flat = [each.reshape(-1) if type(each) is np.ndarray else each for each in known]
    found = np.empty(adjoint.size, np.result_type(*(x for x in known if x is not None)))
    for start in range(0, adjoint.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        found[block] = share(*[x[block] if type(x) is np.ndarray else x for x in flat])
    return found.reshape(adjoint.shape)


def _underived(message: str, *_: Any) -> Any:
    raise refusal(message)


def op(name: str, *operands: Any) -> Any:
    """One of the compiler's ops, on plain or differentiated values."""
    evaluate = _evaluator(name)
    if ACTIVE.isdisjoint(map(type, operands)):
        return evaluate(*operands)
    if ops.BY_NAME[name].partials in (None, ops.flat):
        return evaluate(*map(plain, operands))
    return apply(rule_for(name, len(operands)), evaluate, *operands)


def _is_regular(value: Any) -> bool:
    return type(value) in NUMBERS and 0 < abs(value) < math.inf


def has_nan(value: Any) -> Any:
    if type(value) is np.ndarray:
        flat = value.ravel("K")
        value = flat.dot(flat) if flat.size < _THREADED_DOT else flat.sum()
    return value != value


@cache
def _evaluator(name: str) -> Callable[..., Any]:
    evaluate: Any = ops.BY_NAME[name].evaluate

    def run(*operands: Any) -> Any:
        if name in ("scale", "absorb"):  # the table's own way is needed only where there is a NaN
            product = operands[0] * operands[1]
            if any(map(_is_regular, operands)) or not has_nan(product):
                return product
        found = evaluate(None, *operands)
        return found[()] if type(found) is np.ndarray and not found.ndim else found

    return run


def times(derivative: Any, slope: Any) -> Any:
    """The product of a derivative and a slope. See Note [Zero absorbs]."""
    if is_marking.get() and not is_active(slope):  # which no zero may absorb
        return derivative * np.ones_like(slope)[()]
    if type(derivative) in ACTIVE or type(slope) in ACTIVE:
        return op("absorb", derivative, slope)
    if _is_regular(slope):
        return derivative * slope
    if (stand_in := for_infinity.get()) and np.any(is_infinite := np.isinf(slope)):
        slope = np.where(is_infinite, np.sign(slope) * stand_in(), slope)[()]
    return _ABSORB(derivative, slope)


_ABSORB = _evaluator("absorb")
SCOPE: dict[str, Any] = {"op": op, "times": times, "underived": _underived}  # of a share's text
SCOPE |= {"math": math, "inf": math.inf, "nan": math.nan}


def apply(rule: Rule, function: Callable[..., Any], *operands: Any) -> Any:
    """`function(*operands)`, which computes what `rule` is the rule of."""
    value = function(*[each.value_ if type(each) in ACTIVE else each for each in operands])
    if rule.name != "select" and any(map(_is_integral, operands)):  # its slopes would wrap around
        real = np.asarray(value).real.dtype
        operands = tuple(x.astype(real) if _is_integral(x) else x for x in operands)
    if len(operands) <= 2 and _ALL_NUMBERS.issuperset(map(type, operands)):
        return Scalar(value, rule, *operands)
    live, shares, reads = _plan(rule, tuple([type(each) in ACTIVE for each in operands]))
    saved = [each if read else None for read, each in zip(reads, (*operands, RESULT))]  # noqa: B905

    def pull(*known: Any) -> list[Any]:
        return [share(*known) for share in shares]

    return record(value, [operands[k] for k in live], pull, *saved)


def _is_integral(value: Any) -> bool:
    cls = type(value)
    return cls not in ACTIVE and issubclass(cls, _NUMPYS) and value.dtype.kind in "biu"


@lru_cache(1024)
def _plan(rule: Rule, are_active: tuple[bool, ...]) -> tuple[list[int], list[Any], list[bool]]:
    """The operands that get a share, those shares, and whether they read each value."""
    live = [k for k, is_so in enumerate(are_active) if is_so and rule.shares[k]]
    read = {k for each in live for k in rule.reads[each]}
    return live, [rule.shares[k] for k in live], [k in read for k in range(len(are_active) + 1)]


def _by_modulus(adjoint: Any, z: Any, modulus: Any) -> Any:
    return times(adjoint, np.conj(z) / np.where(plain(modulus) == 0, 1, modulus))


# The table is of real functions. These are the complex ones that are not analytic.
SAME = Rule([lambda g, *_: g], [()], [lambda g, *_: g])  # a cast, a copy or the real part
IMAGINARY = Rule([lambda g, *_: g * -1j], [()])
CONJUGATE = Rule([lambda g, *_: np.conj(g)], [()])
MODULUS = Rule([_by_modulus], [(0, 1)])


def is_complex(value: Any) -> bool:
    value = plain(value)
    return value.dtype.kind == "c" if hasattr(value, "dtype") else type(value) is complex


def copy(value: Any, order: Any = "C") -> Any:
    """The same value in a new node and new memory."""
    if type(value) is Array:
        return apply(SAME, partial(np.array, order=order), value)
    return (
        Scalar(value.value_, SAME, value) if type(value) is Scalar else np.array(value, order=order)
    )

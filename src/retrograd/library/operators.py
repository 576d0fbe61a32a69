"""The functions of `operator`, each of which is its operator."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from retrograd.library.registry import implements, internal

_MEANINGS: dict[object, Callable[..., Any]] = {
    operator.add: lambda a, b: a + b,
    operator.sub: lambda a, b: a - b,
    operator.mul: lambda a, b: a * b,
    operator.truediv: lambda a, b: a / b,
    operator.floordiv: lambda a, b: a // b,
    operator.mod: lambda a, b: a % b,
    operator.pow: lambda a, b: a**b,
    operator.matmul: lambda a, b: a @ b,
    operator.and_: lambda a, b: a & b,
    operator.or_: lambda a, b: a | b,
    operator.xor: lambda a, b: a ^ b,
    operator.lshift: lambda a, b: a << b,
    operator.rshift: lambda a, b: a >> b,
    operator.lt: lambda a, b: a < b,
    operator.le: lambda a, b: a <= b,
    operator.gt: lambda a, b: a > b,
    operator.ge: lambda a, b: a >= b,
    operator.eq: lambda a, b: a == b,
    operator.ne: lambda a, b: a != b,
    operator.neg: lambda a: -a,
    operator.pos: lambda a: +a,
    operator.invert: lambda a: ~a,
    operator.not_: lambda a: not a,
    operator.abs: lambda a: abs(a),
    operator.index: lambda a: int(a | 0),  # which a float refuses
    operator.getitem: lambda a, b: a[b],
}
for _function, _meaning in _MEANINGS.items():
    implements(_function)(_meaning)


@internal
def _items(keys: Any, container: Any) -> Any:
    return container[keys[0]] if len(keys) == 1 else tuple(container[key] for key in keys)


@implements(operator.itemgetter)
def itemgetter(*items: Any) -> Any:
    return partial(_items, items)


@internal
def _attributes(names: Any, owner: Any) -> Any:
    found = tuple(reduce(getattr, name.split("."), owner) for name in names)
    return found[0] if len(found) == 1 else found


@implements(operator.attrgetter)
def attrgetter(*names: str) -> Any:
    return partial(_attributes, names)

"""Subclasses of ndarray: `np.matrix`, masked arrays, and the user's own.

A differentiated one is a real instance on adopted memory, so its attributes, its views and its
methods in Python all work as ever. Only native code needs care. It runs twice: its rule gives the
numbers, from bare arrays; and on plain copies it gives the class, the shape and the attributes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from retrograd.interpreted.adoption import bare, is_subclassed, mirrored, plain_instance
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.graph import Array, is_active, plain
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.runs import refusal

_NESTS = frozenset({list, tuple})


def has_subclassed(values: Any) -> bool:
    return any(has_subclassed(x) if type(x) in _NESTS else is_subclassed(x) for x in values)


def dressed(numbers: Array, like: Any) -> Any:
    """The array, with the class and the attributes of another."""
    made = np.ndarray.view(mirrored(numbers), type(like))
    getattr(made, "__dict__", {}).update(getattr(like, "__dict__", {}))
    return made


def with_classes(
    rule: Callable[..., Any], function: Any, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """The result of a NumPy function on subclasses, by a rule that knows only bare arrays."""
    originals = dict[int, Any]()

    def copied(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return stripped(value)
        made = plain_instance(value) if is_subclassed(value) else np.array(plain(bare(value)))
        originals[id(made)] = value
        return made

    own, named = _mapped(copied, args), _mapped(copied, keywords)
    numbers = rule(*_mapped(bare, args), **_mapped(bare, keywords))
    if numbers is None or numbers is NotImplemented:
        return numbers
    like = function(*own, **named)
    if id(like) not in originals:
        return _matched(numbers, like)
    if is_subclassed(like) and hasattr(like, "__dict__"):
        vars(originals[id(like)]).update(vars(like))
    return originals[id(like)]


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: _mapped(change, item) for key, item in value.items()}
    is_nest = type(value) in _NESTS
    return type(value)(_mapped(change, item) for item in value) if is_nest else change(value)


def _matched(numbers: Any, like: Any) -> Any:
    if isinstance(like, tuple | list):
        items = [_matched(*pair) for pair in zip(numbers, like, strict=True)]
        return getattr(like, "_make", type(like))(items)
    if not is_active(numbers) or like is None or like is np.ma.masked:
        return like
    if isinstance(like, np.ndarray):
        numbers = asarray(numbers).reshape(like.shape)
    is_alike = np.isclose(plain(numbers), np.asarray(like), equal_nan=True)
    if not np.all(is_alike | np.ma.getmask(like)):
        message = f"a {type(like).__name__} changes what this call computes"
        raise refusal(message, "convert that with np.asarray first")
    return dressed(numbers, like) if is_subclassed(like) else numbers

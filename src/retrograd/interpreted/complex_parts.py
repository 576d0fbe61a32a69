"""`z.real` and `z.imag`. Of an array they are read-only views, which show its later changes.

A buffer has one dtype, so a part cannot be a window on the complex one. It has a buffer of its own,
which is computed again when it is read after a store in `z`.
"""

from typing import Any

import numpy as np

from retrograd.interpreted.elementwise import IMAGINARY, SAME, apply
from retrograd.interpreted.graph import Array, made
from retrograd.interpreted.loads import load

_RULES = {"real": SAME, "imag": IMAGINARY}


def part_of(z: Any, name: str) -> Any:
    if type(z) is not Array:
        return apply(_RULES[name], lambda value: getattr(value, name), z)
    follower: Any = _Follower(load(z, ...), name)
    view = follower.current().value_
    return Array(follower, np.broadcast_to(view, view.shape))


class _Follower:
    """Stands for the buffer of a part, and passes each attribute on to the current one."""

    _z: Array
    _name: str
    _part: Array
    _version: int

    def __init__(self, z: Array, name: str) -> None:
        vars(self).update(_z=z, _name=name, _version=None)

    def current(self) -> Array:
        name, source = self._name, self._z.buffer_
        if self._version != source.version:
            part = apply(_RULES[name], lambda value: np.array(getattr(value, name)), self._z)
            part = part if type(part) is Array else made(None, part)
            vars(self).update(_part=part, _version=source.version)
            source.flat = None
        return self._part

    def __getattr__(self, name: str) -> Any:
        return getattr(self.current().buffer_, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.current().buffer_, name, value)

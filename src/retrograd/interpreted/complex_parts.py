"""`z.real` and `z.imag`. Of an array they are views, and changes to either show in the other.

A buffer has one dtype, so a part cannot be a window on the complex one. It has a buffer of its own,
which is computed again when it is read after a store in `z`. It is marked read-only, so that every
store in it comes here, to be made in `z` too.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from retrograd.interpreted.elementwise import IMAGINARY, SAME, Rule, apply
from retrograd.interpreted.graph import Array, is_active, made, put, take
from retrograd.interpreted.loads import element, load, positions_of, set_element

_RULES = {"real": SAME, "imag": IMAGINARY}
_JOINED = Rule([lambda g, *_: g, lambda g, *_: g * 1j], [(), ()])


def part_of(z: Any, name: str) -> Any:
    if type(z) is not Array:
        return apply(_RULES[name], lambda value: getattr(value, name), z)
    follower: Any = _Follower(load(z, ...), name)
    view = follower.current().value_
    return Array(follower, np.broadcast_to(view, view.shape))


@contextmanager
def unlocked(array: Array, key: Any) -> Iterator[Array]:
    """For a store under the key, a form of a read-only array that takes it, if that is a part."""
    follower: Any = array.buffer_
    if type(follower) is not _Follower or not follower.z.value_.flags.writeable:
        raise ValueError("assignment destination is read-only")
    buffer = follower.current().buffer_
    yield Array(buffer, array.frame_.on(buffer.data))
    follower.pass_back(positions_of(array, key))


def _joined(real: Any, imaginary: Any) -> Any:
    """Unlike `real + 1j * imaginary`, it makes no NaN of an infinity."""
    if is_active(real) or is_active(imaginary):
        return apply(_JOINED, _complex, real, imaginary)
    return _complex(real, imaginary)


def _complex(real: Any, imaginary: Any) -> Any:
    found = np.array(real, np.result_type(real, np.complex64))
    found.imag = imaginary
    return found[()]


class _Follower:
    """Stands for the buffer of a part, and passes each attribute on to the current one."""

    z: Array
    _name: str
    _part: Array
    _version: int
    _sources: Any  # for each position in the part's buffer, that in the complex one

    def __init__(self, z: Array, name: str) -> None:
        vars(self).update(z=z, _name=name, _version=None, _sources=None)

    def current(self) -> Array:
        name, source = self._name, self.z.buffer_
        if self._version != source.version:
            part = apply(_RULES[name], lambda value: np.array(getattr(value, name)), self.z)
            part = part if type(part) is Array else made(None, part)
            self._matches(part)
        return self._part

    def _matches(self, part: Array) -> None:
        vars(self).update(_part=part, _version=self.z.buffer_.version)
        self.z.buffer_.flat = None

    def pass_back(self, at: Any) -> None:
        """Store in `z` what the part now holds at these positions."""
        z, part = self.z, self._part
        if self._sources is None:
            table = np.empty(part.value_.size, np.intp)
            table[part.frame_.positions()] = z.frame_.positions()
            vars(self).update(_sources=table)
        read: Any = take if at.ndim else element
        write: Any = put if at.ndim else set_element
        at = np.unique(at) if at.ndim else int(at)
        sources = self._sources[at] if np.ndim(at) else int(self._sources[at])
        new, old = read(part, at), read(z, sources)
        parts = (new, old.imag) if self._name == "real" else (old.real, new)
        write(z, sources, _joined(*parts))
        self._matches(part)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.current().buffer_, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.current().buffer_, name, value)

"""Which scalars and arrays of a call are varied, and which of its results are differentiated."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from retrograd.dispatch.binding import Names
from retrograd.dispatch.call import Call
from retrograd.dispatch.results import rebuild
from retrograd.dispatch.transfers import DeviceTransfer
from retrograd.ir.types import Array, Type, holds_floats
from retrograd.language.transforms import Argnums
from retrograd.runtime.cuda.arrays import DeviceArray
from retrograd.runtime.cuda.dlpack import borrow, is_on_gpu
from retrograd.trees.kinds import (
    ArrayKind,
    CompoundKind,
    InstanceKind,
    Kind,
    NumberKind,
    RepeatedInstance,
    describe,
    is_sequence_tag,
    leaf_types,
)
from retrograd.trees.subclasses import require_plain_array


@dataclass(frozen=True, slots=True)
class Selection:
    """Python values, and the positions of their float leaves among parameters or results."""

    kinds: tuple[Kind, ...]
    leaves: tuple[int, ...]
    single: bool  # one value, not a tuple of them
    transfer: DeviceTransfer | None

    @property
    def types(self) -> list[Type]:
        return [type for kind in self.kinds for type in leaf_types(kind) if holds_floats(type)]

    def shaped(self, derivatives: Iterable[Any]) -> Any:
        """One derivative for each float leaf, in the values' structure. Other leaves get None."""
        remaining = map(self.transfer.deliver, derivatives) if self.transfer else iter(derivatives)
        values = tuple(
            rebuild(kind, (next(remaining) if holds_floats(t) else None for t in leaf_types(kind)))
            for kind in self.kinds
        )
        return values[0] if self.single else values

    def typed(self, derivatives: Sequence[Any]) -> list[Any]:
        """Scalars from compiled code, which are Python floats, as arrays of their own dtype."""
        pairs = zip(derivatives, self.types, strict=True)
        return [x if isinstance(x, DeviceArray) else np.asarray(x, dtype_of(t)) for x, t in pairs]

    def operands(self, derivatives: Sequence[Any]) -> list[Any]:
        """The reverse of `typed`."""
        pairs = zip(derivatives, self.types, strict=True)
        return [each if each.ndim or isinstance(t, Array) else each.item() for each, t in pairs]

    def result_shapes(self, call: Call) -> list[tuple[int, ...]]:
        """Of selected results. Those of arrays take a run on copies to find."""
        if not any(isinstance(type, Array) for type in self.types):
            return [()] * len(self.leaves)
        results = call.variant().function()(*call.dry_run().flat.leaves)
        return [np.shape(results[k]) for k in self.leaves]

    def checked(
        self, given: Any, shapes: Sequence[tuple[int, ...]], role: str, batched: bool
    ) -> list[Any]:
        """Seeds or tangents in the values' structure, as arrays of these shapes."""
        values = [given] if self.single else given
        parts = (_leaves(kind, value, role) for kind, value in zip(self.kinds, values, strict=True))
        leaves = [borrow(leaf) if is_on_gpu(leaf) else leaf for part in parts for leaf in part]
        first = next((np.shape(leaf) for leaf in leaves if leaf is not None), ())
        if batched and not first:
            raise ValueError(f"batched {role}s need a leading lane axis")
        lane_axis = first[:1] if batched else ()
        stays = self.transfer is not None and not batched  # lanes are packed on the host
        return [
            _checked_leaf(leaf, lane_axis + shape, dtype_of(type), role, stays)
            for leaf, shape, type in zip(leaves, shapes, self.types, strict=True)
        ]


def select_arguments(call: Call, argnums: Argnums | None) -> Selection:
    """By position or name; None selects every argument that holds floats."""
    flat, names = call.flat, call.names.all
    if argnums is None:
        argnums = tuple(k for k in range(len(names)) if _float_leaves(flat.kinds[k], 0))
    single = not isinstance(argnums, tuple | list)
    positions = [
        _position(each, call.names)
        for each in (argnums if isinstance(argnums, tuple | list) else [argnums])
    ]
    leaves: list[int] = []
    for k in positions:
        if not (own := _float_leaves(flat.kinds[k], flat.spans[k].start)):
            raise TypeError(
                f"cannot differentiate by {names[k]!r}, which is {describe(flat.kinds[k])}; "
                "pass floats, or choose other argnums"
            )
        if positions.count(k) > 1:
            raise ValueError(f"argnums names {names[k]!r} twice")
        leaves += own
    known = call.specialisation
    for group in (*known.aliased, known.translation.tied):
        for leaf in set(group).intersection(leaves):
            other = max(group, key=lambda each: abs(each - leaf))
            raise ValueError(
                f"the derivative by {call.name_of(leaf)} is ambiguous: it overlaps "
                f"{call.name_of(other)}, and the function writes to one of them; pass a copy"
            )
    return Selection(tuple(flat.kinds[k] for k in positions), tuple(leaves), single, call.transfer)


def select_result(call: Call, has_aux: bool = False) -> Selection:
    translation = call.specialisation.translation
    if not translation.returns:  # its own error says more than that it has no result
        call.variant().function()(*call.dry_run().flat.leaves)
    kind = translation.result
    if has_aux:
        if not (
            isinstance(kind, CompoundKind) and is_sequence_tag(kind.tag) and len(kind.items) == 2
        ):
            raise TypeError(f"has_aux needs a pair (value, aux), not {describe(kind)}")
        kind = kind.items[0]
    return Selection((kind,), tuple(_float_leaves(kind, 0)), True, call.transfer)


def select_scalar_result(call: Call, has_aux: bool = False) -> Selection:
    result = select_result(call, has_aux)
    (kind,) = result.kinds
    scalar = isinstance(kind, NumberKind) or (isinstance(kind, ArrayKind) and not kind.type.rank)
    if not scalar or not result.leaves:
        raise TypeError(
            f"a gradient needs a scalar float result, but the function returns {describe(kind)}; "
            "use vjp or jacobian for arrays, and has_aux for extra results"
        )
    return result


def _position(argnum: int | str, given: Names) -> int:
    names, placed = given.all, len(given.all) - given.unplaced
    if isinstance(argnum, str):
        if argnum in names:
            return names.index(argnum)
    elif -placed <= argnum < placed:
        return int(argnum) % placed
    elif given.unplaced:
        raise ValueError(f"argnums has {argnum!r}, but {names[placed]!r} has no position; name it")
    raise ValueError(f"argnums has {argnum!r}, but the arguments are {', '.join(names) or 'none'}")


def _float_leaves(kind: Kind, start: int) -> list[int]:
    return [start + k for k, type in enumerate(leaf_types(kind)) if holds_floats(type)]


def dtype_of(type: Any) -> np.dtype[Any]:
    scalar: Any = type.element if isinstance(type, Array) else type
    dtype: np.dtype[Any] = scalar.dtype
    return dtype


def _leaves(kind: Kind, value: Any, role: str) -> list[Any]:
    """The parts of `value` that stand where `kind` has floats. None means zero at any depth."""
    count = len(_float_leaves(kind, 0))
    if value is None or not count:
        return [None] * count
    if isinstance(kind, RepeatedInstance):
        return _leaves(kind.kind, value, role)
    if isinstance(kind, InstanceKind) and isinstance(value, kind.cls):
        items = [getattr(value, name) for name in kind.names]
    elif isinstance(kind, CompoundKind) and isinstance(value, dict):
        items = [value.get(name) for name in getattr(kind.tag, "names", ())]
    elif isinstance(kind, CompoundKind | InstanceKind):
        items = list(value) if isinstance(value, tuple | list) else []
    else:
        return [value]
    if len(items) != len(kind.items):
        raise TypeError(f"expected a {role} that is {describe(kind)}, got {value!r}")
    return [leaf for pair in zip(kind.items, items, strict=True) for leaf in _leaves(*pair, role)]


def _checked_leaf(
    leaf: Any, shape: tuple[int, ...], dtype: np.dtype[Any], role: str, stays: bool
) -> Any:
    """A new contiguous array. One that is on a device can be copied there, if it `stays`."""
    if leaf is None:
        return np.zeros(shape, dtype)
    if isinstance(leaf, np.ndarray):
        require_plain_array(leaf)
    stays = stays and isinstance(leaf, DeviceArray) and leaf.flags.c_contiguous and bool(shape)
    found = leaf if stays else np.asarray(leaf)
    typed = isinstance(leaf, np.ndarray | np.generic | DeviceArray)
    if found.dtype.newbyteorder("=") != dtype if typed else found.dtype.kind not in "fiub":
        raise TypeError(f"expected a {role} of dtype {dtype}, got {found.dtype}")
    if found.shape != shape:
        raise ValueError(f"expected a {role} of shape {shape}, got {found.shape}")
    return found.copy() if stays else np.array(found, dtype, order="C")

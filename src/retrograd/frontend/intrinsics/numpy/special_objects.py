"""NumPy's objects that are indexed, its vectorised functions, its settings and its output."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import read_attribute
from retrograd.frontend.core.operations import Items, get_item, items_of, set_item
from retrograd.frontend.core.values import Compound, NdArray, Number, Object, ir_values, is_sequence
from retrograd.frontend.objects.strings import on_text
from retrograd.frontend.python import actions
from retrograd.frontend.python.calls import call
from retrograd.frontend.python.operators import subscript
from retrograd.library.numpy import blocks, positions, selections
from retrograd.library.registry import OVERRIDES, emits, emits_for_instances
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import Sort

_SUBSCRIPTS = {Static(getattr(np, name)): Static(each) for name, each in blocks.SUBSCRIPTS.items()}


def _subscript(
    frame: Frame, target: object, args: Sequence[Object], keywords: Mapping[str, Object]
) -> Object | None:
    if target is ast.Subscript and isinstance(args[0], Static) and args[0] in _SUBSCRIPTS:
        return call(frame, _SUBSCRIPTS[args[0]], [args[1]])
    if target is ast.Subscript and isinstance(args[0], Number) and not args[0].weak:
        key = args[1]
        if all(k in (NONE, Static(...)) for k in (key.items if is_sequence(key) else [key])):
            return subscript(frame, call(frame, Static(np.asarray), [args[0]]), key)
    return None


OVERRIDES.append(_subscript)


@emits_for_instances(np.vectorize)
def _call_vectorized(made: np.vectorize, frame: Frame, *args: Object) -> Object:
    if made.signature or made.excluded or len(made.otypes or "") > 1:
        message = "np.vectorize is supported only for a function of numbers with one result"
        raise frame.refusal(message, "write the loop")
    function = read_attribute(frame, made, "pyfunc") or NONE
    dtype = Static(np.dtype(made.otypes[0])) if made.otypes else NONE
    return call(frame, Static(positions.vectorized), [function, dtype, *args])


emits(np.seterr)(actions.set_error_state)


for _action in (np.set_printoptions, np.save, np.savetxt, np.savez, np.savez_compressed):
    emits(_action)(partial(actions.acting, _action))
for _text in (np.array2string, np.array_repr, np.array_str):
    emits(_text)(partial(on_text, _text))


@dataclass(frozen=True)
class FlatSort(Sort):
    """What `a.flat` gives. Its one item is the array."""

    python_class = np.flatiter


@emits(np.ndarray.flat)
def _flat(frame: Frame, a: NdArray) -> Object:
    return Compound(FlatSort(), (a,))


@get_item.register(FlatSort)
def _flat_item(frame: Frame, flat: Compound, key: Object) -> Object:
    return call(frame, Static(selections.flat_item), [*flat.items, key])


@set_item.register(FlatSort)
def _set_flat_item(frame: Frame, flat: Compound, key: Object, value: Object) -> None:
    call(frame, Static(selections.set_flat_item), [*flat.items, key, value])


@items_of.register(FlatSort)
def _flat_items(frame: Frame, flat: Compound) -> Items:
    (count,) = ir_values(call(frame, Static(np.size), [*flat.items]))
    return Items(count, lambda k: _flat_item(frame, flat, Number(k)))

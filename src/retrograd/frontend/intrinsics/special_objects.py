"""NumPy's objects that are indexed, its vectorised functions, its settings and its output."""

import ast
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import read_attribute
from retrograd.frontend.core.values import Number, Object, is_sequence
from retrograd.frontend.objects.strings import on_text
from retrograd.frontend.python import actions
from retrograd.frontend.python.calls import call
from retrograd.frontend.python.operators import subscript
from retrograd.library.numpy import blocks, positions
from retrograd.library.registry import OVERRIDES, emits, emits_for_instances
from retrograd.trees.kinds import NONE, Static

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

"""A function as a pure map from arrays to arrays, which is closed under derivatives and batching.

PyTorch and JAX each define one primitive that applies an `Operator`. Its derivative or its batch
is the same primitive with another `Operator`, so their transforms compose to any depth.

Note [Stamps]. A derivative runs the function again, perhaps long after its value was taken. So a
call first takes a stamp, a digest of all that the function reads besides its operands. That is one
more operand, which the library keeps for the backward pass even in a compiled graph.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from retrograd.api.jit import Jit
from retrograd.autodiff.nested import Step
from retrograd.autodiff.reverse.driver import Taping
from retrograd.compiler.specialisation import Specialisation
from retrograd.dispatch.budget import within_budget
from retrograd.dispatch.call import Call
from retrograd.dispatch.shadows import ARRAYS, make_shadows, zeros_beside
from retrograd.interop.shapes import result_shapes
from retrograd.interop.templates import Spec, Template
from retrograd.ir.printer import format_program
from retrograd.ir.types import Array, dtype_of
from retrograd.runtime.cuda.arrays import DeviceArray, window_of
from retrograd.runtime.cuda.dlpack import borrow, current_stream, is_on_gpu, lend
from retrograd.trees.flatten import Flat
from retrograd.trees.kinds import Kind, leaf_types

_STAMP = Spec((8,), np.dtype(np.int32))
_code_digests: WeakKeyDictionary[Specialisation, bytes] = WeakKeyDictionary()


class Foreign:
    """What `wrap` returns. It has its function's name and signature, and pickles as that does."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._compiled = Jit(function, {})
        for name in ("__module__", "__name__", "__qualname__", "__doc__", "__signature__"):
            if hasattr(self._compiled, name):
                setattr(self, name, getattr(self._compiled, name))

    def __repr__(self) -> str:
        return f"<retrograd {type(self).__name__} of {self._compiled.function!r}>"

    def _operator(
        self, args: tuple[Any, ...], keywords: dict[str, Any], array_type: type
    ) -> tuple[Operator, list[Any]]:
        """For one call. Its operands are the library's arrays, and NumPy's."""
        operands: list[Any] = []
        template = Template(
            self._compiled.dispatcher,
            args,
            keywords,
            lambda value: isinstance(value, array_type | np.ndarray),
            operands,
        )
        return Operator(template), operands


@dataclass(frozen=True, slots=True)
class Derivative:
    """Of an operator's results at `outputs`, by its operands at `wrt`.

    It takes that operator's operands and then the incoming derivatives, which are seeds if
    `reverse` and else tangents. It gives the outgoing ones only.
    """

    reverse: bool
    wrt: tuple[int, ...]
    outputs: tuple[int, ...]

    @property
    def incoming(self) -> tuple[int, ...]:
        return self.outputs if self.reverse else self.wrt

    @property
    def outgoing(self) -> tuple[int, ...]:
        return self.wrt if self.reverse else self.outputs


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Operator:
    """It takes the template's operands, a stamp, and then what each derivative takes."""

    template: Template
    derivatives: tuple[Derivative, ...] = ()  # innermost first
    batch: tuple[int, ...] = ()  # leading extents of every operand and every result
    stated: tuple[Spec, ...] | None = None  # the function's results, if the caller vouches for them

    def derived(self, reverse: bool, wrt: Iterable[int], outputs: Iterable[int]) -> Operator:
        derivative = Derivative(reverse, tuple(wrt), tuple(outputs))
        return replace(self, derivatives=(*self.derivatives, derivative))

    def batched(self, size: int) -> Operator:
        return replace(self, batch=(size, *self.batch))

    def structure(self, operands: Sequence[Spec]) -> Kind:
        """Of what the function itself returns."""
        kind = self._traced(operands)[0].translation.result
        if not leaf_types(kind):
            raise TypeError("an operator must return its results; it cannot change its arguments")
        return kind

    def results(self, operands: Sequence[Spec]) -> list[Spec]:
        each = [Spec(spec.shape[len(self.batch) :], spec.dtype) for spec in operands]
        found = list(self.stated or self.inferred(each[: self.template.count]))
        for derivative in self.derivatives:
            found = [(each if derivative.reverse else found)[k] for k in derivative.outgoing]
        return [Spec(self.batch + spec.shape, spec.dtype) for spec in found]

    def inferred(self, operands: Sequence[Spec]) -> list[Spec]:
        """The function's own results, as far as its operands' shapes decide them."""
        specialisation, flat = self._traced(operands)
        known = [
            leaf.shape
            if isinstance(leaf, np.ndarray)
            else None
            if k in self.template.leaves
            else leaf
            for k, leaf in enumerate(flat.leaves)
        ]
        shapes = result_shapes(specialisation.races.program, known)
        types = leaf_types(specialisation.translation.result)
        return [Spec(shape, dtype_of(type)) for shape, type in zip(shapes, types, strict=False)]

    def __call__(self, *operands: Any) -> list[Any]:
        """On ndarrays, and a library's arrays on a GPU. The results are of either sort.

        They are contiguous, and share memory with nothing.
        """
        like = next(filter(is_on_gpu, operands), None)
        stream = None if like is None else current_stream(like)
        found = self._each([borrow(x, stream) if is_on_gpu(x) else x for x in operands])
        if like is None:
            return list(map(np.asarray, found))
        return [lend(x, like) if isinstance(x, DeviceArray) else x for x in found]

    def _each(self, operands: Sequence[Any]) -> list[Any]:
        if not self.batch:
            return self._apply(operands)
        found = [
            self._apply([each[(*at, ...)] for each in operands]) for at in np.ndindex(self.batch)
        ]
        if not found:
            specs = self.results([Spec(each.shape, each.dtype) for each in operands])
            return [np.empty([n or 0 for n in spec.shape], spec.dtype) for spec in specs]
        return [_stacked(column, self.batch) for column in zip(*found, strict=True)]

    def _traced(self, operands: Sequence[Spec]) -> tuple[Specialisation, Flat]:
        # Untouched pages cost nothing, and no element of these is read.
        blanks = [np.zeros(spec.shape, spec.dtype) for spec in operands]
        specialisation, flat, _ = self.template.dispatcher.specialise(*self.template.filled(blanks))
        return specialisation, flat

    def _apply(self, operands: Sequence[Any]) -> list[Any]:
        call = self._prepare(operands[: self.template.count])
        stamp, *incoming = operands[self.template.count :]
        if self.derivatives and (np.asarray(stamp) != self._stamp(operands)).any():
            raise RuntimeError(
                "a global, an attribute or a closure's variable that the function reads has changed"
                " since its forward pass; pass it as an argument, or change it later"
            )
        if self.derivatives:
            call.journal.mute()
        attempt = partial(self._attempt, call, incoming)
        reversals = [k for k, each in enumerate(self.derivatives) if each.reverse]
        if not reversals:
            found = attempt(None, Taping())
        else:
            copies = 2 ** (len(self.derivatives) - 1 - reversals[-1])
            found = within_budget(call, partial(attempt, reversals[-1]), copies)
        written = call.specialisation.written
        taken = [*operands, *(leaf for k, leaf in enumerate(call.flat.leaves) if k not in written)]
        for k, array in enumerate(found):
            others = map(window_of, (*taken, *found[:k]))
            if not array.flags.c_contiguous:
                found[k] = np.array(array, order="C")
            elif not array.flags.writeable or any(
                np.may_share_memory(window_of(array), other) for other in others
            ):
                found[k] = array.copy()
        return found

    def _stamp(self, operands: Sequence[Any]) -> Any:
        """Outside numbers and functions are in the code, and outside arrays among the leaves.

        The code is that for contiguous operands, since a library may lay them out anew.
        """
        own_operands = operands[: self.template.count]
        specialisation, flat = self._traced([Spec(x.shape, x.dtype) for x in own_operands])
        if specialisation not in _code_digests:
            text = format_program(specialisation.translation.program, positions=False)
            _code_digests[specialisation] = sha256(text.encode()).digest()
        digest, own = sha256(_code_digests[specialisation]), set(self.template.leaves)
        for k in (k for k in range(len(flat.leaves)) if k not in own):
            leaf = borrow(flat.borrowed[k]) if k in flat.borrowed else flat.leaves[k]
            digest.update(repr(np.shape(leaf)).encode())
            digest.update(np.ascontiguousarray(leaf).data)
        return np.frombuffer(digest.digest(), _STAMP.dtype).copy()

    def _prepare(self, operands: Sequence[Any]) -> Call:
        """The call, on copies of just those operands that it writes."""
        template, dispatcher = self.template, self.template.dispatcher
        specialisation, _, _ = dispatcher.specialise(*template.filled(operands))
        written, updates = specialisation.written, specialisation.translation.updates
        if any(k >= template.leaf_count for k in written) or any(
            update.instance >= template.instance_count for update in updates
        ):
            raise ValueError(
                "an operator cannot write to a global or a closure's variable;"
                " pass it as an argument, and return it"
            )
        own = [
            each.copy() if k in written else each
            for k, each in zip(template.leaves, operands, strict=True)
        ]
        return dispatcher.prepare(*template.filled(own))

    def _attempt(
        self, call: Call, incoming: Sequence[Any], budgeted: int | None, taping: Taping
    ) -> list[Any]:
        """Each derivative adds its shadows and seeds to the arguments, and results to the end."""
        yields = call.specialisation.translation.program.main.yields
        args, steps, given = list(call.flat.leaves), list[Step](), iter(incoming)
        forms = [(dtype_of(each.type), isinstance(each.type, Array)) for each in yields]
        places = [*self.template.leaves, -1]  # of the operands among the arguments, and the stamp
        wanted = range(call.specialisation.translation.result_count)
        for number, derivative in enumerate(self.derivatives):
            wrt = tuple(places[k] for k in derivative.wrt)
            outputs = tuple(wanted[k] for k in derivative.outputs)
            by = [(np.result_type(window_of(args[k])), isinstance(args[k], ARRAYS)) for k in wrt]
            of = [forms[k] for k in outputs]
            kept = taping if number == budgeted else Taping()
            steps.append(Step(derivative.reverse, wrt, outputs, taping=kept))
            shadowed = list(call.variant(*steps).shadowed[-1])
            if derivative.reverse:
                args += make_shadows(args, shadowed, ())
                places += range(len(args), len(args) + len(of))
                args += [_operand(next(given), *like) for like in of]
            else:
                tangents = {
                    k: _operand(next(given).copy(), *like) for k, like in zip(wrt, by, strict=True)
                }
                places += [len(args) + shadowed.index(k) for k in wrt]
                args += make_shadows(args, shadowed, (), given=tangents)
            wanted = range(len(forms), len(forms) + len(derivative.outgoing))
            forms += by if derivative.reverse else of
        results = call.run(call.variant(*steps), *args)
        found = ((results[k], forms[k][0]) for k in wanted)
        return [x if isinstance(x, DeviceArray) else np.asarray(x, dtype) for x, dtype in found]


class Stamper(Operator):
    """Takes the stamp for a template's operands. See Note [Stamps]."""

    __slots__ = ()

    def results(self, operands: Sequence[Spec]) -> list[Spec]:
        return [Spec(self.batch + _STAMP.shape, _STAMP.dtype)]

    def _apply(self, operands: Sequence[Any]) -> list[Any]:
        return [self._stamp(operands)]


def _operand(array: Any, dtype: np.dtype[Any], is_array: bool) -> Any:
    if is_array and isinstance(array, DeviceArray) and array.flags.c_contiguous:
        return array if array.dtype == dtype else np.asarray(array, dtype)
    array = np.asarray(array, dtype, order="C")
    return array if is_array else array[()]


def _stacked(members: Sequence[Any], batch: tuple[int, ...]) -> Any:
    first = members[0]
    if not all(isinstance(x, DeviceArray) and x.shape == first.shape for x in members):
        return np.stack(list(map(np.asarray, members))).reshape(batch + first.shape)
    whole = zeros_beside(first, batch + first.shape, first.dtype)
    for at, member in zip(np.ndindex(batch), members, strict=True):
        whole[(*at, ...)][...] = member
    return whole

"""A call that runs as machine code, and is one node of the graph.

The code runs on copies, and gives back its arguments beside its result, so that what it has changed
can be stored where the tier sees it. Whatever cannot be put so is declined before anything happens.
"""

import linecache
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import count
from types import FunctionType
from typing import Any

import numpy as np

from retrograd.analysis.activity import Activity
from retrograd.compiler.options import Options
from retrograd.dispatch.call import Call
from retrograd.dispatch.dispatcher import dispatcher_for
from retrograd.dispatch.forward import Curvature, Pushforward
from retrograd.dispatch.reverse import ReverseSweeps, run_gradient, unit_seed
from retrograd.dispatch.shadows import with_copies
from retrograd.interpreted.boundary import is_numbers, overwrite_items, parts, rebuilt
from retrograd.interpreted.elementwise import times
from retrograd.interpreted.graph import ACTIVE, is_active, plain, record_all
from retrograd.interpreted.memory import asarray, assign, holds_active, lift
from retrograd.interpreted.reach import reachable, reaches, stripped
from retrograd.interpreted.runs import refusal, running
from retrograd.ir import ops
from retrograd.language.errors import CompileError, RaceError
from retrograd.language.position import Position
from retrograd.library import registry
from retrograd.transforms.protocols import Selection
from retrograd.trees.flatten import share_memory
from retrograd.trees.kinds import ArrayKind, CompoundKind, Kind, NumberKind, leaf_types
from retrograd.trees.sorts import (
    TUPLE,
    ComplexSort,
    DictSort,
    InstanceSort,
    ListSort,
    RandomSort,
    TupleSort,
    split,
)
from retrograd.trees.sparse import SparseSort
from retrograd.trees.walk import nodes

_serial = count()
# The sorts whose values are laid out as their leaves are.
_TRANSPARENT = TupleSort, ListSort, DictSort, InstanceSort, ComplexSort, RandomSort, SparseSort


class Declined(Exception):
    """The call cannot run as machine code, and nothing has happened."""

    has_begun = False  # it compiled, but then raised, or gave what cannot be brought back


def defined(text: str, name: str, scope: dict[str, Any], title: str = "") -> FunctionType:
    """A function from source that the front end can find."""
    file = f"<{title or name} {next(_serial)}>"
    linecache.cache[file] = len(text), None, text.splitlines(True), file
    exec(compile(text, file, "exec", dont_inherit=True), scope, made := dict[str, Any]())
    found: FunctionType = made[name]
    return found


# The front end takes no function of retrograd's own modules for the user's.
_with_arguments = defined(
    "def call(f, xs, named):\n    return f(*xs, **named), xs, named\n", "call", {}
)


def compiled_call(
    function: Any,
    args: Sequence[Any],
    keywords: dict[str, Any],
    is_ending: bool = False,
    asides: Collection[int] = (),
) -> Any:
    """The result of the call, or else `Declined`.

    If it `is_ending` a function, the arrays that it changes are unlikely to be needed again.
    `asides` are its lines that call Python.
    """
    given, copies = (function, tuple(args), keywords), _Copies()
    call = _prepared(_with_arguments, copies.of(given), {})
    _require_contained(call, copies)
    varied = {
        k: value
        for kind, span, each in zip(call.flat.kinds, call.flat.spans, given, strict=False)
        for k, value in _leaves(kind, each, span.start)
        if is_active(value)
    }
    if asides:
        _require_apart(call, tuple(varied), function.__code__.co_filename, asides)
    return _Derivatives(call, varied, copies, is_ending).result()[0]


def _require_apart(call: Call, varied: tuple[int, ...], file: str, lines: Collection[int]) -> None:
    """Python is handed nothing differentiated, and can draw from no stream that the call holds."""
    sorts = (getattr(each, "sort", None) for kind in call.flat.kinds for each in nodes(kind))
    shown = _analysed(call.specialisation, varied)[1]
    if any(type(x) is RandomSort for x in sorts) or any(Position(file, n) in shown for n in lines):
        raise Declined


def obstacle(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """The error that keeps a call from compiling, if any."""
    try:
        _prepared(function, *_Copies().of((tuple(args), keywords)))
    except RaceError:
        return None
    except Declined as declined:
        return declined.__cause__ if isinstance(declined.__cause__, CompileError) else None
    return None


def _prepared(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
    run = running()
    try:
        return dispatcher_for(function, run.options if run else Options()).prepare(args, keywords)
    except RaceError:
        raise
    except (CompileError, TypeError, ValueError, OverflowError) as error:
        raise Declined from error


class _Copies:
    """Plain copies of arguments. Each stands for the original, which is changed only afterwards."""

    def __init__(self) -> None:
        self.originals: dict[int, tuple[Any, Any]] = {}  # by the identity of the copy
        self._made: dict[int, Any] = {}
        self._open: set[int] = set()

    def of(self, value: Any) -> Any:
        value = lift(value)
        if id(value) in self._made:
            return self._made[id(value)]
        if id(value) in self._open:
            raise Declined
        if issubclass(type(value), np.ndarray | np.void) and holds_active(value):
            raise Declined  # records, or a subclass
        if isinstance(value, dict) and reaches(*value):
            raise Declined  # keys are constants to the compiler
        if type(value) is np.ndarray:
            made = value.view()  # until it is known to be written
        elif is_numbers(value):
            made = stripped(value)
        elif (found := parts(value)) is not None:
            self._open.add(id(value))
            made = rebuilt(value, list(map(self.of, found[1])))
        elif reaches(value):
            raise Declined
        else:
            return value
        if not isinstance(made, int | float | complex | np.generic):
            self._made[id(value)], self.originals[id(made)] = made, (made, value)
        return made

    def arrays(self) -> Iterator[tuple[Any, Any]]:
        return (pair for pair in self.originals.values() if isinstance(pair[0], np.ndarray))


def _require_contained(call: Call, copies: _Copies) -> None:
    """All that the call reads must be plain or passed, and all that it writes, passed alone."""
    known, passed = call.specialisation, call.flat.spans[2].stop
    captured = known.translation.captured()
    if call.transfer or reaches(captured) or any(k >= passed for k in known.written):
        raise Declined
    if known.translation.updates and any(map(_holds_instances, call.flat.kinds[3:])):
        raise Declined
    if any(not update.name for update in known.translation.updates):  # of a list or a dict
        raise Declined
    sorts = (each.sort for each in nodes(known.translation.result) if each.children is not None)
    if known.aliased or not all(isinstance(sort, _TRANSPARENT) for sort in sorts):
        raise Declined
    leaves = call.flat.leaves
    for own, original in copies.arrays():
        if any(share_memory(own, leaves[k]) for k in known.written):
            others = (plain(each) for _, each in copies.arrays() if each is not original)
            if not original.flags.writeable or any(
                share_memory(plain(original), x) for x in others
            ):
                raise Declined


def _holds_instances(kind: Kind) -> bool:
    return any(getattr(getattr(each, "sort", None), "is_mutable", False) for each in nodes(kind))


def _items(kind: Kind, value: Any) -> Sequence[Any]:
    if isinstance(value, complex | np.complexfloating | np.ndarray):
        return value.real, value.imag
    found = split(value)
    if found is None or len(found[1]) != len(kind.children or ()):
        raise Declined
    return found[1]


def _leaves(kind: Kind, value: Any, start: int) -> Iterator[tuple[int, Any]]:
    """The differentiated parts of a value, with their positions among the compiler's leaves."""
    if isinstance(kind, NumberKind | ArrayKind):
        yield start, asarray(value) if type(value) is list else lift(value)
    elif kind.children and reaches(value):
        for inner, item in zip(kind.children, _items(kind, lift(value)), strict=True):
            yield from _leaves(inner, item, start)
            start += len(leaf_types(inner))


def _selection(kinds: Sequence[Kind], leaves: Sequence[int]) -> Selection:
    every = [x for kind in kinds for x in nodes(kind) if isinstance(x, NumberKind | ArrayKind)]
    return Selection(CompoundKind(TUPLE, tuple(every[k] for k in leaves)), tuple(leaves))


@lru_cache(256)
def _analysed(known: Any, varied: tuple[int, ...]) -> tuple[list[int], set[Position]]:
    """What depends on those arguments: leaves of the result, and lines that call Python."""
    program = known.races.program
    activity = Activity(program, varied, ())
    results = program.main.yields[: known.translation.result_count]
    code = (op for body in program.functions.values() for op in body.walk())
    shown = {
        op.at for op in code if op.code is ops.PERFORM and any(map(activity.is_varied, op.args))
    }
    return [k for k, value in enumerate(results) if activity.is_varied(value)], shown


class _Derivatives:
    """A compiled call's sweeps, as linear maps of which each has another for its transpose."""

    def __init__(
        self, call: Call, varied: dict[int, Any], copies: _Copies, is_ending: bool
    ) -> None:
        self.call, self.varied, self.copies = call, varied, copies
        known = call.specialisation
        kind: Any = known.translation.result
        self.kind = kind
        self.inputs = _selection(call.flat.kinds, list(varied))
        # An argument that is given back as it came needs no derivative.
        own, returned = len(leaf_types(self.kind.items[0])), call.flat.spans[1].start
        is_same = not known.translation.updates
        self.output = _selection(
            [self.kind],
            [
                k
                for k in _analysed(known, tuple(varied))[0]
                if k < own or not is_same or k - own + returned in known.written
            ],
        )
        # The gradient of a lone number is taken at once, which keeps no tape and can skip a run.
        run, leaves = running(), self.output.leaves
        is_number = type(kind.items[0]) is NumberKind and leaves[:1] == (0,)
        self._is_eager = (
            is_number and (is_ending or len(leaves) == 1) and bool(run and run.order == 1)
        )
        self._gradient: Sequence[Any] | None = None

    @cached_property
    def sweeps(self) -> ReverseSweeps:
        """Of an eager call, they are recorded only if another result turns out to matter."""
        return ReverseSweeps(
            self._again() if self._is_eager else self.call, self.inputs, self.output
        )

    def _run(self) -> tuple[Sequence[Any], Any]:
        """The leaves of the result, and the result."""
        call = self.call
        if not self._is_eager:
            self._entry, self._results = self.sweeps.entry, self.sweeps.results
            return self._results, self.sweeps.finish()
        arrays = [k for k, leaf in enumerate(call.flat.leaves) if isinstance(leaf, np.ndarray)]
        self._entry = call.on(with_copies(call.flat.leaves, arrays, ()))
        output = _selection([self.kind], [0])
        _, found = run_gradient(call, self.inputs, output, unit_seed(output))
        self._results, self._gradient = found[: call.result_count], found[call.result_count :]
        return self._results, call.finish(self._results)

    def result(self) -> Any:
        given, leaves = self.call.flat.leaves, self.output.leaves
        before = {k: given[k].copy() for k in self.call.specialisation.written}
        try:
            results, value = self._run()
            self._require_no_views(value)
        except MemoryError:
            raise
        except Exception as error:  # if it is the function's own, CPython will raise it again
            for k, contents in before.items():
                given[k][...] = contents
            if hasattr(self, "_results"):
                self.call.finish(self._results)  # which puts generators back too
            declined = Declined()
            declined.has_begun = not isinstance(error, CompileError)
            raise declined from (None if declined.has_begun else error)
        raw = [results[k] for k in leaves]
        numbers = [np.array(x) if isinstance(x, np.ndarray) else x for x in raw]
        operands = list(self.varied.values())
        self._made = dict(
            zip(leaves, record_all(numbers, operands, self.pull, *operands), strict=True)
        )
        self._positions, self._seen = count(), dict[int, Any]()
        self._stores: list[tuple[Any, Any]] = []
        found = self._rebuilt(self.kind, value)
        for target, contents in self._stores:
            assign(target, ..., contents)
        return found

    def _require_no_views(self, value: Any) -> None:
        """A view of a copy would not be one of the original."""
        arrays = [x for x in _arrays_in(value[0]) if id(x) not in self.copies.originals]
        passed = [own for own, _ in self.copies.arrays()]
        for k, array in enumerate(arrays):
            if any(np.may_share_memory(array, other) for other in (*passed, *arrays[:k])):
                raise Declined

    def _rebuilt(self, kind: Kind, value: Any) -> Any:
        """The result, with differentiated leaves, and the caller's own objects for their copies."""
        original = self.copies.originals.get(id(value), (None, None))[1]
        if isinstance(kind, NumberKind | ArrayKind):
            made = self._made.get(next(self._positions))
            if made is not None and not isinstance(value, np.ndarray):
                made = _as_given(made, value)
        elif not leaf_types(kind):
            return value if original is None else original
        else:
            pairs = zip(kind.children or (), _items(kind, value), strict=True)
            items = [self._rebuilt(inner, item) for inner, item in pairs]
            if is_numbers(value) and type(value) is not list:
                made = items[0] + 1j * items[1] if holds_active(items) else None
            elif parts(value) is None and type(value) is not list:
                return value
            else:
                made = rebuilt(value, items)
        if isinstance(value, int | float | complex | np.generic):
            return value if made is None else made
        if id(value) not in self._seen:
            self._seen[id(value)] = self._merged(original, value, made)
        return self._seen[id(value)]

    def _merged(self, original: Any, value: Any, made: Any) -> Any:
        if original is None:
            return value if made is None else made
        if not isinstance(value, np.ndarray):
            if made is not None or not reaches(original):
                overwrite_items(original, value if made is None else made, lambda each: each)
            return made if isinstance(original, tuple) and made is not None else original
        leaves = self.call.flat.leaves
        if any(share_memory(value, leaves[k]) for k in self.call.specialisation.written):
            self._stores.append((original, value if made is None else made))
        return original

    def pull(self, adjoints: dict[int, Any], *operands: Any) -> Any:
        if self._gradient and adjoints.keys() == {0} and not any(map(is_active, operands)):
            return [times(adjoints[0], each) for each in self._gradient]
        seeds = [adjoints.get(k) for k in range(len(self.output.leaves))]
        if not any(map(is_active, operands)):
            return _linear(self._back, self._forth, seeds)
        fixed = stripped(seeds)

        def again(adjoints: dict[int, Any], *operands: Any) -> list[Any]:
            if any(map(is_active, operands)):
                message = "a third derivative passes through a compiled call"
                raise refusal(message, "take a lower order, or compile the whole function")
            tangents = [adjoints.get(k) for k in range(len(self.varied))]
            curve = lambda given: self._curve(fixed, given)  # noqa: E731
            return [*_linear(curve, curve, tangents), *_linear(self._forth, self._back, tangents)]

        return record_all(self._back(fixed), [*operands, *seeds], again, *operands)

    def _back(self, seeds: Sequence[Any]) -> Sequence[Any]:
        return self.sweeps.apply(seeds, "a seed", False)

    def _forth(self, tangents: Sequence[Any]) -> Sequence[Any]:
        return Pushforward(self._again(), self.inputs, self.output).apply(tangents, "", False)

    def _curve(self, seeds: Sequence[Any], tangents: Sequence[Any]) -> Sequence[Any]:
        given = self.sweeps.values.checked(seeds, self.output.types, self.sweeps.shapes, "", False)
        linear = Curvature(self._again(), self.inputs, self.output, given)
        return linear.apply(tangents, "", False)

    def _again(self) -> Call:
        self.call.journal.mute()
        return self._entry.dry_run()


def _as_given(made: Any, value: Any) -> Any:
    """A number or a list of the class that the call gave."""
    if type(value) is list:
        return made.tolist()
    made.value = value
    return made


def _arrays_in(value: Any) -> list[Any]:
    return list({id(x): x for x in reachable([value]) if type(x) is np.ndarray}.values())


def _linear(apply: Callable[..., Any], transpose: Callable[..., Any], given: Sequence[Any]) -> Any:
    found = apply(stripped(given))
    if ACTIVE.isdisjoint(map(type, given)):
        return found

    def pull(adjoints: dict[int, Any]) -> Any:
        return _linear(transpose, apply, [adjoints.get(k) for k in range(len(found))])

    return record_all(found, given, pull)


def library_call(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """A function that the compiler's library has. Else NotImplemented."""
    if registry.find(function) is None:
        return NotImplemented
    given = dict(enumerate(args)) | keywords
    is_ufunc = isinstance(function, np.ufunc)
    passed = {
        key: asarray(each) if type(each) is list else each
        for key, each in given.items()
        if is_ufunc or holds_active(each) or isinstance(each, float | np.ndarray)
    }
    fixed: Any = tuple((key, type(x), x) for key, x in given.items() if key not in passed)
    with suppress(Declined, TypeError):
        return compiled_call(_leaf(function, tuple(given), fixed), list(passed.values()), {})
    function(*stripped(tuple(args)), **stripped(keywords))  # an error of its own comes first
    return NotImplemented


@lru_cache(256)
def _leaf(function: Any, keys: tuple[int | str, ...], fixed: tuple[Any, ...]) -> FunctionType:
    """The library wants an axis or a flag to be a constant, as a global is."""
    scope = {f"_{key}": value for key, _, value in fixed}
    parameters = ", ".join(f"_{key}" for key in keys if f"_{key}" not in scope)
    given = ", ".join(f"{key}=_{key}" if isinstance(key, str) else f"_{key}" for key in keys)
    text = f"def leaf({parameters}):\n    return function({given})\n"
    return defined(text, "leaf", scope | {"function": function}, function.__name__)

"""A call that runs as machine code, and is one node of the graph.

The code runs on copies, and gives back its arguments beside its result, so that what it has changed
can be stored where the tier sees it. Whatever cannot be put so is declined before anything happens.
"""

import linecache
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from types import FunctionType
from typing import Any

import numpy as np

from retrograd.compiler.options import Options
from retrograd.dispatch.call import Call
from retrograd.dispatch.dispatcher import dispatcher_for
from retrograd.interpreted.adoption import lift
from retrograd.interpreted.compiled_nodes import (
    CompiledNode,
    varied_parts,
)
from retrograd.interpreted.conversions import asarray, holds_active
from retrograd.interpreted.copies import Copies, Declined, items_of
from retrograd.interpreted.graph import is_active, plain
from retrograd.interpreted.reach import reaches, stripped
from retrograd.interpreted.runs import running
from retrograd.language.errors import CompileError, RaceError
from retrograd.language.position import Position
from retrograd.library import registry
from retrograd.trees.flatten import share_memory
from retrograd.trees.kinds import ArrayKind, Kind, NumberKind, leaf_types
from retrograd.trees.sorts import (
    ComplexSort,
    DictSort,
    InstanceSort,
    ListSort,
    RandomSort,
    TupleSort,
)
from retrograd.trees.sparse import SparseSort
from retrograd.trees.walk import nodes

_serial = count()
# The sorts whose values are laid out as their leaves are.
_TRANSPARENT = TupleSort, ListSort, DictSort, InstanceSort, ComplexSort, RandomSort, SparseSort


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
    given, copies = (function, tuple(args), keywords), Copies()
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
    return CompiledNode(call, varied, copies, is_ending).result()[0]


def _require_apart(call: Call, varied: tuple[int, ...], file: str, lines: Collection[int]) -> None:
    """Python is handed nothing differentiated, and can draw from no stream that the call holds."""
    sorts = (getattr(each, "sort", None) for kind in call.flat.kinds for each in nodes(kind))
    shown = varied_parts(call.specialisation, varied)[1]
    if any(type(x) is RandomSort for x in sorts) or any(Position(file, n) in shown for n in lines):
        raise Declined


def obstacle(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """The error that keeps a call from compiling, if any."""
    try:
        _prepared(function, *Copies().of((tuple(args), keywords)))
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


def _require_contained(call: Call, copies: Copies) -> None:
    """All that the call reads must be plain or passed, and all that it writes, passed alone."""
    known, passed = call.specialisation, call.flat.spans[2].stop
    captured = known.translation.captured()
    if call.transfer or reaches(captured) or any(k >= passed for k in known.written):
        raise Declined
    if known.translation.result.children is None:  # the call can only raise
        raise Declined
    if known.translation.updates and any(map(_holds_instances, call.flat.kinds[3:])):
        raise Declined
    if known.translation.may_refuse and known.translation.actions:  # which CPython would repeat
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


def _leaves(kind: Kind, value: Any, start: int) -> Iterator[tuple[int, Any]]:
    """The differentiated parts of a value, with their positions among the compiler's leaves."""
    if isinstance(kind, NumberKind | ArrayKind):
        yield start, asarray(value) if type(value) is list else lift(value)
    elif kind.children and reaches(value):
        for inner, item in zip(kind.children, items_of(kind, lift(value)), strict=True):
            yield from _leaves(inner, item, start)
            start += len(leaf_types(inner))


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

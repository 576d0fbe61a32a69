"""The functions that a solver is given, which may capture differentiated values.

A solver wants only their values, so it gets a copy that captures plain ones. For machine code, a
function is *opened*: what it captures becomes an argument, and so compiles once for all values.

    lambda y: -k * y   ->   partial(_with_captures, <its code>, {"k": k}, {})
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from operator import is_
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from retrograd.dispatch.budget import evaluate
from retrograd.dispatch.call import Call
from retrograd.dispatch.dispatcher import dispatcher_for
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Compound, Object, entries_of
from retrograd.frontend.python import calls as compiled_calls
from retrograd.frontend.source.scopes import default_nodes
from retrograd.interpreted.adoption import lift
from retrograd.interpreted.boundary import parts, rebuilt
from retrograd.interpreted.calls import call
from retrograd.interpreted.compiled import defined
from retrograd.interpreted.entering import entered
from retrograd.interpreted.graph import is_active, work
from retrograd.interpreted.hot import WORTH_COMPILING, Heat
from retrograd.interpreted.reach import ATOMS, attributes_of, reachable, reaches, stripped
from retrograd.interpreted.registry import replacements
from retrograd.interpreted.runs import is_library, running
from retrograd.ir.nodes import Program
from retrograd.language.errors import CompileError, RaceError
from retrograd.language.signatures import signature_of
from retrograd.language.transforms import F, is_transform
from retrograd.library.primitives import intrinsic
from retrograd.library.registry import emits, internal
from retrograd.trees.kinds import Static
from retrograd.trees.sorts import set_stored

# Each gives a library's callable object as a function of its arrays, or else None. The compiler
# would know the object by its identity, and so compile again for each one.
openers: list[Callable[[Any], "partial[Any] | None"]] = []

_NUDGE = 1e-3

_with_captures = intrinsic("_with_captures")  # (function, cells, defaults, *args): its call
_apply = defined("def apply(f, *args):\n    return f(*args)\n", "apply", {})
_templates: dict[tuple[CodeType, int], FunctionType] = {}  # by the code and its globals
_heats: dict[Hashable, Heat] = defaultdict(Heat)


@emits(_with_captures)
def _emit_call(
    frame: Frame,
    function: Static,
    cells: Object,
    defaults: Object,
    /,
    *args: Object,
    **named: Object,
) -> Object:
    closure = frame.closure_of(function.object)
    captured, given = entries_of(cells) or {}, entries_of(defaults) or {}
    items = *captured.values(), *(given[name] for name in default_nodes(closure.scope.node))
    made = Compound(replace(closure, names=tuple(captured)), items)
    return compiled_calls.call(frame, made, [*args], named)


def in_both_tiers(function: F) -> F:
    """Mark a rule's own function as one that may be compiled, or entered as the user's are."""
    replacements[id(function)] = lambda *args: entered(function)(*args)  # type: ignore[arg-type]
    return internal(function)


class _Copier:
    """Copies just those objects in which something is replaced."""

    def __init__(self) -> None:
        self._made: dict[int, tuple[Any, Any]] = {}

    def of(self, value: Any) -> Any:
        if type(value) in ATOMS:
            return value
        if id(value) not in self._made:
            self._made[id(value)] = value, value  # for a cycle, which is left as it is
            self._made[id(value)] = value, self.changed(value)
        return self._made[id(value)][1]

    def changed(self, value: Any) -> Any:
        found = (None, value) if type(value) is list else parts(value)
        if found is None:
            return value
        items = list(map(self.of, found[1]))
        if all(map(is_, items, found[1])):
            return value
        return items if type(value) is list else rebuilt(value, items)


class _Plain(_Copier):
    def __init__(self, change: Callable[[Any], Any] = stripped) -> None:
        super().__init__()
        self._change = change

    def changed(self, value: Any) -> Any:
        if is_active(lifted := lift(value)):
            return self._change(lifted)
        if type(value) is MethodType:
            return MethodType(self.of(value.__func__), self.of(value.__self__))
        if type(value) is FunctionType:
            return self._function(value)
        if parts(value) or type(value) is list or not hasattr(value, "__dict__"):
            return super().changed(value)
        if isinstance(value, type | ModuleType) or is_transform(value) or not reaches(value):
            return value
        made = copy.copy(value)
        for name, item in attributes_of(value).items():
            set_stored(made, name, self.of(item))
        return made

    def _function(self, function: FunctionType) -> FunctionType:
        def cell(old: Any) -> CellType:
            held = [*_contents(old)]
            return CellType(new) if held and (new := self.of(held[0])) is not held[0] else old

        old: Any = function.__defaults__, function.__kwdefaults__, *(function.__closure__ or ())
        new: Any = *map(self.of, old[:2]), *map(cell, old[2:])
        if all(map(is_, new, old)):
            return function
        made = FunctionType(function.__code__, function.__globals__, None, new[0], new[2:])
        made.__kwdefaults__ = new[1]
        vars(made).update(vars(function))
        return made


def _contents(cell: CellType) -> tuple[Any, ...]:
    try:
        return (cell.cell_contents,)
    except ValueError:  # it is not assigned yet
        return ()


class _Opener(_Copier):
    def __init__(self) -> None:
        super().__init__()
        self.codes: list[CodeType] = []

    def changed(self, value: Any) -> Any:
        if type(value) is MethodType:
            return partial(self.of(value.__func__), self.of(value.__self__))
        if (opened := next(filter(None, (each(value) for each in openers)), None)) is not None:
            self.codes.append(opened.func.__code__)
            return opened
        if type(value) is not FunctionType:
            if callable(value) and type(method := type(value).__call__) is FunctionType:
                self.codes.append(method.__code__)
            return super().changed(value)
        code = value.__code__
        self.codes.append(code)
        if is_library(code.co_filename) or "<" not in code.co_qualname:
            return value
        held = zip(code.co_freevars, map(_contents, value.__closure__ or ()), strict=True)
        cells = {name: self.of(contents[0]) for name, contents in held if contents}
        defaults = {}
        if value.__defaults__ or value.__kwdefaults__:
            own = signature_of(value, follow_wrapped=False).parameters.values()
            defaults = {x.name: self.of(x.default) for x in own if x.default is not x.empty}
        if (key := (code, id(value.__globals__))) not in _templates:
            empty = tuple(CellType() for _ in code.co_freevars)
            _templates[key] = FunctionType(code, value.__globals__, None, None, empty)
        return partial(_with_captures, _templates[key], cells, defaults)


def plain_copy(value: Any) -> Any:
    """A copy of any object that can be copied, with plain values for differentiated ones."""
    return _Plain().of(value)


def on_plain(function: Any) -> Callable[..., Any]:
    """A function for a native solver to call: its plain copy, or else one that drops its record."""
    made: Callable[..., Any] = plain_copy(function)
    return (lambda *x, **named: stripped(call(function, *x, **named))) if reaches(made) else made


def nudged(value: Any) -> Any:
    """A plain number or array nearby, with no zeros and no pattern."""
    plain = stripped(value)
    wobble = _NUDGE * (1.5 + np.cos(1 + np.arange(np.size(plain)) ** 2)).reshape(np.shape(plain))
    found = np.where(plain == 0, wobble, plain * (1 + wobble)).astype(np.result_type(plain))
    return found if isinstance(plain, np.ndarray) else type(plain)(found)


def holds_zeros(*values: Any) -> bool:
    """Whether something differentiated is zero, and so may hide a term from a solver."""
    return any(is_active(each) and not np.all(each.value_) for each in map(lift, reachable(values)))


class Callback:
    """A function, and the ways to run a `kernel(function, *args)` that is written for both tiers.

    It is compiled once it is hot or, if `is_eager`, at once.
    """

    def __init__(self, function: Any, is_eager: bool = False) -> None:
        self.function, opener = function, _Opener()
        self._opened, self._is_eager = opener.of(function), is_eager
        self.key = tuple(opener.codes)
        self._change: Callable[[Any], Any] = stripped

    def nearby(self) -> "Callback":
        """A copy for plain calls only, in which all that is differentiated is `nudged`."""
        made = copy.copy(self)
        made._change = nudged
        return made

    def plain(self) -> Callable[..., Any]:
        return on_plain(_Plain(self._change).of(self.function))

    def recorded(self, kernel: Any, *args: Any) -> Any:
        """The kernel's result, with its derivatives."""
        heat, start = self._heat(kernel), work()
        if heat.is_hot():
            found = heat.attempt(partial(kernel, self._opened), args, {})
            if found is not NotImplemented:
                return found
        found = call(kernel, self.function, *args)
        heat.work, heat.visits = heat.work + work() - start, heat.visits + (not self._is_eager)
        return found

    def compiled(self, kernel: Any, *args: Any) -> Any:
        """The kernel's plain result, if it can run as machine code. Else None."""
        made = self._prepared(kernel, args)
        return made and made.finish(evaluate(made))

    def entry(self, kernel: Any, *example: Any) -> Callable[..., Any] | None:
        """The kernel's machine code, if it has any, for numbers and contiguous arrays like these.

        It gives the leaves of the result.
        """
        if (made := self._prepared(kernel, example)) is None or made.specialisation.has_gradients:
            return None
        function, leaves, spans = made.variant().function(), made.flat.leaves, made.flat.spans
        before, after = leaves[: spans[1].stop], leaves[spans[1 + len(example)].stop :]
        return (lambda *x: function(*before, *x, *after)) if after else partial(function, *before)

    def program(self, kernel: Any, *example: Any) -> Program | None:
        """The kernel's IR, if it compiles."""
        made = self._prepared(kernel, example)
        return made.specialisation.translation.program if made else None

    def _heat(self, kernel: Any) -> Heat:
        heat = _heats[kernel, self.key]
        heat.work = max(heat.work, WORTH_COMPILING * self._is_eager)
        return heat

    def _prepared(self, kernel: Any, args: tuple[Any, ...]) -> Call | None:
        heat, run = self._heat(kernel), running()
        if not (run and heat.is_hot()) or reaches(
            function := _Plain(self._change).of(self._opened)
        ):
            return None
        try:
            made = dispatcher_for(_apply, run.options).prepare((kernel, function, *args), {})
        except RaceError:
            raise
        except (CompileError, TypeError, ValueError, OverflowError):
            heat.declines += 1
            return None
        known, spans = made.specialisation, made.flat.spans
        writes_arguments = any(
            spans[2].start <= k < spans[1 + len(args)].stop for k in known.written
        )
        has_effects = known.translation.actions or known.translation.updates or writes_arguments
        return None if has_effects else made

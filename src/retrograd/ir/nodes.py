"""The nodes of the IR. A pass never edits them: it builds new ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, Final
from weakref import WeakValueDictionary

from retrograd.ir.types import BOOL, I64, Scalar, Type
from retrograd.language.position import NOWHERE, Position


class Value:
    """A region's parameter or an op's result, compared by identity."""

    __slots__ = ("depth", "op", "type")

    def __init__(self, type: Type, depth: int = 0) -> None:
        self.type = type
        self.depth = depth  # how many regions enclose its own
        self.op: Op | None = None  # None for parameters and constants

    def __repr__(self) -> str:
        return f"<{self.op.code.name if self.op else 'param'}: {self.type}>"


class Const(Value):
    """A literal, interned by `const`. Every lane holds `value`; a reference is always null."""

    __slots__ = ("__weakref__", "value")

    def __init__(self, type: Type, value: Any) -> None:
        super().__init__(type)
        self.value = value

    def __repr__(self) -> str:
        return f"<{self.value}: {self.type}>"


_constants: WeakValueDictionary[tuple[Type, str], Const] = WeakValueDictionary()


def const(value: Any, type: Type = I64) -> Const:
    """The one constant of this type and value."""
    cls = value.__class__  # the two zeros of floats are equal, so they cannot be keys
    is_key = cls is int or cls is bool or (cls is float and value)
    return _recent(value, type) if is_key else _interned(value, type)


def _interned(value: Any, type: Type) -> Const:
    value = type.dtype.type(value).item() if isinstance(type, Scalar) else None
    key = (type, repr(value))  # repr tells -0.0 from 0.0, and makes NaN equal itself
    return _constants.get(key) or _constants.setdefault(key, Const(type, value))


_recent = lru_cache(maxsize=4096, typed=True)(_interned)


def zero(type: Type) -> Const:
    """Zero, False or a null reference. It also stands in for a value that is never read."""
    return const(0, type)


def types_of(values: Iterable[Value]) -> tuple[Type, ...]:
    return tuple([value.type for value in values])


TRUE = const(True, BOOL)
FALSE = const(False, BOOL)


class Effect(Enum):
    """What an op does besides giving results."""

    NONE = auto()  # total and cheap to move: it may be merged, hoisted or dropped
    ALLOCATE = auto()
    READ = auto()  # of the memory of args[0]
    WRITE = auto()  # to the memory of args[0]
    REPORT = auto()  # it may raise or warn; repeating it changes nothing
    SYNCHRONISE = auto()  # it orders the accesses of a block's threads
    NESTED = auto()  # whatever its regions or its callee do, or else its `Declared` effects


@dataclass(frozen=True, slots=True)
class Declared:
    """The effects of a call that no analysis looks inside.

    It may read any operand, and its results are new memory. Unless it says otherwise here, it may
    be dropped if nothing needs what it makes, and may be run again.
    """

    writes: tuple[int, ...] = ()  # the positions of operands
    raises: bool = False
    once: bool = False  # the outside world sees it; see Note [Exactly once]


@dataclass(frozen=True, slots=True, eq=False)
class OpCode:
    """Everything about one kind of op. The instances are in `retrograd.ir.ops`."""

    name: str
    effect: Effect
    infer: Callable[[tuple[Value, ...], Any], tuple[Type, ...]]  # TypeError if ill-typed
    evaluate: Callable[..., Any] | None = None  # (op, *operands); None for control flow
    partials: Callable[..., tuple[Any, ...]] | None = None  # (*operands, result), as Terms
    elementwise: bool = False
    is_call: bool = False  # it runs code that is not in its own regions
    declare: Callable[[Any], Declared] | None = None  # from its attr

    @property
    def needs_host(self) -> bool:
        """Whether it runs code that a GPU lacks. A library's own op is named `library.function`."""
        return self.is_call or "." in self.name

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Region:
    """Ops that run in order, and the values that they hand to the op around them."""

    params: tuple[Value, ...]
    ops: tuple[Op, ...]
    yields: tuple[Value, ...]

    def walk(self) -> Iterator[Op]:
        """Every op at any depth, in source order, each before the ops inside it."""
        return iter(self._every_op)

    @cached_property
    def _every_op(self) -> list[Op]:
        found = []
        for op in self.ops:
            found.append(op)
            for region in op.regions:
                found += region._every_op
        return found

    @property
    def size(self) -> int:
        """The number of ops at any depth."""
        return len(self._every_op)

    @cached_property
    def codes(self) -> frozenset[OpCode]:
        """The codes of its ops at any depth, so that a pass sees at once that it has no work."""
        return frozenset([op.code for op in self._every_op])

    @cached_property
    def calls(self) -> list[Op]:
        """The ops at any depth that run other code."""
        return [op for op in self._every_op if op.code.is_call]

    def values(self) -> list[Value]:
        """What this region itself defines."""
        return [*self.params, *(result for op in self.ops for result in op.results)]

    def free_values(self) -> list[Value]:
        """What it uses from outside, constants apart, in a repeatable order."""
        return list(self._free_values)

    @cached_property
    def _free_values(self) -> list[Value]:
        used: list[Value] = []
        defined = set(self.params)
        for op in self.ops:
            used += op.args
            defined.update(op.results)
            for region in op.regions:
                used += region._free_values
        others = dict.fromkeys([*used, *self.yields])
        return [value for value in others if value not in defined and type(value) is not Const]


class Op:
    """One operation. `attr` is its hashable static operand, if its code has one."""

    # Not a frozen dataclass, which takes three times as long to make.
    __slots__ = ("args", "at", "attr", "code", "regions", "results")

    def __init__(
        self,
        code: OpCode,
        args: tuple[Value, ...],
        results: tuple[Value, ...],
        attr: Any = None,
        regions: tuple[Region, ...] = (),
        at: Position = NOWHERE,
    ) -> None:
        self.code: Final = code
        self.args: Final = args
        self.results: Final = results
        self.attr: Final = attr
        self.regions: Final = regions
        self.at: Final = at
        for result in results:
            result.op = self

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def declared(self) -> Declared | None:
        """The op's effects, if it is a call that is known by its operands alone."""
        return self.code.declare(self.attr) if self.code.declare else None

    @property
    def outputs(self) -> list[Value]:
        """The operands that it declares it writes."""
        return [self.args[k] for k in declared.writes] if (declared := self.declared) else []

    @property
    def may_raise(self) -> bool:
        """Whether it may raise or warn, apart from the ops in its regions."""
        if declared := self.declared:
            return declared.raises
        return self.code.is_call or self.code.effect is Effect.REPORT

    def __repr__(self) -> str:
        return f"<{self.code.name} at {self.at}>"


@dataclass(frozen=True, slots=True)
class Program:
    """Functions by name. A function is a region whose yields are its results.

    The entry takes scalars and arrays. Its array parameters share no memory, except within
    each group of positions in `overlaps`. Where `exports` is not empty, Python calls those
    functions instead, and the entry only shows the analyses how their values connect.
    """

    functions: Mapping[str, Region]
    entry: str
    overlaps: tuple[tuple[int, ...], ...] = ()
    exports: tuple[str, ...] = field(default=())

    @property
    def main(self) -> Region:
        return self.functions[self.entry]

    def walk(self) -> Iterator[Op]:
        return chain.from_iterable(body.walk() for body in self.functions.values())

    def map(self, rewrite: Callable[[Region], Region], *wanted: OpCode) -> Program:
        """The program with each function rewritten, or just those that hold a `wanted` op."""
        functions = {
            name: body if wanted and body.codes.isdisjoint(wanted) else rewrite(body)
            for name, body in self.functions.items()
        }
        return self if functions == self.functions else replace(self, functions=functions)

"""The ends of an entry function: it builds values from their leaves, and takes results apart."""

import ast
from collections.abc import Hashable, Sequence
from operator import length_hint
from typing import Any

from retrograd.frontend.core.frame import Frame, Functions, IrFunction
from retrograd.frontend.core.values import (
    Instance,
    NdArray,
    Object,
    atom,
    container,
    kind_of,
)
from retrograd.frontend.objects.columns import new_container
from retrograd.frontend.objects.instances import identity_of
from retrograd.frontend.objects.leaves import exported_leaves
from retrograd.frontend.objects.links import LinkSort, new_object
from retrograd.frontend.python.containers import growing_copy, numbers_origin, with_origin
from retrograd.frontend.source.scopes import Scope
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Value
from retrograd.language.position import Position
from retrograd.library.python.containers import List
from retrograd.trees.kinds import Container, InstanceKind, Kind, RepeatedInstance, leaf_types
from retrograd.trees.sorts import ContentsSort, RandomSort
from retrograd.trees.walk import fold, nodes

ENTRY = "entry"
_NO_CODE = ast.Lambda(ast.arguments([], [], None, [], [], None, []), ast.Constant(None))


class Boundary:
    """An entry under construction. `outside` has the key and the kind of each captured value."""

    def __init__(
        self,
        table: Functions,
        function: Any,
        at: Position,
        kinds: Sequence[Kind],
        outside: Sequence[tuple[Hashable, Kind]] = (),
    ) -> None:
        sources = [*enumerate(kinds), *outside]
        b = Builder([type for _, kind in sources for type in leaf_types(kind)], at)
        self.frame = Frame(
            table.session, table, IrFunction(b, ENTRY), Scope(_NO_CODE, at.file), function
        )
        self.instances: list[Instance] = []
        self.containers: list[Object] = []  # the caller's lists, dicts and so on
        self.identities: list[Value] = []
        self.tied: set[int] = set()
        self._generators: set[RandomSort] = set()
        self._spans: list[range] = []  # the leaves of each instance
        self._leaves = iter(b.params)
        self._source: tuple[Hashable, int] = None, 0  # and how many containers came before it
        links: dict[Hashable, Instance] = {
            key: new_container(self.frame, List, repr(key))
            for key, _ in outside
            if isinstance(key, LinkSort)
        }
        numbers = {key: n for n, key in enumerate(table.session.environment.keys)}
        for key, targets in links.items():  # which building an object may need
            self.frame.unit.captures[numbers.get(key, -1)] = targets
        built = [links.get(key) or self._build(key, kind) for key, kind in sources]
        self.arguments = built[: len(kinds)]
        self.captured = built[len(kinds) :]

    def export(self, value: Object, subject: str) -> list[Value]:
        met: list[Instance] = []
        leaves = exported_leaves(self.frame, value, subject, met, self._generators)
        self.identities += [identity_of(self.frame, instance) for instance in met]
        return leaves

    def _build(self, key: Hashable, kind: Kind) -> Object:
        self._source = key, len(self.containers)
        return fold(kind, self._leaf, self._node)

    @property
    def _origin(self) -> str:
        """Of the next container, so that it can be changed. See Note [Containers]."""
        key, start = self._source
        return f"outside {key} {len(self.containers) - start}"

    def _leaf(self, kind: Kind) -> Object:
        value = atom(kind, self._leaves)
        if isinstance(value, NdArray) and value.listed:
            if numbers_origin(value) in self.frame.session.layouts.promoted:
                value = growing_copy(self.frame, value, self._origin)
            self.containers.append(value)
        return value

    def _node(self, kind: Container, items: list[Object]) -> Object:
        if isinstance(kind, InstanceKind | RepeatedInstance):
            return self._instance(kind, dict(zip(kind.sort.names, items, strict=True)))
        if isinstance(kind.sort, RandomSort):
            self._generators.add(kind.sort)
        if not isinstance(kind.sort, ContentsSort):
            return container(kind, items)
        self.containers.append(with_origin(self.frame, kind.sort, items, self._origin))
        return self.containers[-1]

    def _instance(
        self, kind: InstanceKind | RepeatedInstance, fields: dict[str, Object]
    ) -> Instance:
        frame, number = self.frame, len(self.instances)
        instance = new_object(frame, kind.sort.cls, fields, number)
        stop = len(frame.b.params) - length_hint(self._leaves)
        self._spans.append(range(stop - len(leaf_types(kind)), stop))
        # A repeated instance that nothing assigns to is built twice, so each has its own gradient.
        assigned = (changed for changed, _ in frame.session.layouts.assigned)
        if isinstance(kind, RepeatedInstance) and not {*assigned}.isdisjoint(nodes(instance.kind)):
            instance = self.instances[number - kind.back]
            self.tied.update(self._spans[number], self._spans[number - kind.back])
        self.instances.append(instance)
        return instance


def kind_as_built(table: Functions, function: Any, at: Position, key: Hashable, kind: Kind) -> Kind:
    """That of a captured value in the entry, where a list that changes has columns, say."""
    return kind_of(Boundary(table, function, at, (), [(key, kind)]).captured[0])

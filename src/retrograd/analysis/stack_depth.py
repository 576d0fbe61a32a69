"""How deep each stack can get on any walk through a control-flow graph.

This is a longest-path problem for every stack. The graph is condensed once, and then all stacks
go through it together, as the columns of one vector of depths.

Note [Sweeps]. One sweep of a cyclic component, by falling finish time, finds the best depths along
forward edges. Each further sweep lets a walk take one more back edge. A walk that repeats no node
never takes a back edge to a dominator, and enters any other node at most once. So after one sweep
more than there are such other nodes, a back edge can raise a depth only through a cycle that
grows. In a reducible graph, that is after the first.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Stack: TypeAlias = Mapping[int, tuple[int, int]]
_Depths: TypeAlias = NDArray[np.int64]  # one for each column; never changed once shared
_Changes: TypeAlias = list[tuple[int, int, int]]  # (column, net change, peak) at one node


def max_depths(successors: Sequence[Sequence[int]], stacks: Sequence[Stack]) -> list[int | None]:
    """The greatest depth of each stack, starting empty at node 0, or None if it has no bound.

    A stack maps a node to its net change there and the peak that it reaches within the node.
    """
    columns: dict[frozenset[tuple[int, tuple[int, int]]], int] = {}
    groups = [columns.setdefault(frozenset(s.items()), len(columns)) if s else None for s in stacks]
    if not columns or not successors:
        return [0] * len(stacks)
    changes: list[_Changes] = [[] for _ in successors]
    for row, column in columns.items():
        for node, (net, peak) in row:
            changes[node].append((column, net, peak))
    depths = _Solver(_Graph(successors), changes, len(columns)).solve()
    return [0 if group is None else depths[group] for group in groups]


class _Graph:
    """The nodes that can be reached, in strongly connected components."""

    def __init__(self, successors: Sequence[Sequence[int]]) -> None:
        self.successors = successors
        self.finish = [-1] * len(successors)
        self.components: list[list[int]] = []  # in topological order, each by falling finish time
        self._condense()

    def _condense(self) -> None:
        """Tarjan's algorithm."""
        count = len(self.successors)
        lowest = [0] + [-1] * (count - 1)  # a place in `open_nodes`; `count` once in a component
        open_nodes, clock = [0], 0
        path = [(0, 0, iter(self.successors[0]))]
        while path:
            node, place, edges = path[-1]
            for target in edges:
                if lowest[target] < 0:
                    lowest[target] = len(open_nodes)
                    path.append((target, len(open_nodes), iter(self.successors[target])))
                    open_nodes.append(target)
                    break
                lowest[node] = min(lowest[node], lowest[target])
            else:
                path.pop()
                self.finish[node], clock = clock, clock + 1
                if lowest[node] < place:
                    parent = path[-1][0]
                    lowest[parent] = min(lowest[parent], lowest[node])
                    continue
                members, open_nodes[place:] = open_nodes[place:], []
                for member in members:
                    lowest[member] = count
                self.components.append(sorted(members, key=self.finish.__getitem__, reverse=True))
        self.components.reverse()

    def is_back_edge(self, source: int, target: int) -> bool:
        return self.finish[target] >= self.finish[source]

    def irreducible_heads(self, members: list[int]) -> set[int]:
        """The targets of back edges that do not dominate their sources."""
        return {
            target
            for source in members
            for target in self.successors[source]
            if self.is_back_edge(source, target)
            and self._meet(self._dominators, source, target) != target
        }

    @cached_property
    def _dominators(self) -> dict[int, int]:
        """Each node's immediate dominator."""
        dominators, changed = {0: 0}, True
        while changed:
            changed = False
            for source in (node for members in self.components for node in members):
                for target in self.successors[source]:
                    known = dominators.get(target)
                    common = source if known is None else self._meet(dominators, source, known)
                    if common != known:
                        dominators[target], changed = common, True
        return dominators

    def _meet(self, dominators: dict[int, int], first: int, second: int) -> int:
        while first != second:
            if self.finish[first] < self.finish[second]:
                first = dominators[first]
            else:
                second = dominators[second]
        return first


def _arrive(entries: dict[int, _Depths], node: int, depths: _Depths) -> None:
    known = entries.get(node)
    entries[node] = depths if known is None or known is depths else np.maximum(known, depths)


def _pass_through(depths: _Depths, changes: _Changes, peaks: list[int]) -> _Depths:
    """The depths on leaving a node. Raises `peaks` to what is reached within it."""
    if changes:
        depths = depths.copy()
    for column, net, peak in changes:
        depth = depths.item(column)
        depths[column] = depth + net
        if depth + peak > peaks[column]:
            peaks[column] = depth + peak
    return depths


class _Solver:
    def __init__(self, graph: _Graph, changes: list[_Changes], width: int) -> None:
        self.graph = graph
        self.changes = changes
        self.entries: dict[int, _Depths] = {0: np.zeros(width, np.int64)}
        self.peaks = [0] * width
        self.unbounded: set[int] = set()

    def solve(self) -> list[int | None]:
        for members in self.graph.components:
            node = members[0]
            if len(members) > 1 or node in self.graph.successors[node]:
                self._cross_cycle(members)
                continue
            depths = _pass_through(self.entries.pop(node), self.changes[node], self.peaks)
            for target in self.graph.successors[node]:
                _arrive(self.entries, target, depths)
        return [None if k in self.unbounded else peak for k, peak in enumerate(self.peaks)]

    def _cross_cycle(self, members: list[int]) -> None:
        entries = {node: self.entries.pop(node) for node in members if node in self.entries}
        changes = [change for node in members for change in self.changes[node]]
        falling = {column for column, net, _ in changes if net < 0}
        self.unbounded.update(
            column for column, net, _ in changes if net > 0 and column not in falling
        )
        # A stack that does not change here has its greatest entry depth everywhere.
        spread, *others = entries.values()
        for other in others:
            spread = np.maximum(spread, other)
        for column, _, peak in changes:
            if peak and column not in falling:
                self.peaks[column] = max(self.peaks[column], spread.item(column) + peak)
        columns = np.array(sorted(falling - self.unbounded), np.intp)
        inside, successors = set(members), self.graph.successors
        exits = [(node, to) for node in members for to in successors[node] if to not in inside]
        leaving = self._settle(members, columns, entries, {node for node, _ in exits})
        for node, target in exits:
            depths = spread.copy()
            depths[columns] = leaving.get(node, 0)
            _arrive(self.entries, target, depths)

    def _settle(
        self,
        members: list[int],
        columns: NDArray[np.intp],
        entries: dict[int, _Depths],
        exits: set[int],
    ) -> dict[int, _Depths]:
        """The depths of these columns on leaving each of `exits`. See Note [Sweeps]."""
        if not columns.size:
            return {}
        places = {column: place for place, column in enumerate(columns.tolist())}
        changes = {
            node: [(places[k], net, peak) for k, net, peak in self.changes[node] if k in places]
            for node in members
        }
        peaks = [self.peaks[column] for column in places]
        starts = {node: depths[columns] for node, depths in entries.items()}
        leaving, raised = self._sweep(changes, starts, peaks, exits)
        if raised.any():
            # Nor can a walk that repeats no node gain more than all the pushes together.
            ceiling = np.max([depths[columns] for depths in entries.values()], axis=0)
            for place, net, _ in (change for each in changes.values() for change in each):
                ceiling[place] += max(net, 0)
            growing = np.zeros_like(raised)
            for _ in self.graph.irreducible_heads(members):
                leaving, raised = self._sweep(changes, starts, peaks, exits)
                growing |= np.max([*starts.values()], axis=0) > ceiling
                if not (raised & ~growing).any():
                    break
            self.unbounded.update(columns[raised | growing].tolist())
        for column, peak in zip(places, peaks, strict=True):
            self.peaks[column] = peak
        return leaving

    def _sweep(
        self,
        changes: dict[int, _Changes],
        starts: dict[int, _Depths],
        peaks: list[int],
        exits: set[int],
    ) -> tuple[dict[int, _Depths], NDArray[np.bool_]]:
        """The depths on leaving `exits`, and the columns in which a back edge raised `starts`."""
        graph, pending = self.graph, dict(starts)
        entered: dict[int, _Depths] = {}
        leaving: dict[int, _Depths] = {}
        raised = np.zeros(len(peaks), np.bool_)
        heads = {to for at in changes for to in graph.successors[at] if graph.is_back_edge(at, to)}
        for node, here in changes.items():
            depths = pending.pop(node)
            if node in heads:
                entered[node] = depths
            depths = _pass_through(depths, here, peaks)
            if node in exits:
                leaving[node] = depths
            for target in graph.successors[node]:
                if graph.is_back_edge(node, target):
                    if (higher := depths > entered[target]).any():
                        raised |= higher
                        _arrive(starts, target, depths)
                elif target in changes:
                    _arrive(pending, target, depths)
        return leaving, raised

"""A minimum cut, by Dinic's algorithm."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

UNCUTTABLE = 1 << 2000


def sink_side(
    edges: Iterable[tuple[Hashable, Hashable, int]], source: Hashable, sink: Hashable
) -> set[Hashable]:
    """The smallest set of nodes, holding the sink, into which the least capacity enters."""
    spare: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)
    # On the reversed graph, what the sink still reaches at the end is that set.
    for tail, head, capacity in edges:
        spare[head][tail] = spare[head].get(tail, 0) + capacity
        spare[tail].setdefault(head, 0)
    while source in (levels := _levels(spare, sink)):
        _saturate(spare, levels, sink, source)
    return set(levels)


def _levels(spare: dict[Hashable, dict[Hashable, int]], start: Hashable) -> dict[Hashable, int]:
    levels, queue = {start: 0}, [start]
    for node in queue:
        for neighbour, capacity in spare[node].items():
            if capacity and neighbour not in levels:
                levels[neighbour] = levels[node] + 1
                queue.append(neighbour)
    return levels


def _saturate(
    spare: dict[Hashable, dict[Hashable, int]],
    levels: dict[Hashable, int],
    start: Hashable,
    end: Hashable,
) -> None:
    """Push flow along rising levels until every such path is blocked."""
    untried = {
        node: [other for other in spare[node] if levels.get(other) == level + 1]
        for node, level in levels.items()
    }
    path = [start]
    while path:
        node = path[-1]
        if node == end:
            steps = list(zip(path, path[1:], strict=False))  # noqa: RUF007
            flow = min(spare[tail][head] for tail, head in steps)
            for tail, head in steps:
                spare[tail][head] -= flow
                spare[head][tail] += flow
            path = [start]
        elif not untried[node]:
            path.pop()
            if path:
                untried[path[-1]].pop()
        elif spare[node][untried[node][-1]]:
            path.append(untried[node][-1])
        else:
            untried[node].pop()

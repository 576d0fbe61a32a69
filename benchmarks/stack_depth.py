"""Counts and times the sizing of stacks in gradients of the walking robot and of a long kernel.

The peer is queue-based Bellman-Ford, on the same graphs.
"""

import statistics
import sys
import tempfile
import time
import timeit
from collections import deque
from pathlib import Path
from unittest import mock

import generated
import numpy as np

import retrograd as rg
from retrograd.analysis import stack_depth


def bellman_ford(successors, stack):
    """The greatest depth of one stack, or None if it has no bound."""
    depths, edges = {0: 0}, {0: 0}
    queue, queued = deque([0]), {0}
    while queue:
        node = queue.popleft()
        queued.remove(node)
        after = depths[node] + stack[node][0] if node in stack else depths[node]
        for target in successors[node]:
            if target not in depths or after > depths[target]:
                depths[target], edges[target] = after, edges[node] + 1
                if edges[target] >= len(successors):
                    return None
                if target not in queued:
                    queue.append(target)
                    queued.add(target)
    return max([0, *(depths[node] + peak for node, (_, peak) in stack.items() if node in depths)])


def timed(function):
    """`timeit` holds off the collector, which has the compilation's garbage to visit."""
    return function(), statistics.median(timeit.repeat(function, "", time.process_time, 3, 1))


def show(name, function, *args):
    with mock.patch.object(stack_depth, "max_depths", wraps=stack_depth.max_depths) as sizer:
        sizing = rg.explain(function, *args, argnums=0)._compiled.derivatives[0].sizing
    graphs = [call.args for call in sizer.call_args_list]
    depths, ours = timed(lambda: [stack_depth.max_depths(*graph) for graph in graphs])
    expected, theirs = timed(lambda: [[bellman_ford(g, s) for s in each] for g, each in graphs])
    assert depths == expected
    counts = ", ".join(f"{sizing[each]:,} {each}" for each in ("nodes", "cycles", "stacks"))
    print(f"{name}: {counts}, {sum(each.count(None) for each in depths):,} of them unbounded")
    print(f"    max_depths {ours * 1000:.1f} ms, Bellman-Ford {theirs * 1000:.1f} ms")


def main():
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    from walking_robot import Robot, cost

    show("walking robot", cost, np.zeros((3, 21)), Robot(5))
    with tempfile.TemporaryDirectory() as folder:
        kernel, args = generated.load(1_000, Path(folder))
        show("1,000 statements", kernel, *args)


if __name__ == "__main__":
    main()

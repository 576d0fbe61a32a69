"""Times `max_depths` against queue-based Bellman-Ford, on a graph the size of a robot kernel.

Every stack here is bounded, which favours Bellman-Ford: a growing cycle is its worst case.
"""

import random
import time
from collections import deque

from retrograd.analysis.stack_depth import max_depths

NODES = 9_531
STACKS = 4_241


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


def kernel(nodes, stacks, rng):
    """A run of blocks, branches and loops, with stacks that pop later what they push."""
    successors, outside_loops, loops = [], [], []
    while len(successors) < nodes - 6:
        at, draw = len(successors), rng.random()
        if draw < 0.1:
            successors += [[at + 1, at + 5], [at + 2, at + 3], [at + 3], [at + 4], [at]]
            loops.append(at)
        else:
            successors += [[at + 1, at + 2], [at + 3], [at + 3]] if draw < 0.5 else [[at + 1]]
            outside_loops += range(at, len(successors))
    successors += [[at + 1] for at in range(len(successors), nodes - 1)] + [[]]

    def stack():
        places = sorted(rng.sample(outside_loops, 2 * (pushes := rng.randint(1, 3))))
        changes = {at: (1, 1) if k < pushes else (-1, 0) for k, at in enumerate(places)}
        if rng.random() < 0.3:
            loop = rng.choice(loops)
            changes |= {loop + 1: (1, 1), loop + 4: (-1, 0)}
        return changes

    return successors, [stack() for _ in range(stacks)]


def timed(function):
    start = time.process_time()
    return function(), time.process_time() - start


def main():
    successors, stacks = kernel(NODES, STACKS, random.Random(0))
    depths, ours = timed(lambda: max_depths(successors, stacks))
    expected, theirs = timed(lambda: [bellman_ford(successors, stack) for stack in stacks])
    assert depths == expected
    print(f"{len(successors):,} nodes, {len(stacks):,} stacks")
    print(f"max_depths    {ours * 1000:8.0f} ms")
    print(f"Bellman-Ford  {theirs * 1000:8.0f} ms  ({theirs / ours:.0f} times as long)")


if __name__ == "__main__":
    main()

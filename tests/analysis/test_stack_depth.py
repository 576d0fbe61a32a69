"""Stack depths against Bellman-Ford."""

import random

from stack_depth import bellman_ford

from retrograd.analysis.stack_depth import max_depths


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


def random_stack(rng, nodes):
    nets = {node: rng.choice([-3, -2, -1, -1, 0, 1, 1, 2]) for node in range(nodes)}
    kept = rng.sample(range(nodes), rng.randint(0, nodes))
    return {node: (nets[node], max(nets[node], 0) + rng.choice([0, 0, 2])) for node in kept}


def test_random_graphs_with_self_loops_and_several_ways_into_a_cycle():
    for seed in range(1500):
        rng = random.Random(seed)
        nodes = rng.randint(1, 14)
        successors = [
            rng.choices(range(nodes), k=rng.choice([0, 1, 1, 2, 2, 3])) for _ in range(nodes)
        ]
        stacks = [random_stack(rng, nodes) for _ in range(8)]
        stacks += stacks[:2]
        expected = [bellman_ford(successors, stack) for stack in stacks]
        assert max_depths(successors, stacks) == expected, f"seed={seed}"


def test_a_back_edge_that_raises_a_depth_need_not_grow():
    assert max_depths([[1, 2], [2], [1]], [{1: (-1, 0), 2: (1, 1)}]) == [1]


def test_the_best_walk_may_take_many_back_edges():
    # A two-way chain of nodes that push and pop in turn, entered at both ends.
    last = 20
    chain = [[to for to in (at + 1, at - 1) if 1 <= to <= last] for at in range(1, last + 1)]
    successors = [[1, last + 1], *chain, [last]]
    stack = {at: (1, 1) if at % 2 else (-1, 0) for at in range(1, last + 1)}
    assert max_depths(successors, [stack | {1: (1, 3), last + 1: (5, 5)}]) == [7]


def test_unreachable_nodes_and_unused_stacks():
    assert max_depths([[], [1]], [{1: (1, 1)}, {}, {0: (0, 2)}]) == [0, 0, 2]
    assert max_depths([[0]], [{0: (1, 1)}, {0: (0, 1)}]) == [None, 1]


def test_a_long_kernel_needs_no_recursion():
    successors, stacks = kernel(5000, 20, random.Random(1))
    assert max_depths(successors, stacks) == [bellman_ford(successors, stack) for stack in stacks]

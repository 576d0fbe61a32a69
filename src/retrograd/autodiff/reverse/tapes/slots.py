"""The constant tier: how many slots one trip, or one call, needs for the values that it keeps.

Each such frame has a stack for each type, empty on entry. The arms of a branch exclude each other
and so share slots; the stack is as deep as the deepest path through the frame.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from retrograd.analysis import stack_depth
from retrograd.ir import ops
from retrograd.ir.nodes import Region, Value
from retrograd.ir.types import Type


@dataclass
class Stack:
    slots: dict[Value, int] = field(default_factory=dict)
    depth: int = 0


def frame_stacks(frame: Region, pushed: Mapping[Region, Sequence[Value]]) -> dict[Type, Stack]:
    """`pushed` lists what each region keeps. Inner loops are frames of their own."""
    stacks: dict[Type, Stack] = defaultdict(Stack)
    successors: list[list[int]] = [[]]
    pushes: dict[Type, dict[int, tuple[int, int]]] = defaultdict(dict)

    def follow(predecessors: Sequence[int]) -> int:
        successors.append([])
        for node in predecessors:
            successors[node].append(len(successors) - 1)
        return len(successors) - 1

    def walk(region: Region, node: int, heights: Counter[Type]) -> tuple[int, Counter[Type]]:
        node, own = follow([node]), Counter[Type]()
        for value in pushed.get(region, ()):
            stacks[value.type].slots[value] = heights[value.type] + own[value.type]
            own[value.type] += 1
        for type, count in own.items():
            pushes[type][node] = (count, count)
        heights = heights + own
        for branch in (op for op in region.ops if op.code is ops.IF):
            (one, first), (other, second) = (walk(arm, node, heights) for arm in branch.regions)
            node, heights = follow([one, other]), first | second
        return node, heights

    walk(frame, 0, Counter())
    depths = stack_depth.max_depths(successors, [pushes[type] for type in stacks])
    for stack, depth in zip(stacks.values(), depths, strict=True):
        assert depth is not None, "a frame has no cycle"
        stack.depth = depth
    return stacks

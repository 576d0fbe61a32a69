"""An arithmetic expression, run as one step of the record when its operands are numbers.

    v - dt * k * x   ->   formula.run(v, dt, k, x)

A site that keeps meeting numbers gets code of its own for their classes, in both directions. The
slopes in that code are those of `elementwise`.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from heapq import heappush
from typing import Any, NamedTuple

import numpy as np

from retrograd.interpreted.calls import call
from retrograd.interpreted.elementwise import NUMBERS, SCOPE, Rule, quick_shares, rule_for
from retrograd.interpreted.graph import Scalar, next_number, plain
from retrograd.interpreted.operators import OPS, operator_named

_PATIENCE = 12  # visits with numbers, after which a site is worth its own code
_SPELLINGS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}
_SPELLINGS |= {"pow": "**", "matmul": "@", "and": "&", "or": "|", "xor": "^", "neg": "-"}
_SPELLINGS |= {"lshift": "<<", "rshift": ">>"}
_SPECIALISED = NUMBERS | {Scalar}


class Step(NamedTuple):
    operator: str  # as the module `operator` names it
    operands: tuple[int, ...]  # among the formula's operands, and then the results of its steps
    is_in_place: bool = False

    @property
    def is_call(self) -> bool:
        """Whether it calls its first operand, which is likely the function of that name."""
        return self.operator not in _SPELLINGS

    @property
    def op(self) -> str | None:
        return self.operator if self.is_call else OPS.get(self.operator)

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.operands[self.is_call :]

    @property
    def function(self) -> Callable[..., Any]:
        return call if self.is_call else operator_named(self.operator, self.is_in_place)


class Formula:
    __slots__ = ("_callees", "_known", "_operators", "_steps", "_visits", "run")

    def __init__(self, steps: tuple[Step, ...]) -> None:
        self._steps, self._visits = steps, 0
        self._operators = [(each.function, each.operands) for each in steps]
        self._callees = [(x.operands[0], x.operator) for x in steps if x.is_call]
        self._known: dict[tuple[Any, ...], Any] = {}
        self.run: Callable[..., Any] = self._choose

    def _choose(self, *operands: Any) -> Any:
        classes: Any = list(map(type, operands))
        for k, name in self._callees:
            if operands[k] is getattr(math, name) or operands[k] is getattr(np, name):
                classes[k] = operands[k]
        if all(map(_is_specialised, classes := tuple(classes))):
            self._visits += 1
            if self._visits > _PATIENCE and classes not in self._known:
                make = _specialised(self._steps, classes)
                self._known[classes] = make and make(self._choose, self._stepwise)
            if run := self._known.get(classes):
                self.run = run
                return run(*operands)
        return self._stepwise(*operands)

    def _stepwise(self, *operands: Any) -> Any:
        values = list(operands)
        for operator, at in self._operators:
            values.append(operator(*[values[k] for k in at]))
        return values[-1]


def _is_specialised(cls: Any) -> bool:
    return cls in _SPECIALISED or not isinstance(cls, type)


class Fused(Rule):
    """The rule of a whole formula. A node's `x_` is the tuple of its operands."""

    __slots__ = ("_steps", "is_varied")

    def __init__(self, steps: Sequence[Step], is_varied: Sequence[bool], quick: Any) -> None:
        super().__init__((), ())
        self._steps, self.is_varied, self.back = steps, is_varied, quick

    def operands_of(self, node: Scalar) -> Sequence[Any]:
        return node.x_  # type: ignore[no-any-return]

    def name_of(self, node: Scalar) -> str:
        is_one_step = len(self._steps) == 1 and self._steps[0].operands == (0, 1)[: len(node.x_)]
        return self._steps[0].operator if is_one_step else ""

    def pull(self, node: Scalar, adjoint: Any, deep: bool) -> Sequence[Any]:
        values = list(node.x_ if deep else map(plain, node.x_))
        for step in self._steps:
            values.append(step.function(*[values[k] for k in step.operands]))
        adjoints: list[Any] = [*[None] * (len(values) - 1), adjoint]
        for out, step in reversed(list(enumerate(self._steps, len(node.x_)))):
            if adjoints[out] is not None:
                known = [values[k] for k in (*step.inputs, out)]
                for k, share in zip(step.inputs, rule_for(step.op).shares, strict=True):
                    if share and self.is_varied[k]:
                        found = share(adjoints[out], *known)
                        adjoints[k] = found if adjoints[k] is None else adjoints[k] + found
        return adjoints[: len(node.x_)]


@cache
def _specialised(steps: tuple[Step, ...], classes: tuple[Any, ...]) -> Any:
    """The code for these classes, as a function of its two ways out; or None."""
    count, is_varied = len(classes), [each is Scalar for each in classes]
    values = [f"v{k} = x{k}{'.value_' * varied}" for k, varied in enumerate(is_varied)]
    for out, step in enumerate(steps, count):
        is_varied.append(any(is_varied[k] for k in step.operands))
        if is_varied[out] and not step.op:
            return None
        if step.is_call:
            if not isinstance(classes[step.operands[0]], np.ufunc | type(len)):
                return None
            values.append("v{} = v{}(v{})".format(out, *step.operands))
            continue
        *left, right = (f"v{k}" for k in step.operands)
        values.append(f"v{out} = {''.join(left)} {_SPELLINGS[step.operator]} {right}")
    given, last = "".join(f"x{k}, " for k in range(count)), f"v{len(values) - 1}"
    scope = SCOPE | {f"class{k}": each for k, each in enumerate(classes)}
    scope |= {"new": object.__new__, "Scalar": Scalar, "next_number": next_number}
    ending = [f"return {last}"]
    if is_varied[-1]:
        scope["rule"] = Fused(steps, is_varied, _backwards(steps, is_varied, given, values))
        ending = ["made = new(Scalar)", f"made.value_ = {last}", "made.rule_ = rule"]
        ending += [f"made.x_ = {given}", "made.number_ = next_number()", "return made"]
    guard = " and ".join(
        f"type(x{k}) is class{k}" if isinstance(cls, type) else f"x{k} is class{k}"
        for k, cls in enumerate(classes)
    )
    roots = [k for k, x in enumerate(steps, count) if x.operator == "sqrt" and is_varied[k]]
    ending = [*(f"if not v{k}: return stepwise({given})" for k in roots), *ending]  # see `kinks`
    lines = [f"if not ({guard}): return otherwise({given})", *values, *ending]
    text = (
        f"def make(otherwise, stepwise):\n def run({given}):\n  "
        + "\n  ".join(lines)
        + "\n return run"
    )
    exec(text, scope)
    return scope["make"]


def _backwards(steps: Sequence[Step], is_varied: list[bool], given: str, values: list[str]) -> Any:
    """The sweep's step for real numbers. It gives True, or raises, to leave that to `pull`."""
    count = len(values) - len(steps)
    lines, assigned = [f"g{len(values) - 1} = g"], set[int]()
    for out, step in reversed(list(enumerate(steps, count))):
        if is_varied[out]:
            names = [f"v{k}" for k in (*step.inputs, out)]
            shares = quick_shares(str(step.op), names, f"g{out}")
            for k, share in zip(step.inputs, shares, strict=True):
                if is_varied[k]:
                    lines.append(f"g{k} {'+' * (k in assigned)}= {share}")
                    assigned.add(k)
    for k, line in reversed(list(enumerate([*values[:-1], f"v{len(values) - 1} = node.value_"]))):
        if any(re.search(rf"\bv{k}\b", later) for later in lines):
            lines.insert(0, line)
    live = [k for k in range(count) if is_varied[k]]
    lines.append(f"if {' or '.join(f'g{k} != g{k}' for k in live)}: return True")
    for k in live:
        lines += [f"if g{k}:", f" if (entry := pending.get(number := x{k}.number_)) is None:"]
        lines += [f"  pending[number] = [x{k}, g{k}, False]; heappush(heap, number)"]
        lines += [f" else: entry[1] = entry[1] + g{k}"]
    text = f"def back(node, g, pending, heap):\n {given} = node.x_\n " + "\n ".join(lines)
    exec(text, scope := SCOPE | {"heappush": heappush})
    return scope["back"]

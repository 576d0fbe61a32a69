"""The error that says where a NaN began."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from retrograd.diagnosis.source import is_definition
from retrograd.language.position import NOWHERE, Derivation, Position

_MOST_CALLS = 8
_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "mod": "%"}
_HINTS = {
    **dict.fromkeys(
        ("acos", "asin", "arccos", "arcsin"),
        "clip the argument to [-1, 1], or take the angle from arctan2",
    ),
    "exp": "subtract the largest exponent first, or use logaddexp, logsumexp or expit",
    "log": "keep the argument above zero, or use xlogy",
}
_STEEP = "the slope is infinite there; keep away from that point, or give it a rule with custom_jvp"


@dataclass(frozen=True, slots=True)
class Event:
    """One execution of an op, which gave an infinity or a NaN."""

    name: str
    operands: tuple[float, ...]  # none if they are arrays
    value: float
    formula: str  # the three above, as text
    calls: Sequence[Position]  # its own line first
    counters: Sequence[str]  # of the loops around it, outermost first
    derivation: Derivation | None = None

    @property
    def sweep(self) -> str:
        if self.derivation is None:
            return "the forward sweep"
        sweep = "reverse" if self.derivation.reverse else "forward"
        of = self.derivation.of
        is_plumbing = of in ("load", "store", "accumulate", "for", "while", "if", "opaque", "call")
        where = "adding up derivatives" if is_plumbing else f"in the derivative of `{of}`"
        return f"the {sweep} sweep, {where}"

    def describe(self, verb: str) -> list[str]:
        own, *callers = list(dict.fromkeys(self.calls))[:_MOST_CALLS] or [NOWHERE]
        calls = [own, *(at for at in callers if not is_definition(at))]
        return [
            f"{verb} in {self.sweep}: {self.formula}",
            *(at.quote() for at in reversed(calls) if at != NOWHERE),
            *([f"  at {', '.join(self.counters)}"] if self.counters else []),
        ]


def formula(name: str, operands: Sequence[float], value: float | None = None) -> str:
    shown = [repr(each) for each in operands]
    if name == "fma":
        text = "{} * {} + {}".format(*shown)
    elif name in _INFIX and len(shown) == 2:
        text = f" {_INFIX[name]} ".join(shown)
    else:
        text = f"{name}({', '.join(shown) or '...'})"
    return text if value is None else f"{text} = {value!r}"


def nan_error(subject: str, story: Sequence[Event | str]) -> FloatingPointError:
    """`story` leads from the NaN back to its beginning: an event, or what held it on entry."""
    lines, first = [f"{subject} holds a NaN."], story[-1]
    if isinstance(first, str):
        lines.append(first)
    else:
        lines += first.describe(
            "It began" if math.isnan(first.value) else "It began as an infinity"
        )
    for later in reversed(story[:-1]):
        assert isinstance(later, Event)
        is_new = math.isnan(later.value) and not any(map(math.isnan, later.operands))
        lines += later.describe("It became NaN" if is_new else "It was first used")
    if isinstance(first, Event) and (hint := _hint(first)):
        lines.append(f"Hint: {hint}")
    return FloatingPointError("\n".join(lines))


def _hint(event: Event) -> str:
    if event.derivation is None:
        return _HINTS.get(event.name, "")
    return _STEEP if 0 in event.operands else ""

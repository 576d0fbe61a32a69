"""An interpreted call that looks for NaNs in what it gives, and is then made again to trace one.

A new NaN is given the number of its story as its payload, which arithmetic, stores and compiled
code all carry along. So one that is masked out leaves no trace. An infinity has no payload, and is
followed from value to value; so is an adjoint, from node to node.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from retrograd.compiler.options import Options
from retrograd.diagnosis.names import element_name
from retrograd.diagnosis.nans import Event, formula, nan_error
from retrograd.interpreted import places
from retrograd.interpreted.adoption import lift
from retrograd.interpreted.boundary import floats_in, kind_of
from retrograd.interpreted.call import InterpretedCall
from retrograd.interpreted.copies import Declined
from retrograd.interpreted.graph import Array, Scalar, plain
from retrograd.interpreted.hot import Heat
from retrograd.interpreted.runs import running
from retrograd.interpreted.watched.probes import Patient, Probe, Probes, fits, is_numbers
from retrograd.interpreted.watched.reruns import Reruns
from retrograd.interpreted.watched.visits import Makers, Visited, parents_of
from retrograd.language.position import Derivation
from retrograd.transforms.protocols import Selection

T = TypeVar("T")
Story = list[Event | str]

_QUIET, _SHIFT, _MOST_STORIES = 0x7FF8 << 48, 29, 1 << 20  # such a payload survives a float32
_UNSEEN = (
    "No operation made it when the call was made again. It is a constant, it is in memory that was"
    " never written, or the function does not repeat itself."
)


def checked(
    make: Callable[..., InterpretedCall],
    args: Sequence[Any],
    keywords: dict[str, Any],
    options: Options,
    compute: Callable[[InterpretedCall], T],
    gives_pullback: bool,
) -> T:
    """`compute(make(args, keywords, options=options))`, unless that or the result has a NaN."""
    reruns, options = Reruns(args, keywords), replace(options, check_nans=False)

    def check(call: InterpretedCall, found: Any, again: Callable[[InterpretedCall], Any]) -> Any:
        if _first_nan(call, found):
            tracer = _Tracer()
            with reruns.again(tracer) as given, np.errstate(all="ignore"):
                twin = make(*given, options=options)
                raise tracer.error(twin, again)
        return found

    def linearise(inputs: Selection, output: Selection, reverse: bool) -> Any:
        linear: Any = type(call).linearise(call, inputs, output, reverse)
        apply = linear.apply
        linear.apply = lambda *seeds: check(
            call, apply(*seeds), lambda twin: twin.linearise(inputs, output, reverse).apply(*seeds)
        )
        return linear

    call = make(args, keywords, options=options)
    if gives_pullback:
        vars(call)["linearise"] = linearise
    result: T = check(call, compute(call), compute)
    return result


def _first_nan(call: InterpretedCall, derivative: Any) -> tuple[str, float] | None:
    derivative = derivative.data if hasattr(derivative, "nnz") else derivative
    for subject, value in ("the result", call.returned), ("the derivative", derivative):
        for leaf in map(np.asarray, floats_in(kind_of(value), value)):
            if (nans := leaf[np.isnan(leaf)]).size:
                return subject, float(nans[0])
    return None


def _floats(value: Any) -> Any:
    """A value's real numbers, as an array on the same memory if it is one. Else None."""
    value = plain(lift(value))
    if not isinstance(value, float | complex | np.inexact | np.ndarray):
        return None
    return np.asarray(value).real if np.result_type(value).kind in "fc" else None


def _payloads(floats: Any) -> Any:
    """-1 where it is not NaN."""
    bits = np.asarray(floats, np.float64).view(np.int64) >> _SHIFT
    return np.where(np.isnan(floats), bits & (4 * _MOST_STORIES - 1), -1)


def _has_infinity(value: Any) -> bool:
    return (floats := _floats(value)) is not None and bool(np.isinf(floats).any())


def _identity(value: Any) -> Any:
    """An object that views share."""
    if type(value := lift(value)) is Array:
        return value.buffer_
    return places.root_of(value) if isinstance(value, np.ndarray) else value


class _Tracer(Probes):
    def __init__(self) -> None:
        super().__init__()
        self.stories: list[Story] = [[]]  # by payload
        self.infinities: dict[int, tuple[Any, Story]] = {}  # by the identity of what holds each
        self.in_hot_code: Story = []  # of the first NaN that came out of it, which has no payload
        self.births: dict[Any, Story] = {}  # the latest infinity of each site
        self.makers = Makers[Probe | None](None)
        self.adjoints: dict[int, Story] = {}  # of the nodes whose adjoints are not finite
        self.sweep: dict[int, list[Any]] = {}
        self.visiting: Any = None
        self.swept: Story = []  # of the first NaN that a sweep gave

    def error(self, call: InterpretedCall, compute: Callable[[Any], Any]) -> FloatingPointError:
        derivative = None
        try:
            derivative = compute(call)
            self.close_sweep()
        except FloatingPointError as inner:  # from the reverse sweep of hot code
            self.swept = self.adjoints.get(self.visiting.number_) or [_told_by(inner)]
        subject, nan = _first_nan(call, derivative) or ("the derivative", 0.0)
        return nan_error(subject, self.story_of(nan) or self.swept or [_UNSEEN])

    def story_of(self, nan: float) -> Story:
        payload = int(_payloads(nan))
        if payload == 0:
            return self.in_hot_code
        return self.stories[payload] if 0 < payload < len(self.stories) else []

    def heat(self) -> Heat:
        return _Checking(self)

    # The forward sweep

    def begin(self, probe: Probe) -> None:
        self.makers.begin(probe)

    def observe(self, probe: Probe, result: Any) -> Any:
        if (floats := _floats(result)) is None or np.isfinite(floats).all():
            return result
        given = {k: x for k, each in enumerate(probe.operands) if (x := _floats(each)) is not None}
        if probe.site.name == "store":
            self.follow_infinity(probe, probe.operands[-1], [])
        is_view = any(np.may_share_memory(floats, each) for each in given.values())
        if is_view or probe.site.name in ("store", "bool"):
            return result
        if np.isinf(floats).any():
            self.follow_infinity(probe, result, [_event(probe, floats, np.isinf(floats))])
        if not (is_new := _payloads(floats) == 0).any():
            return result
        story: Story = [event := _event(probe, floats, is_new)]
        for k, operand in given.items():
            at_fault = np.isnan(operand) & (is_new if operand.shape == floats.shape else True)
            if at_fault.any():
                where = element_name(probe.site.operands[k], np.argwhere(at_fault)[0])
                story.append(f"It began before this line: {where} was nan.")
                return self.marked(result, self.story_of(operand[at_fault][0]) or story)
        is_of_infinity = not all(map(math.isfinite, event.operands or [math.inf]))
        return self.marked(result, story + self.infinity_in(probe) * is_of_infinity)

    def infinity_in(self, probe: Probe) -> Story:
        """An element that is loaded is a new object, so it is known only if one site makes all."""
        for operand in filter(_has_infinity, probe.operands):
            if known := self.infinities.get(id(_identity(operand))):
                return known[1]
            if len(self.births) == 1:
                return next(iter(self.births.values()))
        return []

    def follow_infinity(self, probe: Probe, holder: Any, birth: Story) -> None:
        story = self.infinity_in(probe) if any(map(_has_infinity, probe.operands)) else birth
        if story is birth and birth:
            self.births[id(probe.site)] = birth
        self.infinities[id(_identity(holder))] = _identity(holder), story

    def marked(self, value: Any, story: Story) -> Any:
        """The value, with the story as the payload of its new NaNs."""
        if len(self.stories) < _MOST_STORIES:
            self.stories.append(story)
            nan = np.array(_QUIET | len(self.stories) - 1 << _SHIFT).view(np.float64)[()]
            own = plain(lifted := lift(value))
            if isinstance(own, np.ndarray):
                if own.flags.writeable:
                    own.real[_payloads(own.real) == 0] = nan
            elif type(lifted) is Scalar:
                lifted.value_ = type(own)(nan)
            else:
                return type(own)(nan)
        return value

    # The reverse sweep

    def pending(self) -> dict[int, list[Any]]:
        self.close_sweep()
        self.sweep, self.visiting, self.adjoints = Visited(self.visit), None, {}
        return self.sweep

    def close_sweep(self) -> None:
        """End a sweep, in which only the inputs' adjoints are still pending."""
        self.settle()
        left = (self.adjoints.get(number, []) for number in self.sweep)
        self.swept = self.swept or next(filter(_ends_in_nan, left), [])

    def visit(self, node: Any, _: Any) -> None:
        self.settle()
        self.visiting = node
        self.makers.begin(self.makers[node])  # for a sweep that is recorded

    def settle(self) -> None:
        """Look at what the node last visited has handed to its parents."""
        if (node := self.visiting) is None:
            return
        own, probe = self.adjoints.get(node.number_, []), self.makers[node]
        if type(node) is Scalar and node.rule_ is None and not own:
            return  # an element, whose whole array would be long to look at
        for parent in parents_of(node):
            entry, before = self.sweep.get(parent.number_), self.adjoints.get(parent.number_, [])
            if not entry or _ends_in_nan(before):
                continue
            # A node with several results has a dict of adjoints.
            parts = map(_floats, entry[1].values() if type(entry[1]) is dict else entry[1:2])
            for floats in (x for x in parts if x is not None and not np.isfinite(x).all()):
                story, nans = own if _ends_in_nan(own) else before or own, np.isnan(floats)
                if probe and (not story or (nans.any() and not _ends_in_nan(story))):
                    story = [
                        _event(probe, floats, nans if nans.any() else np.isinf(floats), True),
                        *story,
                    ]
                self.adjoints[parent.number_] = story


class _Checking(Patient):
    """Hot code traces its own NaNs."""

    probes: _Tracer

    def attempt(self, function: Any, args: Any, keywords: dict[str, Any]) -> Any:
        found, story = super().attempt(function, args, keywords), self.probes.in_hot_code
        is_new = (floats := _floats(found)) is not None and (_payloads(floats) == 0).any()
        return self.probes.marked(found, story) if is_new and story else found

    def tried(self, compiled: Callable[[], Any]) -> Any:
        if self.probes.in_hot_code or not (run := running()):
            return super().tried(compiled)
        options, run.options = run.options, replace(run.options, check_nans=True)
        try:
            return compiled()
        except Declined as declined:
            if isinstance(error := declined.__context__, FloatingPointError):
                self.probes.in_hot_code = [_told_by(error)]
        finally:
            run.options = options
        return super().tried(compiled)


def _told_by(error: FloatingPointError) -> str:
    """The story in a compiled call's error, without the code that the tier wrote for that call."""
    story = re.sub(r'  File "<call .*\n.*\n', "", str(error).partition("\n")[2])
    if "<part of " in story:  # whose first trips were interpreted
        story = re.sub(r"(?m)^(  at trip \d+ \(from 0\) of) ", r"\1 the compiled part of ", story)
    return re.sub(r'"<part of (.*) \d+>"', r'"\1"', story)


def _ends_in_nan(story: Story) -> bool:
    return bool(story) and (isinstance(story[0], str) or math.isnan(story[0].value))


def _event(probe: Probe, floats: Any, where: Any, reverse: bool = False) -> Event:
    """The event at the first of these elements of a probe's result, or in reverse its adjoint."""
    name, links, index = probe.site.name, list(probe.chain()), tuple(np.argwhere(where)[0].tolist())
    given = [np.asarray(plain(lift(x))) for x in probe.operands if is_numbers(x)]
    is_elementwise = name not in ("matmul", "dot") and all(fits(x, floats) for x in given)
    operands = tuple(
        float(np.broadcast_to(x.real, floats.shape)[index]) for x in given * is_elementwise
    )
    pairs = (pair for x in links[::-1] for pair in zip(x.site.counters, x.trips, strict=True))
    counters = [shown.format(trip) for shown, trip in pairs]
    counters += [f"element {list(index)}"] * bool(index)
    value, calls = float(floats[index]), [each.site.at for each in links]
    if reverse:
        text = f"{formula(name, operands)} leaves an adjoint of {value}"
        return Event(name, operands, value, text, calls, counters, Derivation(True, name))
    text = "a constant nan" if name == "nan" else formula(name, operands, value)
    return Event(name, operands, value, text, calls, counters)

"""Notes the operations of an interpreted call at which a differentiated value loses its slope."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, combinations, pairwise
from typing import Any

import numpy as np

from retrograd.diagnosis.cautions import LOOSEST_TOLERANCE, TINY, Loss, Way
from retrograd.diagnosis.source import purpose_of_test
from retrograd.interpreted.adoption import lift
from retrograd.interpreted.conversions import holds_active, values_of
from retrograd.interpreted.graph import is_active, node_of, plain
from retrograd.interpreted.watched.probes import Probe, Probes, fits, is_numbers
from retrograd.interpreted.watched.visits import parents_of
from retrograd.language.position import Position

_NODES_KEPT = 16  # the latest of each line
_NEAR = 3  # operations before a rounding, from which its fraction may be taken
_LENGTHS = {"abs", "fabs", "absolute", "sqrt", "hypot", "norm"}
_LOGARITHMS = {"log", "log2", "log10", "log1p", "xlogy", "xlog1py"}
_EXTREMES = {"max", "min", "maximum", "minimum", "fmax", "fmin", "amax", "amin", "clip"}
_ROUNDINGS = {"int", "round", "around", "rint", "floor", "ceil", "trunc", "fix", "floordiv"}
_ROUNDINGS |= {"astype", "array", "asarray", "int32", "int64", "floor_divide"}
_COMPARISONS = {"sign", "heaviside", "argmax", "argmin", "searchsorted", "digitize", "histogram"}
_HIDDEN = Way.PASSED_OVER, Way.ZERO_FACTOR, Way.UNDERFLOW  # the graph has an edge all the same


class LossProbes(Probes):
    def __init__(self) -> None:
        super().__init__()
        latest: Any = partial(deque, maxlen=_NODES_KEPT)
        self._met: dict[tuple[Position, Way], deque[Any]] = defaultdict(latest)
        self._subtracted: dict[Position, deque[Any]] = defaultdict(latest)
        self._stay_floats: set[Position] = set()  # of roundings, which then are not mere indices
        self._outcomes: dict[Position, set[bool]] = defaultdict(set)  # of each loop's test
        self._purpose = cache(purpose_of_test)

    def observe(self, probe: Probe, result: Any) -> Any:
        given = list(map(lift, probe.operands))
        if active := list(filter(is_active, given)):
            numbers = list(filter(is_numbers, given))
            with np.errstate(all="ignore"):
                for way in self._ways(probe, numbers, lift(result)):
                    self._met[probe.site.at, way].extend(map(node_of, active))
            if probe.site.name == "sub":
                self._subtracted[probe.site.at].extend(map(node_of, active))
            elif probe.site.name in _ROUNDINGS and np.asarray(values_of(result)).dtype.kind == "f":
                self._stay_floats.add(probe.site.at)
        return result

    def _ways(self, probe: Probe, given: Sequence[Any], result: Any) -> Iterator[Way]:
        name, found = probe.site.name, plain(result)
        is_stored = name == "store" or probe.site.in_place
        target = plain(given[-1]) if name == "store" else found
        if is_stored and np.asarray(target).dtype.kind in "iu":
            yield Way.INTEGER
        elif name in ("lt", "eq", "bool", "isclose", "allclose"):
            yield from self._tests(probe, [*given, 0] if name == "bool" else given, found)
        elif name in _EXTREMES or name == "where":
            yield from [Way.PASSED_OVER] * _all_passed_over(given, found)
            yield from _special_points(combinations(given, 2), Way.KINK) if name != "where" else ()
        elif name == "stop_gradient":
            yield Way.STOPPED
        elif not holds_active(result):
            yield from [Way.INDEX] * (name in _ROUNDINGS) + [Way.COMPARED] * (name in _COMPARISONS)
        elif name in _LENGTHS and np.any(found == 0):
            yield Way.KINK
        elif name in _LOGARITHMS and np.any(found == -np.inf):
            yield Way.LOGARITHM
        elif name == "exp" and not np.any(found):
            yield Way.UNDERFLOW
        elif name == "mul" and any(not is_active(x) and not np.any(x) for x in given):
            yield Way.ZERO_FACTOR

    def _tests(self, probe: Probe, given: Sequence[Any], outcome: Any) -> Iterator[Way]:
        purpose, is_order = self._purpose(probe.site.at), probe.site.name == "lt"
        if probe.site.name.endswith("close"):
            yield from [Way.THRESHOLD] * (purpose == "choice" and bool(np.any(outcome)))
        elif purpose == "choice" or (purpose == "break" and not is_order):
            yield from _special_points(pairwise(given), Way.KINK if is_order else Way.EQUAL)
        elif purpose == "while" and is_order:
            bounds = [np.max(np.abs(each)) for each in given if not is_active(each)]
            if bounds and not any(0 < bound <= LOOSEST_TOLERANCE for bound in bounds):
                self._outcomes[probe.site.at].add(bool(np.all(outcome)))
                yield Way.STEPS
        yield from [Way.COMPARED] * bool(purpose)

    def losses(
        self, inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> tuple[list[Loss], frozenset[int]]:
        """And the inputs that reach the outputs."""
        useful, found = _ancestors(outputs), []
        evened = _ancestors(chain(*self._subtracted.values()), _NEAR)

        def among(numbers: set[int]) -> frozenset[int]:
            return frozenset(k for k, node in enumerate(inputs) if node.number_ in numbers)

        for (at, way), nodes in self._met.items():
            if way is Way.STEPS:
                if len(self._outcomes[at]) < 2 or not useful.isdisjoint(_ancestors(nodes, 0)):
                    continue
            elif way is Way.INDEX:
                source = _ancestors(nodes, _NEAR) & (evened if at in self._stay_floats else useful)
                way = Way.INDEX if source else Way.INTEGER
            found.append(Loss(at, way, among(_ancestors(nodes))))
        hidden = (loss.inputs for loss in found if loss.way in _HIDDEN)
        return found, among(useful).difference(*hidden)


def _special_points(pairs: Iterable[Sequence[Any]], at_tie: Way) -> Iterator[Way]:
    for x, y in pairs:
        if (is_active(x) or is_active(y)) and (fits(x, y) or fits(y, x)):
            yield from [at_tie] * bool(np.any(plain(x) == plain(y)))
            size, bound = (np.abs(plain(each)) for each in ((x, y) if is_active(x) else (y, x)))
            is_fixed = at_tie is Way.KINK and not (is_active(x) and is_active(y))
            yield from [Way.THRESHOLD] * (
                is_fixed and bool(np.any((size < bound) & (bound <= TINY)))
            )


def _all_passed_over(given: Sequence[Any], result: Any) -> bool:
    """Whether no element of some differentiated operand was chosen."""
    own = [plain(x) for x in given if is_active(x) and fits(x, result)]
    return len(given) > 1 and any(not np.any(x == result) for x in own)


def _ancestors(nodes: Iterable[Any], generations: float = np.inf) -> set[int]:
    """The numbers of the nodes, and of all that they depend on."""
    level, found = [each for each in nodes if each is not None], set[int]()
    while level and generations >= 0:
        found.update(node.number_ for node in level)
        parents = {
            x.number_: x for node in level for x in parents_of(node) if x.number_ not in found
        }
        level, generations = list(parents.values()), generations - 1
    return found

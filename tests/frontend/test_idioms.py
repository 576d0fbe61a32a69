"""Iterators, identity, cycles of objects, globals and the standard library, against CPython."""

import bisect
import contextlib
import copy
import dataclasses
import enum
import functools
import gc
import heapq
import itertools
import json
import logging
import math
import os
import statistics
import sys
import warnings
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple

import numpy as np
import pytest
from checks import Case, check_gradient, check_jvp
from differential import agrees, run

import retrograd as rg

PROGRAMS = []
X = np.array([0.7, -1.3, 2.1, 0.4, -0.6, 1.9])
Pair = namedtuple("Pair", "left right")


def program(f):
    PROGRAMS.append(f)
    return f


class Body:
    made = 0

    def __init__(self, x, **more):
        self.x, self.charge = x, 3
        self.__dict__.update(more)


class Node:
    def __init__(self, value, after=None):
        self.value, self.after, self.children = value, after, []
        self.scaled = self.doubled if value > 0 else lambda: -self.value

    def doubled(self):
        return 2 * self.value

    def total(self):
        return self.scaled() + sum(child.total() ** 2 for child in self.children)


class Countdown:
    def __init__(self, count):
        self.count = count

    def __iter__(self):
        return self

    def __next__(self):
        if not self.count:
            raise StopIteration
        self.count -= 1
        return self.count


def squares(x):
    for value in x:
        yield value * value


def model(t, a, b=2.0, *rest):
    return a * t + b * sum(rest)


@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else 1


@contextlib.contextmanager
def noting(log):
    log.append(1.0)
    try:
        yield len(log)
        log.append(2.0)
    finally:
        log.append(3.0)


@program
def identity(x):
    bodies = [Body(value) for value in x]
    for body in bodies[:]:
        if body.x < -1:
            bodies.remove(body)
    return sum(1 / abs(a.x - b.x) for a in bodies for b in bodies if a is not b)


@program
def a_chain(x):
    head, total = None, 0.0
    for value in x:
        head = Node(value, head)
    while head is not None:
        total, head = total * head.value + 1, head.after
    return total


@program
def a_tree(x):
    nodes = [Node(value) for value in x]
    for k in range(1, len(x)):
        nodes[(k - 1) // 2].children.append(nodes[k])
    return nodes[0].total()


@program
def shared_parts_of_a_deep_copy(x):
    u, items = x * x, [x[0]]
    inner = Body(u, view=u[:2], other=u + 1)
    twin = copy.deepcopy(Body(u, parts=[inner, inner], first=items, second=items))
    twin.x *= x
    twin.parts[0].charge = 5
    twin.first.append(x[1])
    part = twin.parts[1]
    return part.x @ part.other * part.charge + part.view.sum() + sum(twin.second) + u[0]


@program
def iterators(x):
    rest, pairs, lazy = iter(x), zip(x, x[::-1], strict=True), squares(x)
    total = next(rest) * next(rest) + next((v for v in x if v > 5), 0.5)
    for a, b in pairs:
        if a > b:
            break
    total += sum(a * b for a, b in pairs) + sum(a * b for a, b in zip(rest, x, strict=False))
    return total + sum(lazy) + sum(x[k] * k for k in Countdown(4))


@program
def starred_arguments(x):
    lefts, rights = zip(*[(v, v * v) for v in x], strict=False)
    count = len(x) // 6
    calls = model(0.5, *x[:count]) + model(0.5, *x[: count + 1]) + model(0.5, *x)
    return calls + np.dot(lefts, rights) + sum(tuple(squares(x))[1:])


@program
def more_itertools(x):
    total = sum(a * b * b for a, b in itertools.permutations(x[:3], 2))
    total += sum(a * b for a, b in itertools.combinations_with_replacement(x, 2))
    total += sum(a * b for a, b in zip(x, itertools.cycle([1, -2]), strict=False))
    total += sum(a * b for a, b in itertools.zip_longest(x, x[:2], fillvalue=2.0))
    total += sum(itertools.islice(itertools.accumulate(x), 1, 5, 2))
    return total + functools.reduce(lambda a, b: a * b, itertools.chain.from_iterable([x, x[:1]]))


@program
def more_collections(x):
    counts, ordered = Counter(int(v) for v in x), OrderedDict([(1, x[0]), (2, x[1])])
    ordered.move_to_end(1)
    entries = dict.fromkeys(["a", "b"], x[2]) | {"b": x[3]}
    for k in range(12):
        entries[f"w{k}"] = k * x[4]
    pair = Pair._make(x[:2])._replace(left=counts.most_common(1)[0][1] + counts[7])
    return pair.left * pair.right * ordered.popitem(last=False)[1] + sum(entries.values())


@program
def functions_and_attributes(x):
    powers = [lambda y, k=k: y**k / factorial(k) for k in range(3)]
    body = Body(x[0], mass=x[1])
    total = sum(f(x[2]) for f in powers) + sum(vars(body).values()) + factorial(len(x)) * x[3]
    return total + sum(y for v in x if (y := v * v) > 1)


@program
def a_generator_as_context_manager(x):
    log = [x[0]]
    for value in x:
        try:
            with noting(log) as count:
                log.append(value * count)
                if value < -1:
                    raise ValueError("too low")
                if value > 2:
                    break
        except ValueError:
            log.append(value)
    return sum(k * value for k, value in enumerate(log))


@program
def a_long_comprehension_of_costly_items(x):
    rows = [np.sin(x * k) @ np.cos(x) * x + x[::-1] for k in range(12)]
    return rows[11] @ rows[2] + len(rows)


def scaled(x, axis=None, *, gain, shift=0.0):
    return np.sum(gain * x + shift, axis=axis)


def with_options(x, **options):
    power = options.pop("power", options.pop("exponent", 1))
    options.setdefault("gain", x[0, 0])
    if options.pop("shifted", False):
        options["shift"] = x[0, 1]
    options.update(unused=None)
    del options["unused"]
    return scaled(x**power, **options), len(options)


@program
def changed_keywords(x):
    given, rows = {"exponent": 2, "shifted": True}, x.reshape(2, 3)
    sums, count = with_options(rows, axis=1, **given)
    return sums[1] * count + with_options(rows, gain=x[2])[0] + len(given)


@program
def shapes_and_axes(x):
    a, total = np.outer(x, x[:3]), 0.0
    for axis in range(a.ndim):
        window = [slice(None)] * a.ndim
        window[axis] = slice(1, None)
        total += a[tuple(window)].sum() * (axis + 1)
    axes = list(range(a.ndim))
    axes.remove(0)
    axes.append(0)
    shape = list(a.shape)
    shape.insert(0, shape.pop())
    options = {"gain": x[0], "shift": 1.0, "steps": 3}.copy()
    steps = options.pop("steps")
    return total * scaled(np.ones(shape) * a.transpose(axes), **options) * steps


@program
def bounds_that_may_be_none(x):
    y, items, total = x.copy(), [*x[x < 2]], 0.0
    for k in range(len(x) - 2):
        window = slice(k or None, -k or None, None if k < 2 else -1)
        y[: -k or None] *= 0.9
        total += np.sum(y[window] ** 2) + sum(items[window]) + x[k or None :: -1][0]
    return total


@program
def a_new_list_gets_a_second_name(x):
    order = [0, 1]
    order.append(2)
    held, other = (order,), [5]
    order.append(3)
    other.append(4)
    for k in range(len(x) - 4):
        other.insert(0, k)
    options = {"a": 1, "b": 2}
    same = options
    options.pop("a")
    places, table = [1, 2, -1], {"a": 1, "b": 2}
    place, names = places[places.pop()], table.keys()
    del table["a"]
    return x[held[0][-1]] * x[other[0]] * x[other[-1]] * len(same) + x[place] * len(names)


class Phase(enum.IntEnum):
    SOLID, LIQUID = 0, 1


@program
def searches_and_summaries(x):
    grown, ordered, table = [], [], dict(enumerate(x[x > 0]))
    for value in x:
        grown = np.append(grown, value * value)
        bisect.insort(ordered, value)
    picked = sum(table[k] for k in table.keys() & {0, 2, 9}) * x[Phase(len(x) % 5)]
    spread = statistics.stdev(ordered) * statistics.pvariance(x)
    return grown.sum() * picked + spread * max(0, *x) * bisect.bisect(ordered, 0.0, 3)


@dataclasses.dataclass
class Tuning:
    gain: float
    shift: float


@functools.singledispatch
def size(value):
    return abs(value)


@size.register
def _(value: np.ndarray):
    return np.sum(value * value)


@program
def factories(x):
    Result = namedtuple("Result", ["value", "count"])
    found = Result(scaled(x, **dataclasses.asdict(Tuning(x[0], x[1]))), 2)
    return found.value * found.count + size(x) * size(x[1])


@program
def suppressed(x):
    total = x[0]
    with contextlib.suppress(KeyError, IndexError):
        total = total * x[1]
        total = total * x[len(x)]
    try:
        raise ValueError("late", x[2])
    except ValueError as error:
        return total * error.args[1]


@program
def more_methods(x):
    n, window = len(x), deque(x, 4)
    a, b = {1, 2, n}, set(range(n - 3))
    window.copy().clear()
    window.extendleft([x[1], x[0]])
    flags = a.isdisjoint(b), a.issuperset([1, n]), a >= b, b - a < b, a > a, (n / 4).is_integer()
    count = len(a ^ b) + sum(flag << k for k, flag in enumerate(flags)) + (-n - 2).bit_length()
    del (a, b)
    return count * window[0] * window[3] + sum(heapq.nsmallest(2, x)) * heapq.nlargest(1, x)[0]


@pytest.mark.heavy(keep=3)
@pytest.mark.parametrize("f", PROGRAMS)
def test_the_value(f):
    agrees(f, (X,), exact_types=False, rtol=1e-11)


@pytest.mark.parametrize("f", PROGRAMS)
@pytest.mark.heavy(keep=0)
def test_the_derivatives(f):
    case = Case(f, lambda: (X.copy(),), (0,))
    check_gradient(case)
    if f in (identity, a_chain):
        check_jvp(case)


def test_float_errors_are_caught():
    def guarded(x, y):
        found = []
        for f in (
            lambda: x / y,
            lambda: y**x,
            lambda: math.sqrt(x),
            lambda: math.log(y),
            lambda: math.exp(x),
            lambda: math.pow(y, x),
        ):
            try:
                found.append(f())
            except ZeroDivisionError:
                found.append(-1.0)
            except ValueError:
                found.append(-2.0)
            except OverflowError:
                found.append(-3.0)
        return found

    agrees(guarded, (-1.0, 0.0), (1000.0, 9.0), (2.0, 3.0), (math.inf, 2.0), (math.nan, 2.0))


def test_expected_mistakes_are_caught():
    def probing(x):
        try:
            import no_such_module as module
        except ImportError:
            module = math
        try:
            return len(x) * x.size
        except (TypeError, AttributeError):
            return module.sin(x)

    agrees(probing, (0.5,), (X,), (1,))


HISTORY, CACHE, CALLS = [], {}, 0


def test_globals_are_written_back():
    def counted(x):
        global CALLS
        CALLS += 1
        Body.made += 2
        HISTORY.append(x * CALLS)
        if "grid" not in CACHE:
            CACHE["grid"] = np.arange(3.0)
        return sum(HISTORY) * Body(x).made + CACHE["grid"][2]

    assert [run(counted, 1.5), run(counted, 2.0)] == [5.0, 24.0]
    assert (CALLS, Body.made, HISTORY, list(CACHE)) == (2, 4, [1.5, 4.0], ["grid"])


def test_a_list_keeps_the_callers_objects():
    def rearrange(bodies):
        bodies.sort(key=lambda body: body.x)
        bodies[0].x -= 1
        bodies.append(Body(9.0))

    bodies = [first := Body(2.0), second := Body(1.0)]
    run(rearrange, bodies)
    assert bodies[0] is second and bodies[1] is first
    assert [(each.x, each.charge) for each in bodies] == [(0.0, 3), (2.0, 3), (9.0, 3)]


def test_an_object_that_is_passed_twice_is_itself():
    body = Body(1.0)
    assert run(lambda a, b, c: (a is b, a is c, a == b), body, body, Body(1.0)) == (1, 0, 1)


def test_the_callers_collections():
    def use(fixed, seen, window, table, numbers):
        seen.add(len(fixed) + (3 in fixed))
        window.append(table[3] + table[4])
        numbers[0] = 0.5

    given = {1, 3}, {7}, deque([1.0, 2.0], 2), defaultdict(float, {3: 2.5}), [1, 2]
    run(use, *given)
    assert given == ({1, 3}, {3, 7}, deque([2.0, 2.5]), {3: 2.5, 4: 0.0}, [0.5, 2])


@pytest.mark.heavy(keep=0)
def test_warnings_streams_and_exits(capsys):
    def quiet(x):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.warn("unseen", stacklevel=1)
        sys.stdout.write("seen")
        np.testing.assert_allclose(x, 2.0, rtol=0.9)
        if x > 2:
            sys.exit("too large")
        return x * x

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert rg.grad(rg.jit(quiet))(1.5) == 3.0
    assert capsys.readouterr().out == "seen"
    for x, error in ((3.0, SystemExit), (9.0, AssertionError)):
        with pytest.raises(error):
            rg.grad(rg.jit(quiet))(x)


@pytest.mark.heavy(keep=0)
def test_settings_are_read_on_each_call_and_arrays_are_saved(capsys, monkeypatch, tmp_path):
    logger, folder = logging.getLogger("idioms"), str(tmp_path)

    def report(x):
        gc.collect()
        for k in range(2):
            np.save(f"{folder}/{k}.npy", k * x)
        np.savetxt(f"{folder}/x.txt", x)
        np.savez(f"{folder}/plain.npz", x=x)
        np.savez_compressed(f"{folder}/small.npz", x=x)
        if logger.isEnabledFor(logging.INFO):
            print(np.array2string(x, precision=1), json.dumps({"first": x[0]}), *x[x > 1])
            print(np.array_repr(x[1:]), np.array_str(x[1:]))
        return np.sum(x * x) if os.getenv("IDIOM") == "square" else np.sum(x)

    gradient, x = rg.grad(report, fallback=False), np.array([0.25, 2.0])
    logger.setLevel(logging.ERROR)
    assert gradient(x).tolist() == [1.0, 1.0] and not capsys.readouterr().out
    logger.setLevel(logging.INFO)
    monkeypatch.setenv("IDIOM", "square")
    assert gradient(x).tolist() == [0.5, 4.0]
    assert capsys.readouterr().out == '[0.2 2. ] {"first": 0.25} 2.0\narray([2.]) [2.]\n'
    saved = [np.load(tmp_path / "1.npy"), np.loadtxt(tmp_path / "x.txt")]
    for name in ("plain.npz", "small.npz"):
        with np.load(tmp_path / name) as archive:
            saved.append(archive["x"])
    assert np.array_equal(saved, [x] * 4)

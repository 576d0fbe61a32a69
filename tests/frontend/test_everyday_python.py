"""Classes, containers, exceptions and generators give what CPython gives, and differentiate."""

import copy
import enum
import heapq
import itertools
import math
from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace

import numpy as np
import pytest
from checks import Case, check_gradient, check_hvp, check_jvp, check_lanes
from differential import agrees, run

import retrograd as rg

PROGRAMS = []
X = np.array([0.7, -1.3, 2.1, 0.4, -0.6, 1.9])


def program(f):
    PROGRAMS.append(f)
    return f


class Spring:
    count = 2

    def __init__(self, k, axis=0):
        self.k, self.axis, self.last, self.history = k, axis, None, []

    @property
    def soft(self):
        return self.k / self.count

    @soft.setter
    def soft(self, value):
        self.k = value * self.count

    @cached_property
    def square(self):
        return self.k * self.k

    @classmethod
    def unit(cls):
        return cls(1.0)

    @staticmethod
    def twice(x):
        return 2 * x

    def energy(self, x):
        change = x if self.last is None else x - self.last
        self.last = x
        self.history.append(np.sum(self.k * change**2, axis=self.axis))
        return self.history[-1]

    def __add__(self, other):
        return Spring(self.k + other.k)

    def __lt__(self, other):
        return self.k < other.k


class Stiffening(Spring):
    def __init__(self, k, more):
        super().__init__(k)
        self.more = more

    def energy(self, x):
        return super().energy(x) + self.more * np.sum(x**4)


@dataclass
class Log:
    values: list = field(default_factory=list)
    names: list = field(default_factory=list)


class Diverged(Exception):
    def __init__(self, residual):
        super().__init__(f"the residual is {residual:.2f}")
        self.residual = residual


@program
def classes(x):
    spring = Stiffening(x[0], x[1])
    spring.soft = spring.soft + x[2]
    total = sum(spring.energy(x * k) for k in range(3)) + spring.square + Spring.twice(x[3])
    both = Spring.unit() + spring
    return total + both.k * len(spring.history) + min(both, Spring(x[2])).k


@program
def namespaces_and_copies(x):
    first = SimpleNamespace(u=x.copy(), scale=x[0])
    deep, shallow = copy.deepcopy(first), copy.copy(first)
    first.u[1] = x[2] ** 2
    first.extra = deep.u[1] * shallow.u[1]
    return first.extra + getattr(deep, "extra", 5.0) + hasattr(first, "scale")


class Lazy:
    def __init__(self, x):
        self.x = x

    @property
    def root(self):
        if self.x < 0:
            raise AttributeError("root")
        return self.x**0.5

    @property
    def unset(self):
        return self.never


class Proxy:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


@program
def attributes_that_may_raise(x):
    total = 0.0
    for value in x:
        lazy = Lazy(value)
        total += getattr(lazy, "root", value) * (2 + hasattr(lazy, "root") + hasattr(lazy, "unset"))
        total += getattr(Proxy(lazy), "y", value) * (hasattr(Proxy(lazy), "x") + 1)
    return total


class Doubling(type):
    def twice(cls, value):
        return 2 * value


class Squaring(Doubling):
    def twice(cls, value):
        return super().twice(value) ** 2


class Made(metaclass=Squaring):
    pass


@program
def super_in_a_metaclass(x):
    return Squaring.twice(Made, x[0])


@program
def objects_of_several_classes(x):
    springs = [Spring(k) if k > 0 else Stiffening(k, 0.5) for k in x]
    return sum(spring.energy(x) for spring in springs)


@program
def list_methods(x):
    items = [x[0]]
    alias = items
    for value in x:
        items.append(value * items[-1])
    items.insert(1, x[2] ** 2)
    items.extend([x[3], 2.0])
    items += x[:2] ** 3 if False else [x[4]]
    items[2:4] = [x[1] * x[5]]
    last = items.pop() * items.pop(0)
    del items[1]
    items.reverse()
    first, *middle, end = alias
    return (
        last
        + first * end
        + np.sum(np.array(middle + sorted(items)[:2]) ** 2 * np.arange(len(items)))
    )


@program
def lists_of_arrays_and_tuples(x):
    pieces, pairs, rows = [], [], [None] * len(x)
    for k in range(1, len(x)):
        pieces.append(np.sin(x[:k]))
        pairs.append((k, x[k] ** 2))
        rows[k] = x * x[k]
    pairs.sort(key=lambda pair: pair[1], reverse=True)
    stacked = np.stack([row for row in rows if row is not None])
    return np.sum(np.concatenate(pieces) ** 2) + pairs[0][0] * pairs[1][1] + np.sum(stacked[1])


@program
def an_update_whose_operand_changes_the_list(x):
    rows = [np.sin(x), x * x, np.cos(x)]
    rows[-1] += rows.pop(0)
    rows[-1] += rows.pop()

    def turned():
        rows.insert(0, x * 3)
        return x

    rows[0] += turned()
    return np.sum(rows[0] * x + rows[1])


@program
def nested_lists(x):
    table = [[x[i] * x[j] for j in range(len(x))] for i in range(len(x))]
    table[1][2] = x[0] ** 3
    neighbours = [[] for _ in x]
    for i, j in itertools.combinations(range(len(x)), 2):
        if x[i] < x[j]:
            neighbours[i].append(j)
    return np.sum(np.array(table) ** 2) + sum(
        x[j] * x[i] for i, js in enumerate(neighbours) for j in js
    )


@program
def list_that_grows_in_its_loop(x):
    work, total = [x[2]], 0.0
    for value in work:
        total += value**2
        if value > 0.3:
            work.append(value / 2)
    return total


@program
def shape_as_a_list(x):
    shape = list(x.reshape(2, 3).shape)
    shape[0] = 4
    log = Log()
    log.values.append(x[0])
    log.names.append("first")
    return np.sum(np.ones(tuple(shape)) * log.values[0] ** 2)


@program
def dicts(x):
    cells, seen = defaultdict(list), {}
    for k, value in enumerate(x):
        cells[k % 2, value > 0].append(value)
        seen[3 * k] = seen.get(3 * k - 3, 1.0) * value
    del seen[3]
    squares = {k: v * v for k, v in seen.items() if k != 6}
    return (
        sum(k[0] + math.prod(v) for k, v in cells.items()) + squares.pop(9) + sum(squares.values())
    )


@program
def dict_as_a_record(x):
    state = {"u": x, "time": 0.0}
    for _ in range(3):
        state["u"] = np.cos(state["u"])
        state["time"] += x[0]
    if x[0] > 0:
        state["extra"] = x[1]
    state.setdefault("more", x[2])
    return np.sum(state["u"]) * state["time"] + state.get("extra", 0.0) * state["more"]


@program
def sets_deques_and_heaps(x):
    signs, window, heap, total = set(), deque(maxlen=3), [], 0.0
    for k, value in enumerate(x):
        signs.add(k % 4)
        window.append(value)
        heapq.heappush(heap, (value * value, k))
        total += window[0] * window[-1]
    signs.discard(1)
    window.appendleft(x[1])
    window.rotate(1)
    return total * len(signs - {0}) + window.popleft() + heapq.heappop(heap)[0] * (2 in signs)


@program
def strings_as_keys(x):
    weights, total = {"light": x[0], "heavy": x[1]}, 0.0
    for value in x:
        name = "heavy" if value > 1 else "Light".lower()
        total += weights[name] * value + (name == "light")
    return total


@program
def number_becomes_an_array(x):
    total, best = 0, None
    for k in range(len(x)):
        total += x * x[k]
        if best is None or x[k] > best:
            best = x[k]
    return total[1] * best + np.sum(total**2)


def solve(x, full_output=False, axis=-1):
    y = np.cumsum(x, axis=axis)
    return (y, len(y)) if full_output else y


@program
def constants_across_calls(x):
    y, count = solve(x, True)
    grid = x.reshape(2, 3)
    for axis in range(grid.ndim):
        grid = grid * np.roll(grid, 1, axis)
    return solve(y)[2] * count + solve(grid, axis=0)[1, 1]


def root(value):
    if value < 0:
        raise Diverged(value)
    return math.sqrt(value)


@program
def exceptions(x):
    total = 0.0
    for k in range(len(x) + 2):
        try:
            total += x[0]
            total += 2 * root(x[k]) + 1
        except Diverged:
            total *= x[k]
            continue
        except (IndexError, KeyError):
            break
        else:
            total += 1
        finally:
            total *= 0.9
    return total


def guarded(x, k):
    try:
        try:
            return {0: x[0], 2: x[1]}[k] * root(x[k])
        except KeyError:
            if k > 3:
                raise
            return root(x[k])
    except Exception:
        return x[k] ** 2


@program
def nested_handlers(x):
    with np.errstate(divide="ignore"):
        return sum(guarded(x, k) for k in range(len(x)))


class Scaled:
    def __init__(self, cell):
        self.cell = cell

    def __enter__(self):
        self.cell[0] *= 2
        return self.cell

    def __exit__(self, *exception):
        self.cell[0] += 1


@program
def context_manager(x):
    cell = x.copy()
    with Scaled(cell) as inner:
        inner[1] = inner[0] ** 2
    return cell[0] * cell[1]


@dataclass
class Circle:
    radius: float


def area(shape):
    match shape:
        case Circle(r) if r > 1:
            return r * r
        case Circle(radius=r):
            return r
        case (a, *rest):
            return a * rest[-1]
        case "unit" | None:
            return 1.0
        case _:
            return 0.0


@program
def patterns(x):
    return sum(area(Circle(r)) for r in x) + area((x[0], x[1], x[2])) + area("unit") + area(3)


def states(u, rate):
    while True:
        u = u + rate * np.sin(u)
        yield u


def evens(x):
    for k, value in enumerate(x):
        if k % 2 == 0:
            yield value
    yield from (1.0, x[1])


@program
def generators(x):
    total = 0.0
    for step, u in enumerate(states(x, x[0])):
        if step == 1:
            continue
        total += np.sum(u)
        if step > 3:
            break
    for value in evens(x):
        if value > 100:
            return value
    return total * u[0] + sum(evens(x)) + max(map(abs, x)) + np.prod(np.array(list(evens(x))))


@pytest.mark.heavy(keep=8)
@pytest.mark.parametrize("f", PROGRAMS)
def test_values(f):
    agrees(f, (X,), (X[::-1] + 0.9,), exact_types=False)


@pytest.mark.parametrize("f", PROGRAMS)
@pytest.mark.heavy(keep=2)
def test_gradients(f):
    check_gradient(Case(rg.jit(f), lambda: (X.copy(),), (0,)))


@pytest.mark.parametrize("check", [check_jvp, check_lanes, check_hvp])
@pytest.mark.parametrize("f", [classes, lists_of_arrays_and_tuples, dicts, exceptions])
@pytest.mark.heavy(keep=1)
def test_other_modes(f, check):
    check(Case(rg.jit(f), lambda: (X.copy(),), (0,)))


def test_a_generator_does_not_catch_what_its_loop_raises():
    def forgiving(x):
        for value in x:
            try:
                yield root(value + 1)
            except Diverged:
                yield 0.0

    def total(x):
        found = 0.0
        for value in forgiving(x):
            found += root(value - 0.5) if value else 1.0
        return found

    with pytest.raises(rg.CompileError, match="cannot be caught"):
        run(total, X)


def test_containers_come_back_to_python():
    def collect(x):
        counts, window = defaultdict(int), deque(maxlen=2)
        for value in x:
            counts[int(value)] += 1
            window.append(value)
        ragged = [(k, x[:k]) for k in range(len(x))]
        return (
            [v for v in x if v > 0],
            ragged,
            counts,
            {int(v) for v in x},
            window,
            x if x[0] < 0 else None,
        )

    agrees(collect, (X,), (-X,))


class Integrator:
    def __init__(self):
        self.u, self.steps, self.previous = np.ones(3), 0, None

    def step(self, dt):
        self.previous, self.u = self.u, self.u * (1 + dt)
        self.steps += 1
        return self.u[0]


def test_changes_to_an_object_are_written_back():
    ours, theirs = Integrator(), Integrator()
    for _ in range(2):
        assert run(Integrator.step, ours, 0.5) == theirs.step(0.5)
        assert run(ours.step, 0.25) == theirs.step(0.25)
    np.testing.assert_equal(vars(ours), vars(theirs))


def test_a_gradient_by_an_object_has_its_structure():
    gradient = rg.grad(rg.jit(lambda s: s.more * s.soft))(Stiffening(3.0, 5.0))
    assert (type(gradient), gradient.k, gradient.more) == (Stiffening, 2.5, 1.5)


def test_changes_to_containers_are_written_back():
    def change(numbers, empty, entries, fixed):
        numbers.append(numbers.pop(0) * fixed[0][1])
        empty.append((len(numbers), np.array(numbers)))
        entries["sum"] = entries["start"] + sum(numbers)
        return numbers

    agrees(change, ([1.0, 2.0], [], {"start": 0.5}, [(1, 3.0)]))


def test_an_object_from_outside_keeps_its_history():
    spring = Spring(2.0)
    for scale in (1.0, 3.0):
        rg.grad(rg.jit(Spring.energy), 1)(spring, scale * np.ones(1))
    assert spring.history == [2.0, 8.0]


def test_a_member_that_is_replaced_is_noticed():
    class Model:
        def activation(self, x):
            return x * x

        def forward(self, x):
            return self.activation(x) * Circle(x).radius

    model = Model()
    compiled = rg.jit(model.forward)
    assert compiled(2.0) == 8.0
    model.activation = abs
    assert compiled(2.0) == 4.0


def test_a_default_that_is_replaced_is_noticed():
    @dataclass
    class Options:
        rate: float = 1.0

    compiled = rg.jit(lambda x: x * Options().rate)
    assert compiled(2.0) == 2.0
    Options.__init__.__defaults__ = (3.0,)
    assert compiled(2.0) == 6.0


class Magnitude:
    def __get__(self, instance, owner=None):
        return 1.0 if instance is None else instance._value

    def __set__(self, instance, value):
        instance._value = abs(value)


@dataclass
class Hooked:
    value: float = Magnitude()
    floor: float = 0.0

    def __setattr__(self, name, value):
        object.__setattr__(self, name, max(value, -3.0))

    def __add__(self, other):
        return 1.0


class Reflecting(Hooked):
    def __post_init__(self):
        self.value *= 2

    def __radd__(self, other):
        return 2.0


class Mode(enum.IntEnum):
    FAST = 2


def test_hooks_run_as_in_python():
    def hooks(x, given, mode):
        made = Reflecting(x, x)
        given.value = given.value - 9
        flags = isinstance(mode, Mode), mode is Mode.FAST, mode == 2, mode.value * mode
        return made.value, made.floor, given.value, given + made, flags

    agrees(hooks, (-5.0, Hooked(1.0), Mode.FAST))


def test_an_exception_is_given_its_own_arguments():
    with pytest.raises(Diverged) as caught:
        rg.jit(root)(-2.0)
    assert caught.value.residual == -2.0


def factorial_series(n):
    total, factorial = 0.0, 1
    for k in range(1, n):
        factorial *= k
        total += 1 / factorial
    return total


def fibonacci(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


def string_hash(n):
    h = 5381
    for k in range(n):
        h = h * 33 + k ^ (k << 60)
    return h & 0xFFFFFFFF, (h >> 8) % 256


@pytest.mark.parametrize(
    "f", [factorial_series, fibonacci, lambda n: 3**n, lambda n: 1 << n, lambda n: n**12 % 7]
)
def test_integers_are_exact_or_overflow(f):
    assert run(f, 20) == f(20)
    with pytest.raises(OverflowError):
        run(f, 100)


def test_masked_integers_may_wrap():
    agrees(string_hash, (100,))

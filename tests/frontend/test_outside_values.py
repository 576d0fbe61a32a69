"""Arguments, globals and source text: all that a translation takes from outside."""

import linecache
import math
import pickle
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from differential import agrees, execute, load, run, translated

from retrograd import CompileError
from retrograd.trees.flatten import flatten, unflatten
from retrograd.trees.kinds import leaf_types

SETTINGS = """
import numpy as np
GAIN, TABLE = 2.0, np.array([1.0, 2.0])
def helper(x, shift=0.0):
    return x + shift + TABLE[1]
def f(x):
    return abs(GAIN * helper(x))
"""


@dataclass
class State:
    level: float
    cells: np.ndarray


def double(a):
    for i in range(len(a)):
        a[i] = 2 * a[i]
    return a


def test_awkward_arrays_are_updated_in_place():
    unaligned = np.zeros(25, np.uint8)[1:].view(np.float64)
    packed = np.zeros(3, [("tag", "u1"), ("value", "f8")])["value"]
    unpickled = pickle.loads(pickle.dumps(np.zeros(3)))
    for array in (unaligned, packed, unpickled, np.zeros(3, ">f8"), np.zeros(6)[::-2]):
        array[:] = 1, 2, 3
        (leaf,) = flatten((array,)).leaves
        assert leaf.flags.aligned and leaf.dtype.isnative and leaf.strides[0] % 8 == 0
        assert run(double, array) is array
        assert list(array) == [2, 4, 6]


def test_lists_of_numbers_act_as_lists():
    def edit(rows, flat):
        head = flat[:2]
        head[0] = 9
        rows[1][0] = flat[0] + head[0] + 0.5
        return double(flat), head, rows[1][1]

    agrees(edit, ([[1.0, 2.0], [3.0, 4.0]], [1, 2, 3]), ([[1.0, 2.0]] * 2, [1, 2]))


def test_other_sorts_of_argument():
    def use(zero_d, nothing, mode, dtype, function, options):
        scale = 2 if nothing is None and mode == "fast" else 3
        return np.full(1, function(zero_d * scale) + options["shift"], dtype), zero_d[()], mode

    for mode in ("fast", "slow"):
        agrees(use, (np.array(1.5), None, mode, np.float32, math.sin, {"shift": 1}))


@pytest.mark.parametrize(
    "value",
    [np.ma.array([1.0]), np.array([None]), np.zeros(1, "f2"), (1, [np.float16(2)])],
)
def test_unsupported_arguments(value):
    with pytest.raises(TypeError, match="not supported"):
        flatten((value,))


def test_kinds_ignore_large_extents():
    def kind(*shape):
        return flatten((np.zeros(shape),)).kinds

    assert kind(2, 9) == kind(7, 5) != kind(7, 3) == kind(1, 3)


def test_overlaps_are_grouped():
    grid, other = np.zeros((4, 4)), np.zeros(4)
    assert flatten((grid[:, 0], grid[:, 1], other)).overlaps == ()
    assert flatten((grid[0], 1.0, grid[1], other, grid[:, 0], other)).overlaps == (
        (0, 2, 4),
        (3, 5),
    )


def test_unflatten_keeps_structure_and_checks_nothing():
    flat = flatten((1, (State(1.0, np.zeros(2)), None, 3)))
    assert (flat.spans, len(leaf_types(flat.kinds[1]))) == ([range(1), range(1, 4)], 3)
    assert unflatten(flat.kinds[1], iter("abc")) == (State("a", "b"), None, "c")


@pytest.mark.parametrize(
    "change",
    [
        lambda module: setattr(module, "GAIN", 3.0),
        lambda module: setattr(module, "TABLE", np.arange(2)),
        lambda module: setattr(module, "helper", math.sin),
        lambda module: setattr(module, "abs", math.sin),
        lambda module: setattr(module.helper, "__defaults__", (1.0,)),
        lambda module: setattr(module.helper, "__code__", double.__code__),
        lambda module: delattr(module, "TABLE"),
    ],
)
def test_changed_globals_are_noticed(change, tmp_path):
    module = load(tmp_path / "settings.py", SETTINGS)
    translation = translated(module.f, 1.0)
    module.GAIN = float("2.0")
    assert translation.is_current()
    change(module)
    assert not translation.is_current()


def test_mutable_outside_values_are_read_afresh():
    state, config = State(1.0, np.zeros(1)), SimpleNamespace(rate=2.0, weights=[1.0])

    def advance():
        state.level *= config.rate * config.weights[0]
        state.cells[0] += 1

    translation = translated(advance)
    execute(translation)
    state, config.weights[0] = State(5.0, state.cells), 3.0
    assert translation.is_current()
    execute(translation)
    assert (state.level, state.cells[0]) == (30.0, 2.0)
    config.rate = 4.0
    assert not translation.is_current()


def test_methods_of_ordinary_objects():
    class Model:
        offset = 1.0

        def __init__(self):
            self.weights = np.array([2.0, 3.0])

        def predict(self, x):
            return self.weights[1] * x + self.offset

        def __call__(self, x):
            return -self.predict(x)

    model = Model()
    assert (run(model.predict, 2.0), run(model, 2.0), run(Model.predict, model, 1.0)) == (7, -7, 4)


def test_unusual_source_text(tmp_path):
    lines = [
        "from math import sqrt as racine",
        "if True:",
        "\t@(lambda f: f)",
        "\tdef größe(λ):",
        '\t\t"""Text',
        'at the margin."""',
        "\t\timport math as m",
        "\t\treturn racine(λ) + \\",
        "  m.pi",
        "pair = lambda é: é + 1, lambda é: (lambda: é * 2)(), lambda é: lambda y: é - y",
    ]
    module = load(tmp_path / "with spaces.py", "\r\n".join(lines))
    for function in (module.größe, module.pair[0], module.pair[1], module.pair[2](1)):
        agrees(function, (4.0,))


def test_source_that_only_linecache_has(monkeypatch):
    source, names = "def f(x):\n    return x + 1\n", {}
    exec(compile(source, "<cell 1>", "exec"), names)
    with pytest.raises(CompileError, match="define the function in a file"):
        translated(names["f"], 1)
    monkeypatch.setitem(linecache.cache, "<cell 1>", (0, None, source.splitlines(True), "<cell 1>"))
    assert run(names["f"], 1) == 2


def test_an_edited_file_is_never_compiled_in_place_of_the_loaded_one(tmp_path):
    path = tmp_path / "edited.py"
    old = load(path, "def f(x):\n    return x + 1\n")
    assert run(old.f, 5) == 6
    new = load(path, "def f(x):\n    return x - 1  # changed\n")
    assert run(new.f, 5) == 4
    with pytest.raises(CompileError, match="no longer matches"):
        translated(old.f, 5)

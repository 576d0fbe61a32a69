"""Each callable gets its own code, and the dispatcher lets go of the user's data."""

import gc
import subprocess
import sys
import weakref
from dataclasses import dataclass, field

import numpy as np
import pytest

import retrograd as rg
from retrograd.compiler.options import Options
from retrograd.dispatch.dispatcher import dispatcher_for
from retrograd.dispatch.recent import MOST_ON_PROBATION


@dataclass(frozen=True)
class Equal:
    target: np.ndarray = field(compare=False)

    def __call__(self, x):
        return np.sum((x - self.target) ** 2)


@dataclass(frozen=True)
class Unhashable(Equal):
    weights: list = field(default_factory=list)


@pytest.mark.parametrize("cls", [Equal, Unhashable])
@pytest.mark.parametrize("take", [lambda loss: loss, lambda loss: loss.__call__])
def test_callables_are_told_apart_by_identity(cls, take):
    for target in (0.0, 1.0):
        loss = cls(np.full(5, target))
        assert rg.grad(take(loss))(np.ones(5)).tolist() == [2 - 2 * target] * 5
        assert dispatcher_for(take(loss), Options()) is dispatcher_for(take(loss), Options())


class Batch:
    def __init__(self, data):
        self.data = data


by_object = rg.jit(lambda w, batch: w * batch.data[0])


@pytest.mark.parametrize(
    "use",
    [
        lambda data: rg.jit(lambda w: w * data[0])(1.0),
        lambda data: rg.jit(lambda w, data=data: w * data[0])(1.0),
        lambda data: by_object(1.0, Batch(data)),
    ],
)
def test_each_steps_data_is_freed(use):
    references = []
    for _ in range(MOST_ON_PROBATION + 4):
        references.append(weakref.ref(data := np.ones(9)))
        use(data)
    gc.collect()
    assert sum(each() is not None for each in references) <= MOST_ON_PROBATION


def test_closures_that_come_back_are_kept():
    closures = list(map(lambda k: lambda x: k * x, range(3 * MOST_ON_PROBATION)))
    rounds = [[dispatcher_for(each, Options()) for each in closures] for _ in range(3)]
    assert rounds[1] == rounds[2]


def test_another_librarys_array_is_told_how_to_convert():
    class Column:
        __slots__ = ()

        def __array__(self, dtype=None, copy=None):
            return np.ones(3)

    with pytest.raises(rg.CompileError, match=r"convert it with np\.asarray"):
        rg.jit(lambda x: np.sum(x))(Column())


SCRIPT = """
import pickle, sys
import retrograd as rg
def saved(x): return x * x
def edited(x): return FACTOR * x
if sys.argv[1] == "save":
    with open("model.pickle", "wb") as file: pickle.dump(rg.jit(saved), file)
else:
    with open("model.pickle", "rb") as file: assert pickle.load(file)(3.0) == 9.0
    assert rg.jit(edited)(1.0) == 3.0
"""


@pytest.mark.heavy
def test_an_old_pickle_does_not_hide_the_script_that_loads_it(tmp_path):
    for factor, action in (("2", "save"), ("3", "load")):
        (tmp_path / "fit.py").write_text(SCRIPT.replace("FACTOR", factor))
        subprocess.run([sys.executable, "fit.py", action], cwd=tmp_path, check=True)

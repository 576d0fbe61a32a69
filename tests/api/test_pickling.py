import copy
import pickle
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import retrograd as rg


def cubes(x, scale=2.0):
    return scale * np.sum(x**3)


@rg.jit(strict_float=True)
def decorated(x):
    return np.sum(x**3)


X = np.array([1.0, 2.0])


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))]
)
@pytest.mark.parametrize(
    "f, expected",
    [
        (rg.jit(cubes), 18),
        (rg.grad(cubes, "scale", memory="1MB"), 9),
        (rg.grad(decorated), [3, 12]),
        (rg.hessian(lambda x: cubes(x)), [[12, 0], [0, 24]]),
        (rg.jacobian(rg.grad(cubes), mode="forward"), [[12, 0], [0, 24]]),
    ],
)
def test_a_duplicate_is_the_same_function(duplicate, f, expected):
    for _ in range(3):  # enough to have shortcuts, which cannot travel
        f(X)
    twin = duplicate(f)
    assert np.array_equal(twin(X), expected)
    assert (type(twin), twin.__name__, twin.options) == (type(f), f.__name__, f.options)


def test_what_can_be_imported_goes_by_name():
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_a_deep_copy_has_its_own_instance():
    @dataclass
    class Scaled:
        factor: float

        def apply(self, x):
            return self.factor * x

    slope = rg.grad((model := Scaled(2.0)).apply)
    twin = copy.deepcopy(slope)
    model.factor = 3.0
    assert (slope(1.0), twin(1.0)) == (3, 2)


def test_each_arrival_has_the_values_that_were_sent():
    count = np.zeros(1)

    @rg.jit
    def tick():
        count[0] += 1
        return count[0]

    sent = pickle.dumps(tick)
    assert [pickle.loads(sent)() for _ in range(3)] == [1, 1, 1]
    count[0] = 10
    assert pickle.loads(pickle.dumps(tick))() == 11


SENDER = """
import pickle, sys
from dataclasses import dataclass
import cloudpickle
import retrograd as rg

GAIN = 2.0

@dataclass
class Amplifier:
    level: float

    def apply(self, x):
        return GAIN * self.level * x

@rg.custom_jvp
def rounded(x):
    return float(round(x))

rounded.defjvps(lambda tangent, result, x: tangent)

@rg.jit
def power(x, n):
    return x * power(x, n - 1) if n else 1.0

def model(x, amplifier):
    return Amplifier(1.0).apply(amplifier.apply(power(x, 3))) + rounded(x)

slope = rg.grad(model)
tasks = [cloudpickle.dumps((slope, Amplifier(float(level)))) for level in range(4)]
GAIN = 3.0
tasks.append(cloudpickle.dumps((slope, Amplifier(1.0))))
sys.stdout.buffer.write(pickle.dumps(tasks))
"""

SCHEDULER = """
import cloudpickle, pickle, sys

tasks = [cloudpickle.dumps(pickle.loads(task)) for task in pickle.load(sys.stdin.buffer)]
sys.stdout.buffer.write(pickle.dumps(tasks))
"""

WORKER = """
import pickle, sys
from retrograd.dispatch.dispatcher import Dispatcher

translations, translate = [], Dispatcher._translate
Dispatcher._translate = lambda *args: translations.append(1) or translate(*args)
for task in pickle.loads(sys.stdin.buffer.read()):
    slope, amplifier = pickle.loads(task)
    print(slope(2.0, amplifier), len(translations))
"""


@pytest.mark.heavy
def test_a_worker_without_the_source_compiles_once(tmp_path):
    (script := tmp_path / "sender.py").write_text(SENDER)
    tasks = subprocess.check_output([sys.executable, script])
    script.unlink()
    printed = subprocess.check_output([sys.executable, "-c", WORKER], input=tasks)
    assert printed.decode().splitlines() == ["1.0 1", "49.0 1", "97.0 1", "145.0 1", "109.0 2"]


@pytest.mark.heavy
def test_methods_of_an_argument_bring_their_source_through_a_scheduler(tmp_path):
    sender = SENDER.replace("Amplifier(1.0).apply(", "2.0 * (")
    (script := tmp_path / "sender.py").write_text(sender)
    tasks = subprocess.check_output([sys.executable, script])
    script.unlink()
    for relay in SCHEDULER, WORKER:
        tasks = subprocess.check_output([sys.executable, "-c", relay], input=tasks)
    assert tasks.decode().splitlines() == ["1.0 1", "49.0 1", "97.0 1", "145.0 1", "73.0 2"]


@pytest.mark.heavy
def test_no_optional_library_is_imported():
    code = "import sys, retrograd as rg; rg.interop; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "jax", "dask", "distributed", "IPython"} & set(loaded)

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from checks import agree, wiggle

import retrograd as rg


@dataclass
class State:
    level: np.ndarray
    steps: int


def advance(state, rates, label):
    for _ in range(state.steps):
        for i in range(len(state.level)):
            state.level[i] = math.sin(rates[0] * state.level[i - 1]) + rates[1]
    state.steps = 0
    return state, state.level[0] * rates[0], len(label)


@pytest.mark.heavy
def test_it_takes_any_structure_and_leaves_the_arguments_alone():
    state = State(wiggle(5), 2)
    rg.check_grads(advance, (state, (0.7, 0.2), (1, 2)), order=2)
    agree(state, State(wiggle(5), 2), 0.0)


@pytest.mark.heavy
def test_float32_gets_its_own_tolerances():
    args = State(wiggle(50).astype(np.float32), 1), (0.7, np.float32(0.2))
    rg.check_grads(partial(advance, label=()), args)
    with pytest.raises(AssertionError):
        rg.check_grads(partial(advance, label=()), args, atol=1e-9, rtol=1e-9)


def test_third_order():
    rg.check_grads(math.tanh, (0.3,), order=3, modes=["rev"])


@pytest.mark.parametrize(("mode", "name"), [("fwd", "jvp"), ("rev", "vjp")])
def test_it_finds_a_rule_that_is_wrong_at_second_order_only(mode, name):
    f = rg.custom_jvp(math.sin)
    f.defjvps(lambda t, out, x: t * math.cos(rg.stop_gradient(x)))
    rg.check_grads(f, (1.0,), modes=[mode])
    with pytest.raises(AssertionError, match=f"the {name} of the {name} of f"):
        rg.check_grads(f, (1.0,), order=2, modes=[mode])


@pytest.mark.parametrize("mode", ["fwd", "rev"])
@pytest.mark.parametrize("factor", [1.001, math.nan])
def test_it_finds_one_wrong_element(mode, factor):
    f = rg.custom_jvp(lambda x: x)
    f.defjvps(lambda t, out, x: np.array([t[0], factor * t[1], t[2]]))
    with pytest.raises(AssertionError):
        rg.check_grads(f, (wiggle(3),), modes=[mode])


def test_misuse():
    with pytest.raises(ValueError, match="modes"):
        rg.check_grads(math.sin, (1.0,), modes=["forward"])
    with pytest.raises(TypeError, match="tuple of arguments"):
        rg.check_grads(math.sin, 1.0)
    with pytest.raises(TypeError, match="holds floats"):
        rg.check_grads(math.sin, (1,))

"""Every pair of modes, with the inner derivative taken in compiled code, on random programs."""

import numpy as np
import pytest
from random_programs import Oracle, Sample, agree, dot

import retrograd as rg

pytestmark = pytest.mark.filterwarnings("ignore::retrograd.SerialLoopWarning")


def inner_product(parts, weights):
    if len(parts) == 0:
        return 0.0
    return np.sum(parts[0] * weights[0]) + inner_product(parts[1:], weights[1:])


def spread(sample, direction):
    given = dict(zip(sample.wrt, direction, strict=True))
    return tuple(given.get(k) for k in range(len(sample.args())))


def check(sample, inner, outer, path):
    path.write_text(sample.source)
    loss, oracle, wrt = sample.load(path).loss, Oracle(sample), sample.wrt
    u, tangents = oracle.u, spread(sample, oracle.u)

    def by_reverse(*args):
        return inner_product(rg.grad(loss, wrt)(*args), u)

    def by_forward(*args):
        return rg.jvp(loss, args, tangents)[1]

    slope, args = by_reverse if inner == "reverse" else by_forward, sample.args()
    if outer == "reverse":
        first, gradient = rg.value_and_grad(slope, wrt)(*args)
        second = dot(gradient, oracle.w)
    else:
        first, second = rg.jvp(slope, args, spread(sample, oracle.w))
    agree(first, oracle.along_u[0], f"the first derivative of {sample}")
    agree(second, oracle.along_both[0], f"the second derivative of {sample}")
    for got, want in zip(args, oracle.final_args, strict=True):
        agree(got, want, f"an argument after the call of {sample}")


@pytest.mark.parametrize("seed", [1, 2, 4])
@pytest.mark.parametrize("inner", ["forward", "reverse"])
@pytest.mark.parametrize("outer", ["forward", "reverse"])
def test_against_dual_numbers(outer, inner, seed, tmp_path):
    check(Sample.draw(seed), inner, outer, tmp_path / "program.py")

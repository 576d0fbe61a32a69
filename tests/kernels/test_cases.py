"""The labelled kernels: their values, their gradients, and the fewest barriers."""

import numpy as np
import pytest
from block_kernels import CASES
from differential import load
from kernel_checks import assert_gradient, assert_runs_as_python, float_positions, on_device

import retrograd as rg

SAFE = [name for name, case in CASES.items() if not case.races]
DEVICES = ["cpu", "cuda-sim"]


def loss_of(case, folder):
    """A function that runs the kernel, and sums something curved over all its float arrays."""
    args = case.args()
    names = ", ".join(f"a{k}" for k in range(len(args)))
    total = " + ".join(f"np.sum(np.sin(1e-3 * a{k} + 0.3))" for k in float_positions(args))
    source = f"def loss({names}):\n    kernel({names})\n    return {total}\n"
    module = load(folder / "loss.py", source)
    module.np, module.kernel = np, case.f
    return module.loss


@pytest.mark.parametrize("name", SAFE)
def test_a_kernel_has_its_fewest_barriers_and_means_what_python_does(name):
    case = CASES[name]
    report = on_device(case.f, *case.args())
    assert (len(report.barriers), report.flag_ids) == (case.barriers, case.flag_ids)
    for device in DEVICES:
        assert_runs_as_python(case.f, case.args(), device=device)


@pytest.mark.heavy(keep=4)
@pytest.mark.parametrize("name", SAFE)
def test_the_gradient_of_a_kernel(name, tmp_path):
    case = CASES[name]
    loss, args = loss_of(case, tmp_path), case.args()
    assert_gradient(loss, args, step=1e-4, device="cuda-sim")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.races is True])
@pytest.mark.parametrize("device", DEVICES)
def test_a_race_between_threads_is_refused(name, device):
    with pytest.raises(rg.RaceError, match=r"iterations \d+ and \d+ of a threads loop"):
        rg.jit(CASES[name].f, device=device)(*CASES[name].args())


@pytest.mark.parametrize("device", DEVICES)
def test_a_loop_that_array_contents_decide_runs_in_order(device):
    case = CASES["scatter_with_one_duplicate"]
    with pytest.warns(rg.SerialLoopWarning, match=r"threads\(\.\.\., independent=True\)"):
        assert_runs_as_python(case.f, case.args(), device=device)

"""Whole programs, unchanged, under every transform."""

import dataclasses
from functools import partial

import checks
import numpy as np
import pytest
import workloads
from device_code import assert_assembles
from pitfalls import loops, mutation, numerics, parallel, records

import retrograd as rg

CASES = checks.cases_in(loops, mutation, numerics, parallel, records)


def for_each(cases):
    return pytest.mark.parametrize("case", list(cases), ids=lambda case: case.f.__name__)


def workload(name):
    inputs = partial(getattr(workloads, f"{name}_inputs"), "tiny")
    return checks.Case(getattr(workloads, name), inputs, workloads.WRT[name])


@pytest.mark.heavy
@for_each(map(workload, workloads.WRT))
def test_a_workload_agrees_with_the_cpu_and_leaves_no_loop_to_one_thread(case, device):
    expected = rg.value_and_grad(case.f, case.wrt)(*case.args())
    checks.agree(rg.value_and_grad(case.f, case.wrt, device=device)(*case.args()), expected)
    for argnums in (None, case.wrt):
        report = rg.explain(case.f, *case.args(), argnums=argnums, device=device)
        assert_assembles(report.ptx)
        assert any(note.parallel for note in report.loops)
        assert not any("one-thread kernel;" in note.reason for note in report.loops)
        assert "on the host" not in report.ir


@pytest.mark.heavy(keep=1)
@for_each(map(workload, ["wave", "march", "chain"]))
def test_lanes_through_a_workload(case, device):
    gradient = rg.grad(case.f, case.wrt)(*case.args())
    checks.check_lanes(dataclasses.replace(case, expect=gradient, options={"device": device}))


@pytest.mark.heavy(keep=8)
@for_each(CASES)
def test_a_pitfall(case, device):
    checks.check_gradient(dataclasses.replace(case, options={"device": device}))


@pytest.mark.heavy(keep=2)
@for_each(case for case in CASES[::8] if case.expect is None)
def test_the_other_transforms(case, device):
    case = dataclasses.replace(case, options={"device": device})
    for check in (checks.check_value, checks.check_lanes, checks.check_jvp, checks.check_hvp):
        check(case)


def heat(u, steps):
    v = np.zeros_like(u)
    for _ in range(steps):
        for i in rg.prange(1, len(u) - 1):
            v[i] = u[i] + 0.2 * np.tanh(u[i - 1] - 2 * u[i] + u[i + 1])
        u, v = v, u
    return np.sum(u * u)


@pytest.mark.heavy
def test_a_budget_brings_checkpoints(device):
    u, whole = checks.wiggle(200), rg.explain(heat, np.zeros(200), 60, argnums=0).tape_bytes
    options = {"memory": whole // 4, "device": device}
    assert 0 < rg.explain(heat, u, 60, argnums=0, **options).tape_bytes <= whole // 4
    mine, theirs = u.copy(), u.copy()
    checks.agree(rg.grad(heat, **options)(mine, 60), rg.grad(heat)(theirs, 60))
    checks.agree(mine, theirs)
    with pytest.raises(MemoryError, match="larger memory="):
        rg.grad(heat, memory=100, device=device)(u, 60)


@pytest.mark.heavy
def test_products_are_kernels_and_factorisations_visit_the_host(device):
    def loss(a, b):
        return np.sum(np.linalg.solve(a @ a.T + np.eye(len(a)), b) ** 2)

    args = checks.wiggle((7, 9)), checks.wiggle(7)
    value, gradient = rg.value_and_grad(loss, (0, 1), device=device)(*args)
    checks.agree(value, loss(*args))
    checks.agree(
        gradient, checks.Case(loss, lambda: [*map(np.copy, args)], (0, 1)).gradient(), 1e-6
    )
    ir = rg.explain(loss, *args, device=device).ir
    assert "dgetrf" in ir
    assert "dgemm" not in ir

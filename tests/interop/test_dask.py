"""The waveform example on a real cluster of processes."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import waveform_inversion as example
from distributed import Client, WorkerPlugin

import retrograd as rg

SMALL = ["--size", "24", "--shots", "4", "--iterations", "3"]
value_and_grad = rg.value_and_grad(example.misfit)


@pytest.fixture(scope="module")
def client():
    with Client(**example.local_cluster(2)) as client:
        yield client


@pytest.fixture(scope="module")
def problem():
    truth, _ = example.place(example.shepp_logan(96), 24, fills_square=False)
    survey, simulate = example.ring_survey(len(truth), 8), rg.jit(example.record)
    observed = np.stack([simulate(truth, survey, source) for source in survey.sources])
    return np.full(truth.shape, example.WATER), survey, observed


def assert_same_gradient(client, problem):
    value, gradient = example.spread(client, value_and_grad, *problem)
    expected, expected_gradient = value_and_grad(*problem)
    assert value == pytest.approx(expected, rel=1e-12)
    assert np.abs(gradient - expected_gradient).max() < 1e-12 * np.abs(expected_gradient).max()


def test_the_gradient_is_that_of_one_process(client, problem):
    assert_same_gradient(client, problem)
    assert sum(client.nthreads().values()) <= max(2, rg.get_num_threads())
    assert set(client.run(rg.get_num_threads).values()) == {1}


def test_a_script_on_a_running_cluster_compiles_once_a_worker(client, tmp_path):
    def count_translations(dask_worker):
        from retrograd.dispatch.dispatcher import Dispatcher

        dask_worker.translations, translate = [], Dispatcher._translate
        Dispatcher._translate = lambda *a: dask_worker.translations.append(1) or translate(*a)

    client.run(count_translations)
    flags = [*SMALL, "--scheduler", client.scheduler.address, "--out", tmp_path / "result.png"]
    subprocess.run([sys.executable, example.__file__, *flags], check=True)
    assert list(client.run(lambda dask_worker: len(dask_worker.translations)).values()) == [1, 1]


def test_a_worker_is_killed_midway(client, problem):
    class Killer(WorkerPlugin):
        def transition(self, key, start, finish, **details):
            if os.getpid() == victim and start == "executing":  # its result is lost with it
                os.kill(victim, signal.SIGKILL)

    victim = min(client.run(os.getpid).values())
    client.register_plugin(Killer())
    assert_same_gradient(client, problem)
    assert victim not in client.run(os.getpid).values()


def test_the_workers_flag(tmp_path):
    flags = [*SMALL, "--out", str(tmp_path / "result.png")]
    spread, alone = example.main([*flags, "--workers", "2"]), example.main(flags)
    np.testing.assert_allclose(spread, alone, rtol=1e-8)

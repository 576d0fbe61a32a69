"""Recovers an image of sound speed from the waves that pass through it.

A ring of transducers surrounds the object. Some fire in turn, and all listen. The solver below is
a plain in-place loop; retrograd gives the exact gradient of its misfit by every pixel, and SciPy's
L-BFGS does the rest.

    python waveform_inversion.py [IMAGE.npy] [--size N] [--shots N] [--iterations N] [--out PNG]
                                 [--workers N | --scheduler ADDRESS]

With either of the last two, Dask spreads the shots over processes: pip install "dask[distributed]".
"""

import argparse
import math
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from scipy import ndimage, optimize
from tqdm import tqdm

import retrograd as rg

WATER, FASTEST = 1500.0, 1620.0  # m/s; an image is scaled to this range
COURANT = 0.55  # cells that a wave crosses in a step, in water
WAVELENGTH = 7.0  # cells
BORDER = 14  # cells of absorbing sponge on each side


def record(speed, survey, source):
    """What every receiver hears when one transducer fires."""
    n = len(speed)
    courant2, keep, receivers = survey.courant2(speed), survey.keep, survey.transducers
    before, now = np.zeros((n, n)), np.zeros((n, n))
    traces = np.empty((len(survey.pulse), len(receivers)))
    for t, amplitude in enumerate(survey.pulse):
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                curvature = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1]
                curvature -= 4.0 * now[i, j]
                ahead = 2.0 * now[i, j] - keep[i, j] * before[i, j] + courant2[i, j] * curvature
                before[i, j] = keep[i, j] * ahead
        before, now = now, before
        now[receivers[source, 0], receivers[source, 1]] += amplitude
        for r in range(len(receivers)):
            traces[t, r] = now[receivers[r, 0], receivers[r, 1]]
    return traces


def misfit(speed, survey, observed):
    total = 0.0
    for shot in rg.prange(len(survey.sources)):
        traces = record(speed, survey, survey.sources[shot])
        for t in range(traces.shape[0]):
            for r in range(traces.shape[1]):
                total += 0.5 * (traces[t, r] - observed[shot, t, r]) ** 2
    return total


@dataclass(frozen=True)
class Survey:
    transducers: np.ndarray  # (row, column) of each
    sources: np.ndarray  # which of them fire
    pulse: np.ndarray
    keep: np.ndarray  # the share of a wave that each cell's sponge lets through in a step

    def courant2(self, speed):
        squared = np.empty_like(speed)
        for i in range(speed.shape[0]):
            for j in range(speed.shape[1]):
                squared[i, j] = (COURANT * speed[i, j] / WATER) ** 2
        return squared


def ring_survey(n, shots):
    angles = np.linspace(0, 2 * math.pi, 6 * shots, endpoint=False)
    ring = (n - 1) / 2 + (n / 2 - BORDER - 1) * np.stack([np.sin(angles), np.cos(angles)], axis=1)
    phase = (math.pi * COURANT / WAVELENGTH * np.arange(int(1.1 * n / COURANT)) - 3.5) ** 2
    depth = np.clip(BORDER - np.minimum(np.arange(n), np.arange(n)[::-1]), 0, None) / BORDER
    sponge = np.exp(-0.25 * depth**2)
    ricker = (1 - 2 * phase) * np.exp(-phase)
    sources = np.arange(0, len(angles), 6)
    return Survey(np.rint(ring).astype(np.int64), sources, ricker, np.outer(sponge, sponge))


def shepp_logan(size):
    """The head phantom of Shepp and Logan (1974), with the usual raised contrast."""
    ellipses = [  # level, two semi-axes, centre, degrees
        (1.0, 0.69, 0.92, 0.0, 0.0, 0),
        (-0.8, 0.6624, 0.874, 0.0, -0.0184, 0),
        (-0.2, 0.11, 0.31, 0.22, 0.0, -18),
        (-0.2, 0.16, 0.41, -0.22, 0.0, 18),
        (0.1, 0.21, 0.25, 0.0, 0.35, 0),
        (0.1, 0.046, 0.046, 0.0, 0.1, 0),
        (0.1, 0.046, 0.046, 0.0, -0.1, 0),
        (0.1, 0.046, 0.023, -0.08, -0.605, 0),
        (0.1, 0.023, 0.023, 0.0, -0.606, 0),
        (0.1, 0.023, 0.046, 0.06, -0.605, 0),
    ]
    y, x = np.meshgrid(np.linspace(1, -1, size), np.linspace(-1, 1, size), indexing="ij")
    image = np.zeros((size, size))
    for level, a, b, x0, y0, degrees in ellipses:
        turned = (x - x0 + 1j * (y - y0)) * np.exp(-1j * math.radians(degrees))
        image += level * ((turned.real / a) ** 2 + (turned.imag / b) ** 2 <= 1)
    return image


def load_image(path):
    try:
        image = np.load(path).astype(float)
    except (OSError, ValueError, AttributeError, EOFError) as error:
        raise SystemExit(f"cannot read {path} as a .npy array: {error}") from None
    if image.ndim != 2 or not image.size or not np.isfinite(image).all() or not np.ptp(image):
        raise SystemExit(f"{path} must hold a 2-D array of finite numbers that are not all equal")
    return image


def place(image, size, fills_square):
    """The image as speeds in a bath of water, and the pixels inside the ring of transducers."""
    n = size + 2 * (BORDER + 4)
    side = size / (math.hypot(*image.shape) if fills_square else max(image.shape))
    scaled = ndimage.zoom(ndimage.gaussian_filter(image, 0.4 / side), side, order=1)
    speed = np.full((n, n), WATER)
    top, left = ((n - extent) // 2 for extent in scaled.shape)
    levels = (scaled - image.min()) / np.ptp(image)
    speed[top : top + len(scaled), left : left + scaled.shape[1]] += (FASTEST - WATER) * levels
    offsets = np.arange(n) - (n - 1) / 2
    return speed, np.hypot(offsets[:, None], offsets) <= size / 2 + 1


def one_shot(value_and_grad, speed, survey, observed):
    rg.set_num_threads(1)  # Dask already runs one task on each core
    return value_and_grad(speed, survey, observed)


def spread(client, value_and_grad, speed, survey, observed):
    """`value_and_grad` with a task for each shot. Dask repeats those of a worker that dies."""
    shots = [
        (replace(survey, sources=survey.sources[k : k + 1]), observed[k : k + 1])
        for k in range(len(observed))
    ]
    tasks = [client.submit(one_shot, value_and_grad, speed, *shot, pure=False) for shot in shots]
    values, gradients = zip(*client.gather(tasks), strict=True)
    return sum(values), sum(gradients)


@contextmanager
def misfit_gradient(workers=None, scheduler=None):
    """The misfit's `value_and_grad`: on this process's threads, or on a cluster."""
    value_and_grad = rg.value_and_grad(misfit)
    if not (workers or scheduler):
        yield value_and_grad
        return
    try:
        from distributed import Client
    except ImportError:
        raise SystemExit('a cluster needs Dask: pip install "dask[distributed]"') from None
    with Client(scheduler) if scheduler else Client(**local_cluster(workers)) as client:
        yield partial(spread, client, value_and_grad)


def local_cluster(workers):
    """Dask's settings for processes that share this machine's cores."""
    return {
        "n_workers": workers,
        "threads_per_worker": max(1, rg.get_num_threads() // workers),
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }


def invert(value_and_grad, survey, observed, unknown, iterations):
    """The recovered speeds, and the misfit at the start and after each iteration."""
    speed = np.full(unknown.shape, WATER)
    history = [value_and_grad(speed, survey, observed)[0]]

    def objective(pixels):
        speed[unknown] = WATER * pixels
        value, gradient = value_and_grad(speed, survey, observed)
        return value / history[0], WATER * gradient[unknown] / history[0]

    with tqdm(total=iterations, desc="L-BFGS", unit="step") as progress:

        def advance(intermediate_result):
            history.append(intermediate_result.fun * history[0])
            progress.set_postfix(misfit=f"{intermediate_result.fun:.1e}", refresh=False)
            progress.update()

        found = optimize.minimize(
            objective,
            np.ones(unknown.sum()),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(0.9, 1.2),  # the time step is stable well beyond these
            callback=advance,
            options={"maxiter": iterations, "ftol": 0, "gtol": 0},
        )
    speed[unknown] = WATER * found.x
    return speed, history


def draw(path, truth, found, survey, history):
    figure = Figure(figsize=(12, 3.9), layout="constrained")
    *images, curve = figure.subplots(1, 3)
    for axes, speed, title in zip(images, (truth, found), ("Truth", "Recovered"), strict=True):
        # The root spreads out the faint inner structure.
        shown = axes.imshow(speed, cmap="magma", norm=PowerNorm(0.6, WATER, FASTEST, clip=True))
        axes.plot(*survey.transducers.T[::-1], ".", color="silver", markersize=2)
        axes.plot(*survey.transducers[survey.sources].T[::-1], "*", color="cyan", markersize=6)
        edge = BORDER - 4, len(speed) - BORDER + 3
        axes.set(title=title, xticks=[], yticks=[], xlim=edge, ylim=edge[::-1])
    figure.colorbar(shown, ax=images, label="sound speed (m/s)", shrink=0.9)
    curve.semilogy(np.array(history) / history[0])
    curve.set(title="Misfit, relative to the start", xlabel="L-BFGS iteration")
    curve.grid(alpha=0.3)
    figure.savefig(path, dpi=100)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("image", nargs="?", type=Path, help="a 2-D .npy array; default: a phantom")
    parser.add_argument("--size", type=int, default=128, help="pixels across the image")
    parser.add_argument("--shots", type=int, default=12)
    parser.add_argument("--iterations", type=int, default=30)
    parser.add_argument("--out", type=Path, default=Path("waveform_inversion.png"))
    cluster = parser.add_mutually_exclusive_group()
    cluster.add_argument("--workers", type=int, help="start so many Dask processes here")
    cluster.add_argument("--scheduler", metavar="ADDRESS", help="use a running Dask cluster")
    flags = parser.parse_args(argv)
    if flags.workers is not None and flags.workers < 1:
        parser.error("--workers must be at least 1")
    if min(flags.size - 7, flags.shots, flags.iterations) < 1:
        parser.error("--size must be at least 8, and --shots and --iterations at least 1")

    start = time.perf_counter()
    image = load_image(flags.image) if flags.image else shepp_logan(4 * flags.size)
    truth, unknown = place(image, flags.size, fills_square=bool(flags.image))
    survey = ring_survey(len(truth), flags.shots)
    simulate = rg.jit(record)
    observed = np.stack([simulate(truth, survey, source) for source in survey.sources])
    with misfit_gradient(flags.workers, flags.scheduler) as value_and_grad:
        found, history = invert(value_and_grad, survey, observed, unknown, flags.iterations)
    draw(flags.out, truth, found, survey, history)
    seconds, fall = time.perf_counter() - start, history[0] / history[-1]
    print(f"The misfit fell {fall:,.0f}-fold in {seconds:.0f} s. Wrote {flags.out}")
    return history


if __name__ == "__main__":
    main()

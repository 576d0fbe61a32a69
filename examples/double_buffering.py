"""A bank of filters as a double-buffered GPU pipeline, with no synchronisation written.

    python examples/double_buffering.py

One warp of each block loads the next frame of a signal while another filters the last one. The
compiler gives them "full" and "free" flags in place of barriers, so neither waits for the whole
block. The filters are then fitted on the simulator, which would report any race.
"""

import numpy as np
from scipy.optimize import minimize

import retrograd as rg

FRAME, TAPS = 32, 5


def filtered(signals, taps):
    """Each block filters one channel, a frame at a time."""
    out = np.zeros_like(signals)
    for channel in rg.blocks(len(signals)):
        ring = rg.shared((2, FRAME))
        for frame in range(signals.shape[1]):
            for loader in rg.threads(0, FRAME):
                ring[frame % 2, loader] = signals[channel, frame, loader]
            for worker in rg.threads(FRAME, 2 * FRAME):
                place, total = worker - FRAME, 0.0
                for k in range(TAPS):
                    total += taps[channel, k] * ring[frame % 2, (place - k) % FRAME]
                out[channel, frame, place] = total
    return out


def misfit(taps, signals, target):
    return 0.5 * np.mean((filtered(signals, taps.reshape(-1, TAPS)) - target) ** 2)


def problem(channels=2, frames=6):
    rng = np.random.default_rng(0)
    signals, taps = rng.normal(size=(channels, frames, FRAME)), rng.normal(size=(channels, TAPS))
    target = sum(taps[:, k, None, None] * np.roll(signals, k, -1) for k in range(TAPS))
    return signals, taps, target


def fit(signals, target):
    objective = rg.value_and_grad(misfit, device="cuda-sim")
    start = np.zeros(len(signals) * TAPS)
    return minimize(objective, start, (signals, target), jac=True, tol=1e-9).x.reshape(-1, TAPS)


def main():
    signals, taps, target = problem()
    report = rg.explain(filtered, signals, taps, device="cuda-sim")
    print(f"{len(report.barriers)} barriers, and {report.flag_ids} flags:")
    for flag in report.flags:
        print(f"  line {flag.line}, {flag.reason}")
    print(f"The fitted taps are within {np.abs(fit(signals, target) - taps).max():.0e}.")


if __name__ == "__main__":
    main()

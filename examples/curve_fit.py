"""Fits a predator-prey model to noisy counts, with SciPy's least squares and `rg.jacobian`.

The model is a Runge-Kutta loop that updates its state in place. All six columns of the Jacobian
come from one run of it, as SIMD lanes.

    python curve_fit.py [--samples N] [--out PNG]
"""

import argparse
import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize

import retrograd as rg

NAMES = ("prey at start", "predators at start", "birth", "predation", "death", "conversion")
TRUTH = np.array([30.0, 4.0, 0.55, 0.028, 0.84, 0.026])
GUESS = np.array([22.0, 6.0, 0.7, 0.03, 0.8, 0.02])
YEARS, LONGEST_STEP, NOISE = 24.0, 0.05, 0.1


def growth(state, rates):
    prey, predators = state
    birth, predation, death, conversion = rates
    return np.array(
        [prey * (birth - predation * predators), predators * (conversion * prey - death)]
    )


def simulate(parameters, times):
    """Both populations at each of the times."""
    state, rates = parameters[:2].copy(), parameters[2:]
    history, now = np.empty((len(times), 2)), 0.0
    for k, until in enumerate(times):
        steps = math.ceil((until - now) / LONGEST_STEP)
        for _ in range(steps):
            h = (until - now) / steps
            k1 = growth(state, rates)
            k2 = growth(state + h / 2 * k1, rates)
            k3 = growth(state + h / 2 * k2, rates)
            k4 = growth(state + h * k3, rates)
            state += h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        history[k], now = state, until
    return history


def residuals(logarithms, times, counts):
    """In logarithms, which keeps the parameters positive and makes the errors relative."""
    return np.log(simulate(np.exp(logarithms), times) / counts).ravel()


def fit(times, counts):
    """The parameters, and their relative standard errors."""
    found = optimize.least_squares(
        rg.jit(residuals), np.log(GUESS), jac=rg.jacobian(residuals), args=(times, counts)
    )
    variance = 2 * found.cost / (counts.size - len(GUESS))
    return np.exp(found.x), np.sqrt(variance * np.diag(np.linalg.inv(found.jac.T @ found.jac)))


def draw(path, times, counts, parameters):
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes, fine, run = figure.subplots(), np.linspace(0, YEARS, 500), rg.jit(simulate)
    for k, (name, colour) in enumerate((("prey", "tab:blue"), ("predators", "tab:red"))):
        axes.plot(times, counts[:, k], "o", color=colour, markersize=4, label=f"{name}, counted")
        axes.plot(fine, run(GUESS, fine)[:, k], ":", color=colour, alpha=0.5, label="first guess")
        axes.plot(fine, run(parameters, fine)[:, k], color=colour, label="fit")
    axes.set(xlabel="year", ylabel="population (thousands)", xlim=(0, YEARS), ylim=(0, None))
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=100)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=49, help="counts of each species")
    parser.add_argument("--out", type=Path, default=Path("curve_fit.png"))
    flags = parser.parse_args(argv)
    if flags.samples < 8:
        parser.error("--samples must be at least 8")

    times = np.linspace(0, YEARS, flags.samples)
    noise = np.random.default_rng(0).lognormal(0, NOISE, (len(times), 2))
    counts = simulate(TRUTH, times) * noise
    parameters, errors = fit(times, counts)
    draw(flags.out, times, counts, parameters)
    for name, value, error, truth in zip(NAMES, parameters, errors, TRUTH, strict=True):
        print(f"{name:>18} {value:8.4f} +/- {error:4.1%}   (truth {truth})")
    print(f"Wrote {flags.out}")
    return parameters, errors


if __name__ == "__main__":
    main()

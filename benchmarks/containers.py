"""Gradients of models written with classes and containers, against those with arrays only.

A ratio is the everyday form's time over the array form's. Name models to time only those.
"""

import sys
from functools import partial
from importlib import import_module

import numpy as np
from timing import medians

import retrograd as rg

MODELS = "md_forcefield", "neural_closure", "rigid_tree", "robertson_fit"


def _flat(value):
    value = list(value.values()) if isinstance(value, dict) else value
    is_nested = isinstance(value, tuple | list)
    return np.concatenate([_flat(item) for item in value]) if is_nested else np.ravel(value)


def main():
    for name in sys.argv[1:] or MODELS:
        model = import_module(f"everyday.{name}")
        forms = (model.loss, model.inputs()), (model.array_loss, model.array_inputs())
        runs = [partial(rg.value_and_grad(f, fallback=False), *args) for f, args in forms]
        np.testing.assert_allclose(*(_flat(run()) for run in runs), rtol=1e-6, atol=1e-12)
        everyday, arrays = medians(*runs, rounds=51)
        print(
            f"{name:14} arrays {1e3 * arrays:6.2f} ms, everyday {1e3 * everyday:6.2f} ms,"
            f" {everyday / arrays:.2f}x"
        )


if __name__ == "__main__":
    main()

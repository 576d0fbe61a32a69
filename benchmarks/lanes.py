"""Eight seeds in one batched pullback, beside eight single pullbacks."""

import statistics

import numpy as np
import workloads
from timing import medians

import retrograd as rg

SEEDS = np.arange(1.0, 9.0)


def speed_up(name):
    f, args = getattr(workloads, name), getattr(workloads, f"{name}_inputs")("full")
    _, pullback = rg.vjp(f, *args, argnums=workloads.WRT[name])
    singly, batched = medians(
        lambda: [pullback(seed) for seed in SEEDS], lambda: pullback.batched(SEEDS), rounds=5
    )
    print(f"{name:6} singly {1e3 * singly:6.0f} ms, batched {1e3 * batched:5.0f} ms", flush=True)
    return singly / batched


def main():
    ratios = {name: speed_up(name) for name in ("nbody", "march", "chain")}
    mean = statistics.geometric_mean(ratios.values())
    print(*(f"{name} {ratio:.2f}x," for name, ratio in ratios.items()), f"mean {mean:.2f}x")


if __name__ == "__main__":
    main()

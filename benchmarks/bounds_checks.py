"""What bounds checks cost: the time with them, over the time with `check_bounds=False`."""

from functools import partial

import workloads
from timing import medians

import retrograd as rg


def main():
    print(f"{'':8}{'value':>8}{'gradient':>10}")
    for name, wrt in workloads.WRT.items():
        f, args = getattr(workloads, name), getattr(workloads, f"{name}_inputs")("full")
        ratios = []
        for transform in (rg.jit, partial(rg.value_and_grad, argnums=wrt)):
            runs = (partial(transform(f, check_bounds=on), *args) for on in (True, False))
            checked, unchecked = medians(*runs, rounds=21)
            ratios.append(checked / unchecked)
        print(f"{name:8}{ratios[0]:8.2f}{ratios[1]:10.2f}", flush=True)


if __name__ == "__main__":
    main()

"""Counts and times the sizing of stacks in the gradient of `examples/walking_robot.py`."""

import sys
import time
from pathlib import Path

import numpy as np

import retrograd as rg

sys.path.append(str(Path(__file__).parents[1] / "examples"))


def main():
    from walking_robot import Robot, cost

    robot, start = Robot(5), time.process_time()
    report = rg.explain(cost, np.zeros((3, len(robot.links))), robot, argnums=0)
    seconds = time.process_time() - start
    sizing = report._compiled.derivatives[0].sizing
    print(*(f"{sizing[name]:,} {name}" for name in ("nodes", "cycles", "stacks")), sep=", ")
    print(f"sized in {sizing['microseconds'] / 1000:.1f} ms, of a compilation of {seconds:.1f} s")


if __name__ == "__main__":
    main()

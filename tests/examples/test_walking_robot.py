import numpy as np
import pytest
import walking_robot
from PIL import Image

import retrograd as rg


def test_in_the_air_its_centre_of_mass_falls_freely():
    robot, rng = walking_robot.Robot(3), np.random.default_rng(0)
    q, speeds = rng.normal(0, 0.3, (2, len(robot.links) + 2))
    q[-1], step = 5.0, 1e-4
    change = robot.accelerations(q, speeds, np.zeros(len(robot.links)))
    masses = np.array([link.mass for link in robot.links])

    def centre(time):
        starts, ends = robot.pose(q + time * speeds + time**2 / 2 * change)
        return masses @ (starts + ends) / 2 / masses.sum()

    falling = (centre(step) - 2 * centre(0) + centre(-step)) / step**2
    np.testing.assert_allclose(falling, [0, -walking_robot.GRAVITY], atol=1e-4)


@pytest.mark.heavy
@pytest.mark.optimised
def test_the_robot_learns_to_walk(tmp_path):
    robot, rng = walking_robot.Robot(5), np.random.default_rng(1)
    gait, step = 0.1 * rng.standard_normal((3, 21)), 1e-6 * rng.standard_normal((3, 21))
    cost = rg.jit(walking_robot.cost)
    difference = (cost(gait + step, robot) - cost(gait - step, robot)) / 2
    assert np.vdot(rg.grad(walking_robot.cost)(gait, robot), step) == pytest.approx(
        difference, 1e-4
    )

    frames = walking_robot.main(["--iterations", "40", "--out", str(tmp_path / "walk.gif")])
    assert frames[-1, -2] > 1
    with Image.open(tmp_path / "walk.gif") as film:
        assert film.n_frames == walking_robot.FRAMES

import learn_to_aim


def test_the_network_learns_from_the_simulator(tmp_path):
    misses = learn_to_aim.main(["--steps", "60", "--out", str(tmp_path / "aim.png")])
    assert misses[-1] < misses[0] / 5
    assert (tmp_path / "aim.png").read_bytes().startswith(b"\x89PNG")

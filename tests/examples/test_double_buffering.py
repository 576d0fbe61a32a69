import double_buffering as example
import numpy as np
import pytest

import retrograd as rg


@pytest.mark.heavy
def test_the_pipeline_needs_only_flags_and_recovers_its_taps():
    signals, taps, target = example.problem(frames=3)
    report = rg.explain(example.filtered, signals, taps, device="cuda-sim")
    assert (len(report.barriers), report.flag_ids) == (0, 4)
    np.testing.assert_allclose(example.fit(signals, target), taps, atol=1e-6)

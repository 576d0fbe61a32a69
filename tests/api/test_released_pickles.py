"""Pickles that a release wrote. `version_1.pickle` names modules that have moved since."""

import pickle
from pathlib import Path

import numpy as np
import pytest

X = np.array([0.5, -1.0, 2.0])
WANTED = {
    "jit": X * X,
    "named": X + 1,
    "grad": 3 * X**2,
    "value_and_grad": np.r_[np.sum(X**3), 3 * X**2],
    "hessian": np.diag(6 * X),
    "jacobian": np.diag(2 * X),
    "sparse": np.diag(2 * X),
    "custom": np.diag(4 * X),
    "holding_jvp": 3 * np.sum(X**3),
}


@pytest.mark.parametrize("name", WANTED)
def test_version_1_opens_and_works(name):
    stored = pickle.loads((Path(__file__).parent / "pickles" / "version_1.pickle").read_bytes())
    got = stored[name](X)
    got = np.hstack(got) if isinstance(got, tuple) else got.toarray() if name == "sparse" else got
    np.testing.assert_allclose(got, WANTED[name], rtol=1e-14)

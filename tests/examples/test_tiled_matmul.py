import numpy as np
import tiled_matmul

import retrograd as rg


def test_the_gradient_of_the_tiled_product_is_the_textbook_one():
    a, b, target = tiled_matmul.problem(10, 11, 9)
    residual = a @ b - target
    da, db = rg.grad(tiled_matmul.misfit, argnums=(0, 1), device="cuda-sim")(a, b, target)
    np.testing.assert_allclose(da, residual @ b.T, atol=1e-12)
    np.testing.assert_allclose(db, a.T @ residual, atol=1e-12)
    assert len(rg.explain(tiled_matmul.matmul, a, b, device="cuda-sim").barriers) == 2

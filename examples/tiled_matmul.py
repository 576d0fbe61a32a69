"""A tiled matrix product and its gradient, as a GPU kernel with no barrier written.

    python examples/tiled_matmul.py

The compiler places the barriers of the kernel, and then afresh those of its derivative. Both run
on the simulator, which would report a race if one were missing.
"""

import numpy as np

import retrograd as rg

TILE = 8


def matmul(a, b):
    """Each block computes one tile of the product, and each of its threads one element."""
    (rows, inner), columns = a.shape, b.shape[1]
    product = np.zeros((rows, columns))
    across = -(-columns // TILE)
    for block in rg.blocks(-(-rows // TILE) * across):
        top, left = block // across * TILE, block % across * TILE
        a_tile, b_tile = rg.shared((TILE, TILE)), rg.shared((TILE, TILE))
        total = rg.private(TILE * TILE)
        for start in range(0, inner, TILE):
            for t in rg.threads(TILE * TILE):
                i, j = t // TILE, t % TILE
                a_tile[i, j] = a[top + i, start + j] if top + i < rows and start + j < inner else 0
                b_tile[i, j] = (
                    b[start + i, left + j] if start + i < inner and left + j < columns else 0
                )
            for t in rg.threads(TILE * TILE):
                for k in range(TILE):
                    total[t] += a_tile[t // TILE, k] * b_tile[k, t % TILE]
        for t in rg.threads(TILE * TILE):
            i, j = top + t // TILE, left + t % TILE
            if i < rows and j < columns:
                product[i, j] = total[t]
    return product


def misfit(a, b, target):
    return 0.5 * np.sum((matmul(a, b) - target) ** 2)


def problem(rows=20, inner=19, columns=13):
    rng = np.random.default_rng(0)
    shapes = (rows, inner), (inner, columns), (rows, columns)
    return tuple(rng.standard_normal(shape) for shape in shapes)


def main():
    a, b, target = problem()
    residual = a @ b - target
    for device in ("cpu", "cuda-sim"):
        product = rg.jit(matmul, device=device)(a, b)
        da, db = rg.grad(misfit, argnums=(0, 1), device=device)(a, b, target)
        errors = product - a @ b, da - residual @ b.T, db - a.T @ residual
        print(f"{device}: within {max(np.abs(error).max() for error in errors):.1e} of NumPy")
    print("\nThe barriers of the gradient, forward sweep first:")
    for barrier in rg.explain(misfit, a, b, target, argnums=(0, 1), device="cuda-sim").barriers:
        print(f"  line {barrier.line}, {barrier.reason}")


if __name__ == "__main__":
    main()

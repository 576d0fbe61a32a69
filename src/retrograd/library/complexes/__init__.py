"""Complex numbers, as pairs of floats. `storage` joins the pairs that go back to Python."""

"""Each `draw(seed)` here writes the Python source of one random sample."""

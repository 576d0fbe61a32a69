"""Models written with classes, lists, dicts and exceptions, and again with arrays only."""

import pytest

from retrograd.parallel.lowering import chunks


@pytest.fixture
def eager(monkeypatch):
    """Split even the smallest loop, so that a test's few trips reach every path."""
    monkeypatch.setattr(chunks, "LEAST_WORK", 1e-3)
    monkeypatch.setattr(chunks, "COPY_WORK", 0.0)

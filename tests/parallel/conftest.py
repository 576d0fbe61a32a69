from types import SimpleNamespace

import pytest
from race_detector import run_watched

from retrograd.compiler import pipeline
from retrograd.dispatch import dispatcher
from retrograd.dispatch.recent import Recent
from retrograd.schedule.threads import chunks


@pytest.fixture
def eager(monkeypatch):
    """Split even the smallest loop, so that a test's few trips reach every path."""
    monkeypatch.setattr(chunks, "LEAST_WORK", 1e-3)
    monkeypatch.setattr(chunks, "COPY_WORK", 0.0)


@pytest.fixture
def watched(monkeypatch):
    """Run compiled code under the race detector, and keep its program and its widest launch."""
    seen = SimpleNamespace(program=None, widest=0)

    def compile_program(program, strict_float, parts, linked_as):
        def run(*args):
            results, seen.widest = run_watched(program, *args)
            seen.program = program
            return results

        return SimpleNamespace(functions={program.entry: run}, self_contained=False, timings={})

    monkeypatch.setattr(pipeline, "compile_program", compile_program)
    monkeypatch.setattr(pipeline, "separate", lambda program, *_: (program, []))
    monkeypatch.setattr(dispatcher, "_recent", Recent())
    return seen

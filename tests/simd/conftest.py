import pytest

from retrograd.dispatch import dispatcher
from retrograd.schedule.simd import costs, lockstep


@pytest.fixture
def widened(monkeypatch):
    """Makes every loop that may run in lockstep do so. Gives a list of their lines."""
    lines, plan = [], lockstep._Planner.plan

    def noted(self, loop):
        found = plan(self, loop)
        lines.extend([loop.at.line] if found else [])
        return found

    monkeypatch.setattr(lockstep._Planner, "plan", noted)
    monkeypatch.setattr(lockstep, "WORTHWHILE", 1e9)
    monkeypatch.setattr(lockstep, "LEAST_WORK", 1)
    monkeypatch.setattr(lockstep, "_SMALL_LOSS", lockstep.GROUP)
    monkeypatch.setattr(costs, "suits_llvm", lambda loop: False)
    dispatcher._recent.cache_clear()
    yield lines
    dispatcher._recent.cache_clear()

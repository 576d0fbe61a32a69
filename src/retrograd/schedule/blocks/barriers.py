"""Chooses the fewest sites that meet every cut, and among those the least often executed."""

from collections.abc import Callable, Iterable

from retrograd.schedule.blocks.barrier_sites import Cut

MOST_STATES = 20_000  # beyond this many, the search keeps to its most promising choice


def fewest_sites(cuts: Iterable[Cut], cost: Callable[[int], int]) -> list[int]:
    """Takes the cut that ends first, and tries each of its sites that no other outdoes.

    In straight-line code that leaves one choice at each step, and in a loop a few at the first.
    """
    distinct = set(cuts)
    needed = [cut for cut in distinct if not any(other < cut for other in distinct)]
    solved: dict[tuple[Cut, ...], tuple[int, ...]] = {(): ()}

    def solve(left: tuple[Cut, ...]) -> tuple[int, ...]:
        if left not in solved:
            met = {site: frozenset(cut for cut in left if site in cut) for site in left[0]}
            choices: list[int] = []
            for site in sorted(met, key=lambda site: (-len(met[site]), cost(site), site)):
                if not any(met[site] <= met[c] and cost(c) <= cost(site) for c in choices):
                    choices.append(site)
            answers = (
                (site, *solve(tuple(cut for cut in left if site not in cut)))
                for site in (choices if len(solved) < MOST_STATES else choices[:1])
            )
            solved[left] = min(answers, key=lambda sites: (len(sites), sum(map(cost, sites))))
        return solved[left]

    return sorted(solve(tuple(sorted(needed, key=lambda cut: (max(cut), sorted(cut))))))

"""Orders two groups of warps with flags, so that the rest of the block need not stop.

Note [Channels]. A channel joins loops of a producer to later loops of a consumer in one region.
The producer sets "full" after its loops, and the consumer waits for that before its own. If the
region can run again, the consumer also sets "free" after its loops. In a loop's body the producer
waits for that `depth` trips later, and for the last few once the loop has ended; anywhere else it
waits at once. Trip `k` uses the id numbered `k % depth` of each flag.

So every set has one wait, later in the program's order, for any number of trips: nothing can
deadlock. And neither group reaches an id again before its last use is over, since in between it
has waited for the other flag.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from retrograd.analysis.blocks import is_threads, thread_range
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.schedule.blocks.barrier_sites import BarrierSites, Cut
from retrograd.schedule.blocks.orderings import BlockAccesses, Hazard

FULL, FREE = "full", "free"
USUAL_DEPTH = 2  # where the producer never has to wait for the consumer's sake


@dataclass(eq=False)
class Channel:
    producers: list[Op]  # in source order
    consumers: list[Op]
    hazards: list[Hazard]
    loop: Op | None  # whose body holds them
    repeats: bool
    ids: dict[str, range] = field(default_factory=dict)

    @property
    def groups(self) -> tuple[range, range]:
        return thread_range(self.producers[0]), thread_range(self.consumers[0])

    @property
    def flags(self) -> tuple[str, ...]:
        return (FULL, FREE) if self.repeats else (FULL,)

    @property
    def depth(self) -> int:
        back = (h for h in self.hazards if h.loop is self.loop and h.first.step in self.consumers)
        return min((h.distance for h in back), default=USUAL_DEPTH) if self.loop else 1

    @property
    def span(self) -> tuple[Op, Op]:
        """The first and last ops of its lifetime."""
        return self.loop or self.producers[0], self.loop or self.consumers[-1]

    def attr(self, flag: str) -> ops.Flag:
        setters = self.producers if flag == FULL else self.consumers
        reason = next((h for h in self.hazards if h.first.step in setters), self.hazards[0])
        return ops.Flag(sum(map(len, self.groups)), tuple(self.ids[flag]), reason.conflict)


def suits_flags(hazard: Hazard, sites: BarrierSites) -> bool:
    """Whether it joins separate groups of whole warps, in one region."""
    steps = hazard.first.step, hazard.second.step
    if not all(map(is_threads, steps)) or sites.home[steps[0]] is not sites.home[steps[1]]:
        return False
    one, other = map(thread_range, steps)
    aligned = all(end % ops.WARP == 0 for each in (one, other) for end in (each.start, each.stop))
    return aligned and (one.stop <= other.start or other.stop <= one.start)


def open_channels(hazards: Iterable[Hazard], sites: BarrierSites) -> list[Channel]:
    """Hazards between the same groups share one, while its producers all come first."""
    order = sites.number.__getitem__
    by_steps: dict[tuple[Op, ...], list[Hazard]] = {}
    for hazard in hazards:
        steps = tuple(sorted((hazard.first.step, hazard.second.step), key=order))
        by_steps.setdefault(steps, []).append(hazard)
    channels: list[Channel] = []
    for producer, consumer in sorted(by_steps, key=lambda steps: [*map(order, steps)]):
        region, own = sites.home[producer], by_steps[producer, consumer]
        for channel in channels:
            alike = channel.groups == (thread_range(producer), thread_range(consumer))
            producers = sorted({*channel.producers, producer}, key=order)
            consumers = sorted({*channel.consumers, consumer}, key=order)
            in_order = order(producers[-1]) < order(consumers[0])
            if alike and in_order and sites.home[channel.producers[0]] is region:
                channel.producers, channel.consumers = producers, consumers
                channel.hazards += own
                break
        else:
            owner = sites.owner.get(region)
            loop = owner if owner is not None and owner.code in ops.LOOPS else None
            channels.append(Channel([producer], [consumer], own, loop, bool(sites.loops(producer))))
    return channels


def assign_ids(channels: Sequence[Channel], block: BlockAccesses, barriers: Cut) -> list[Channel]:
    """Gives each flag the first ids that it may use. Returns the channels left without any."""
    served: list[Channel] = []
    for channel in channels:
        rivals = [other for other in served if not _are_apart(other, channel, block, barriers)]
        for flag in channel.flags:
            taken = {number for ids in channel.ids.values() for number in ids}
            for other, (theirs, ids) in ((o, each) for o in rivals for each in o.ids.items()):
                if theirs != flag or not _take_turns(other, channel, block.sites):
                    taken.update(ids)
            free = set(ops.FLAG_IDS) - taken
            runs = (range(first, first + channel.depth) for first in ops.FLAG_IDS)
            if (run := next(filter(free.issuperset, runs), None)) is None:
                break
            channel.ids[flag] = run
        else:
            served.append(channel)
    return [channel for channel in channels if channel not in served]


def _are_apart(a: Channel, b: Channel, block: BlockAccesses, barriers: Cut) -> bool:
    """Whether no block uses both, or a barrier lies on every way from each to the other."""
    sites = block.sites
    if block.exclude_each_other(a.producers[0], b.producers[0]):
        return True
    if _overlap(a, b, sites):
        return False
    cuts = []
    for (_, last), (first, _) in ((a.span, b.span), (b.span, a.span)):
        cuts += [sites.between(last, first)] if sites.follows(last, first) else []
        common = set(sites.loops(last)) & set(sites.loops(first))
        cuts += (sites.around(last, first, loop) for loop in common)
    return all(cut & barriers for cut in cuts)


def _take_turns(a: Channel, b: Channel, sites: BarrierSites) -> bool:
    """Whether the same groups finish with one, its last "free" included, before the other."""
    return a.groups == b.groups and a.repeats and b.repeats and not _overlap(a, b, sites)


def _overlap(a: Channel, b: Channel, sites: BarrierSites) -> bool:
    pairs = (a.span[0], b.span[1]), (b.span[0], a.span[1])
    return all(sites.number[first] <= sites.last(last) for first, last in pairs)

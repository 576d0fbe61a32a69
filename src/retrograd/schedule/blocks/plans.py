"""Decides, as data, what orders each hazard of a block: a barrier, flags, or atomics."""

from dataclasses import dataclass

from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region
from retrograd.schedule.blocks.barrier_sites import Cut
from retrograd.schedule.blocks.barriers import fewest_sites
from retrograd.schedule.blocks.flags import Channel, assign_ids, open_channels, suits_flags
from retrograd.schedule.blocks.orderings import BlockAccesses, Hazard


@dataclass(frozen=True, slots=True)
class SyncPlan:
    barriers: dict[Op | Region, ops.Conflict | None]  # by what follows; None for those of fills
    channels: list[Channel]
    atomic: set[Op]


def plan_block(block: BlockAccesses) -> SyncPlan:
    sites, hazards = block.sites, list(block.hazards())
    ordered = [each for each in hazards if not each.commutes and not each.is_of_fill]

    def cutting(chosen: list[Hazard]) -> Cut:
        return frozenset(fewest_sites((h.cut for h in chosen), lambda site: sites.all[site].cost))

    blocking = [each for each in ordered if not suits_flags(each, sites)]
    while True:
        listed = cutting(blocking)
        channels = open_channels((each for each in ordered if not each.cut & listed), sites)
        if not (unserved := assign_ids(channels, block, listed)):
            break
        blocking += (hazard for channel in unserved for hazard in channel.hazards)

    for_fills = cutting([each for each in hazards if each.is_of_fill and not each.cut & listed])
    barriers: dict[Op | Region, ops.Conflict | None] = {}
    for site in for_fills:
        barriers[sites.all[site].before] = None
    for site in listed:
        reason = next(each for each in blocking if each.cut & listed == {site})
        barriers[sites.all[site].before] = reason.conflict
    racing = (each for each in hazards if each.commutes and not each.cut & (listed | for_fills))
    return SyncPlan(
        barriers, channels, {e.op for each in racing for e in (each.first, each.second)}
    )

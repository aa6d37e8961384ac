"""The engine: (fleet, policy, what is held, now) gives a decision. It reads no clock and changes nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from app.model.errors import Cause
from app.scheduling.filters import Cel, Funnel, candidates_of, filter_fleet
from app.scheduling.fleet import Fleet
from app.scheduling.policy import Policy
from app.scheduling.ranking import Ranking, rank
from app.scheduling.selection import Picker, Refusal, Room, ScorePicker, fit, pick
from app.scheduling.spread import SpreadPicker, topology_of


@dataclass(frozen=True, slots=True)
class Decision:
    selected: dict[str, int]
    """The selected clusters, with their total scores."""
    funnel: Funnel
    ranking: Ranking | None = None
    """None when the placement is misconfigured."""
    refusals: Sequence[Refusal] = ()
    mistakes: Sequence[Cause] = ()


def decide(
    fleet: Fleet,
    policy: Policy,
    held: Collection[str],
    now: float,
    *,
    cel: Cel,
    room: Room | None = None,
    new_spec: bool = False,
    rebalance: bool = False,
) -> Decision:
    """`cel` must have a result for each of the policy's expressions."""
    held_bits = fleet.bits(held)
    if mistakes := policy.all_mistakes(cel):
        # A typo undeploys nothing.
        candidates = candidates_of(fleet, policy)
        kept = candidates & held_bits
        funnel = Funnel(candidates, kept, kept, {}, 0)
        return Decision(dict.fromkeys(fleet.names_in(kept), 0), funnel, mistakes=mistakes)

    funnel = filter_fleet(fleet, policy, held_bits, now, cel)
    ranking = rank(fleet, policy, funnel, held_bits, now, rebalance=rebalance)
    available = len(ranking.slots)
    wanted = available if policy.count is None else min(policy.count, available)

    def new_picker() -> Picker:
        if not policy.constraints:
            return ScorePicker(ranking, wanted)
        return SpreadPicker(ranking, topology_of(fleet, policy.constraints, funnel.passing, ranking.slots))

    if wanted and any(constraint.strict or wanted < available for constraint in policy.constraints):
        # Skew evicts nothing, so the constraints choose only the additions.
        staying = ranking.held[:0] if new_spec or rebalance else ranking.held
        best_first = staying[np.argsort(-ranking.keys[staying])]
        positions = pick(new_picker(), best_first[:wanted].tolist(), wanted)
    else:
        positions = ranking.best(wanted)

    refusals: list[Refusal] = []
    if room is not None and positions:
        positions, refusals = fit(fleet, ranking, funnel.passing, positions, new_picker, room)
    names = [fleet.names[slot] for slot in ranking.slots[positions].tolist()]
    return Decision(
        dict(zip(names, ranking.totals[positions].tolist(), strict=True)), funnel, ranking, refusals
    )

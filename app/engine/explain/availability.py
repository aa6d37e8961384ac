"""Whether the clusters that a placement holds can run it, in the words of its condition PlacementAvailable."""

from collections.abc import Collection

from app.engine.bits import Bits
from app.engine.facts import Taint
from app.engine.fleet import Fleet
from app.model.names import UNREACHABLE_TAINT
from app.model.placements import Verdict
from app.model.wording import few

AVAILABLE = Verdict("True", "ClustersAvailable", "None of its clusters is down or unready")
MOST_NAMED = 10
_BRAKED = Taint(UNREACHABLE_TAINT, "", "NoSelectIfNew")


def braked(fleet: Fleet) -> Bits:
    return fleet.tainted.get(_BRAKED, 0)


def availability(fleet: Fleet, held: Collection[str], unready: Collection[str]) -> Verdict:
    if not ((names := fleet.down_among(held)) or unready):
        return AVAILABLE
    down = fleet.bits(names)
    silent = down & braked(fleet)
    troubles = [
        ("ClustersDown", "down", fleet.names_in(down & ~silent)),
        ("HeldByBrake", "silent and held by the brake", fleet.names_in(silent)),
        ("ReportedUnready", "reported unready", [each for each in unready if not fleet.contains(down, each)]),
    ]
    found = [each for each in troubles if each[2]]
    parts = "; ".join(f"{what}: {few(sorted(names), most=MOST_NAMED)}" for _, what, names in found)
    well = len(held) - sum(len(names) for _, _, names in found)
    return Verdict("False", found[0][0], f"{well} of its {len(held)} clusters can run it; {parts}")

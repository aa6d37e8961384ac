"""Whether each placement's pods on a cluster are ready, which paces its moves."""

import time
from collections.abc import AsyncIterable, Callable

from app.model.objects import Json, Key, dig, has_condition, is_terminating

REMEMBERED_SECONDS = 3600


class Readiness:
    """It remembers the placements that it has seen, so that it can say when their pods are gone."""

    def __init__(self) -> None:
        self._seen: dict[Key, float] = {}

    async def of(self, pods: AsyncIterable[Json], placement_of: Callable[[Json], Key]) -> dict[Key, bool]:
        ready: dict[Key, bool] = {}
        async for pod in pods:
            # A pod that has ended or is on its way out will never be ready again, and has been replaced.
            if not (is_terminating(pod) or dig(pod, "status", "phase") in ("Succeeded", "Failed")):
                key = placement_of(pod)
                ready[key] = ready.get(key, True) and has_condition(pod, "Ready")
        now = time.monotonic()
        self._seen = {key: at for key, at in self._seen.items() if now - at < REMEMBERED_SECONDS}
        self._seen |= dict.fromkeys(ready, now)
        return {key: ready.get(key, False) for key in self._seen}

"""Tells a cluster that is down from an agent that has lost its network, by whether other clusters answer."""

import asyncio
import random
from collections.abc import Callable, Sequence

from app.agent.members import Member
from app.client.api import RequestError
from app.model.names import is_loopback

MOST_ASKED = 15
ANSWER_SECONDS = 3


class Witnesses:
    def __init__(self, members: Sequence[Member], is_up: Callable[[Member], bool]) -> None:
        self._members, self._is_up = members, is_up
        self._next: dict[bool, asyncio.Task[dict[str, bool]]] = {}
        self._turn = asyncio.Lock()

    async def answer(self, suspect: Member) -> bool:
        """Whether at least half of the other clusters that were up answer now. With no other, it is False.

        Those on this machine's loopback need no network, so they speak only for each other.
        """
        is_local = is_loopback(suspect.api.server)
        if is_local not in self._next:
            self._next[is_local] = asyncio.create_task(self._ask(is_local))
        answers = await asyncio.shield(self._next[is_local])
        others = [answered for name, answered in answers.items() if name != suspect.name]
        return any(others) and 2 * sum(others) >= len(others)

    async def _ask(self, local_too: bool) -> dict[str, bool]:
        """Suspects share a round of questions, but only one that begins after their own failure."""
        async with self._turn:
            del self._next[local_too]
            able = [
                each
                for each in self._members
                if self._is_up(each) and (local_too or not is_loopback(each.api.server))
            ]
            asked = random.sample(able, min(len(able), MOST_ASKED))
            answers = await asyncio.gather(*map(_answers, asked))
            return {member.name: answer for member, answer in zip(asked, answers, strict=True)}


async def _answers(member: Member) -> bool:
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            await member.api.get("/version")
    except TimeoutError:
        return False
    except RequestError as error:
        return error.code in (401, 429)  # a proxy in between gives other refusals by itself
    return True

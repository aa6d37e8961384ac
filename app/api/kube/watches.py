"""Watches. Each follows the mirror's recent changes from a cursor of its own, and queues nothing."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

import orjson
from starlette.responses import Response

from app.api.access.view import View
from app.api.kube.exchange import Exchange
from app.api.kube.filters import Filter
from app.api.kube.paging import Position, reached
from app.api.kube.reads import selected
from app.api.kube.streams import PIECE_BYTES, Stream, runs
from app.model.errors import ApiError, BadRequest, Expired, Unauthorized
from app.model.kinds import BINDING, CLUSTER_SET, TOKEN, Kind
from app.model.objects import Json
from app.store.records import Change, Record

BOOKMARK_SECONDS = 60.0
LONGEST_SECONDS = 3600
PAUSE_PER_WATCH = 0.00025
"""After it has sent, a watch rests this long for each open one. Many then wake less often, and send more."""


def event(type: bytes, json: bytes) -> bytes:
    return b'{"type":"%b","object":%b}\n' % (type, json)


class Watch:
    def __init__(self, exchange: Exchange) -> None:
        self.call, _, target, query = exchange
        self.mirror, self.kind = self.call.store.mirror, target.kind
        self.wanted, self.form = Filter(target, query), exchange.form()
        self.cursor = query.number("resourceVersion")
        self.seconds = query.number("timeoutSeconds") or LONGEST_SECONDS
        self.bookmarks = query.flag("allowWatchBookmarks")
        self.marks_start = query.flag("sendInitialEvents")
        self.lists = self.marks_start if "sendInitialEvents" in query else not self.cursor
        match = "NotOlderThan" if "sendInitialEvents" in query else ""
        if query.get("resourceVersionMatch", "") != match:
            raise BadRequest(
                "a watch takes sendInitialEvents and resourceVersionMatch=NotOlderThan only together"
            )
        if query.get("continue"):
            raise BadRequest("a watch resumes from a resourceVersion, and takes no continue")

    def sources(self) -> tuple[Kind, ...]:
        """The kinds whose changes may bring events."""
        return (self.kind,)

    async def existing(self) -> list[Record]:
        """The objects as of the cursor."""
        return list(selected(self.call, self.kind, self.wanted, Position(self.cursor)))

    async def news(self) -> AsyncGenerator[bytes, None]:
        """The events after the cursor, which it moves."""
        view, head = self.call.view(), self.mirror.revision
        if not view.everything:
            self._check_sets(view)
        piece: list[bytes] = []
        size = 0
        for change in self.mirror.changes_after(self.kind, self.cursor):
            if self.wanted.covers(change.record):
                piece += self._events(change, view)
                size += len(change.record.json)
                if size >= PIECE_BYTES:
                    # The view may not outlast the sending. What is left is for the next round.
                    head = change.revision
                    break
        self.cursor = head
        if piece:
            yield b"".join(piece)

    def _events(self, change: Change, view: View) -> Iterator[bytes]:
        old, new = change.old, change.new
        if self.wanted.selects or not view.everything:
            old, new = self._shown(old, view), self._shown(new, view)
        if new:
            yield event(b"MODIFIED" if old else b"ADDED", self.form.one(new))
        elif old:
            body = self.mirror.parsed(old).body if old is change.old else old.body
            body = {**body, "metadata": {**body["metadata"], "resourceVersion": str(change.revision)}}
            last = Record(self.kind, *old.key, change.revision, old.created, orjson.dumps(body), body)
            yield event(b"DELETED", self.form.one(last))

    def _shown(self, record: Record | None, view: View) -> Record | None:
        seen = record and view.record(self.mirror.parsed(record))
        return seen if seen and self.wanted(seen) else None

    def _check_sets(self, view: View) -> None:
        """A change of binding or set shows or hides objects that did not change, so no event could say it."""
        if self.kind is BINDING:
            return
        for kind in (BINDING, CLUSTER_SET):
            for change in self.mirror.changes_after(kind, self.cursor):
                record = change.record
                mine = view.namespace(record.namespace) if kind is BINDING else view.cluster_set(record.name)
                if (mine or (kind is CLUSTER_SET and not change.new)) and self._redefines(change):
                    raise Expired("the cluster sets that you can see have changed; list again")

    def _redefines(self, change: Change) -> bool:
        if not (change.old and change.new):
            return True
        old, new = (self.mirror.parsed(each).body["metadata"] for each in (change.old, change.new))
        return bool(old["generation"] != new["generation"])

    def _bookmark(self, **more: Json) -> bytes:
        return event(
            b"BOOKMARK", orjson.dumps(self.form.bookmark({"resourceVersion": str(self.cursor), **more}))
        )

    async def _start(self) -> AsyncGenerator[bytes, None]:
        if not reached(self.cursor, self.mirror.revision) or self.lists:
            self.cursor = self.mirror.revision
        for run in runs(await self.existing() if self.lists else ()):
            self._check_token()
            yield b"".join(event(b"ADDED", self.form.one(record)) for record in run)
        if self.marks_start and self.bookmarks:
            yield self._bookmark(annotations={"k8s.io/initial-events-end": "true"})

    def _check_token(self) -> None:
        if not self.call.caller.is_valid(self.mirror.objects):
            raise Unauthorized("the token is no longer valid")

    async def _follow(self, wake: asyncio.Event) -> AsyncGenerator[bytes, None]:
        loop, expires = asyncio.get_running_loop(), getattr(self.call.caller, "expires", None)
        end = loop.time() + self.seconds
        while loop.time() < end and not self.mirror.closed:
            left = min(
                BOOKMARK_SECONDS, end - loop.time(), expires - time.time() if expires else self.seconds
            )
            alarm = loop.call_later(left, wake.set)
            due = loop.time() + left - 0.002  # timers are rounded to a millisecond
            try:
                while True:
                    wake.clear()
                    self._check_token()
                    head = self.mirror.revision
                    async with aclosing(self.news()) as news:
                        async for piece in news:
                            yield piece
                    if loop.time() >= due or self.mirror.closed:
                        break
                    if self.cursor < head:
                        await asyncio.sleep(0)
                        continue
                    if self.mirror.watches > 4:
                        await asyncio.sleep(min(0.25, self.mirror.watches * PAUSE_PER_WATCH))
                    await wake.wait()
            finally:
                alarm.cancel()
            if self.bookmarks:
                yield self._bookmark()
            if due + 0.01 >= end:
                return

    async def pieces(self) -> AsyncGenerator[bytes, None]:
        wake = asyncio.Event()
        kinds = {TOKEN, *self.sources(), *(() if self.call.view().everything else (BINDING, CLUSTER_SET))}
        for kind in kinds:
            self.mirror.subscribe(kind, wake)
        self.mirror.watches += 1
        try:
            for stage in (self._start(), self._follow(wake)):
                async with aclosing(stage):
                    async for piece in stage:
                        yield piece
        except ApiError as error:
            yield event(b"ERROR", orjson.dumps(error.status()))
        finally:
            self.mirror.watches -= 1
            for kind in kinds:
                self.mirror.unsubscribe(kind, wake)

    def response(self) -> Response:
        if not (self.cursor or self.lists):
            self.cursor = self.mirror.revision  # "from now" is the request, and not the first piece
        return Stream(self.pieces())


async def watch(exchange: Exchange) -> Response:
    return Watch(exchange).response()

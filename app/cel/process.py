"""Starts the worker when it is needed, and talks to it.

When the worker dies, this decides whether the expression was the cause.
"""

import asyncio
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson

from app.cel import limits
from app.cel.reads import Reads
from app.model.errors import Unavailable
from app.model.objects import Json

SILENT_SECONDS = 60.0
IDLE_SECONDS = 300.0
_CRASHES = (-signal.SIGABRT, -signal.SIGSEGV, -signal.SIGBUS, -signal.SIGILL, -signal.SIGTRAP)


class Unusable(Exception):
    """The expression is at fault. The message says how."""


class TooCostly(Unusable):
    def __init__(self, why: str, begun: int) -> None:
        super().__init__(f"too costly: {why}")
        self.why, self.begun = why, begun
        """How many inputs it had begun on. With none, it was compiling."""


class Verdict(NamedTuple):
    matches: bool = False
    seconds: float = 0.0
    costly: str | None = None
    """The limit that the expression broke on this cluster."""


class WorkerAway(Unavailable):
    """The worker failed for a reason that is not the expression's, so the request can be repeated."""


class Worker:
    def __init__(self) -> None:
        self.process: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._idle: asyncio.TimerHandle | None = None
        self._progress: io.FileIO | None = None

    async def describe(self, text: str) -> Reads:
        answer = await self._ask({"text": text})
        from app.cel.fields import unknown_field  # it loads protobuf

        if why := unknown_field(map(tuple, answer["fields"])):
            raise Unusable(why)
        scores = None if None in answer["scores"] else frozenset(answer["scores"])
        return Reads(frozenset(map(tuple, answer["reads"])), scores)

    async def evaluate(self, text: str, inputs: Sequence[bytes]) -> dict[bytes, Verdict]:
        """Verdicts for at least one of the inputs."""
        try:
            answer = await self._ask({"text": text, "inputs": list(map(orjson.Fragment, inputs))})
        except TooCostly as fault:
            if not fault.begun:
                raise
            return {inputs[fault.begun - 1]: Verdict(costly=fault.why)}
        return {each: Verdict(*verdict) for each, verdict in zip(inputs, answer["verdicts"], strict=False)}

    async def close(self) -> None:
        if process := self._stop():
            await process.wait()

    async def _ask(self, request: Json) -> Json:
        async with self._turn:
            # Running out of memory is the expression's doing only if a fresh worker goes the same way.
            for _ in range(2):
                answer = await self._exchange(request)
                begun = len(self._progress.readall() or b"") if self._progress else 0
                if not (answer in _CRASHES or (isinstance(answer, dict) and "memory" in answer)):
                    break
                await self.close()
            else:
                raise TooCostly(f"it needs more than {limits.MEMORY_BYTES >> 20} MiB of memory", begun)
        if answer == -signal.SIGPROF:
            step = f"{limits.CLUSTER_SECONDS} s for one cluster" if begun else "1 s to compile"
            raise TooCostly(f"it takes more than {step}", begun)
        if isinstance(answer, int):
            raise WorkerAway(f"the CEL worker ended with status {answer}")
        if "costly" in answer:
            raise TooCostly(answer["costly"], begun)
        if "mistake" in answer:
            raise Unusable(answer["mistake"])
        return answer

    async def _exchange(self, request: Json) -> Json | int:
        """The answer, or the status with which the worker ended."""
        if self._idle:
            self._idle.cancel()
        try:
            async with asyncio.timeout(SILENT_SECONDS):
                alive = self.process and self.process.returncode is None
                process = self.process if self.process and alive else await self._start()
                assert process.stdin and process.stdout
                process.stdin.write(orjson.dumps(request) + b"\n")
                if not (line := await process.stdout.readline()).endswith(b"\n"):
                    return await process.wait()
        except BaseException as fault:
            # Stop the worker, or a late answer would be taken for the answer to the next request.
            self._stop()
            if isinstance(fault, OSError | RuntimeError):
                raise WorkerAway(f"the CEL worker does not answer: {fault!r}") from fault
            raise
        self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._stop)
        answer: Json = orjson.loads(line)
        return answer

    async def _start(self) -> asyncio.subprocess.Process:
        # -P and this path make the worker import the hub's own code, and not what is in the working directory.
        path = os.pathsep.join(filter(None, (str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH"))))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("BERTH_")}
        self._stop()
        ours, theirs = os.pipe()
        os.set_blocking(ours, False)
        self._progress = io.FileIO(ours)
        try:
            process = self.process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "app.cel.worker", str(theirs)),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                pass_fds=[theirs],
                env={**environment, "PYTHONPATH": path},
                start_new_session=True,
                limit=2**24,
            )
        finally:
            os.close(theirs)
        assert process.stdout
        if not await process.stdout.readline():
            raise WorkerAway(f"the CEL worker did not start; its status is {await process.wait()}")
        return process

    def _stop(self) -> asyncio.subprocess.Process | None:
        process, self.process = self.process, None
        if self._progress:
            self._progress.close()
            self._progress = None
        if self._idle:
            self._idle.cancel()
        if process and process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
        return process

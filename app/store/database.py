"""Connections to PostgreSQL: a pool for occasional queries, and dedicated links for the hot paths."""

import re
from typing import Any

import asyncpg
from sqlalchemy import CursorResult, Executable
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import create_async_engine

from app.model.errors import Unavailable

CONNECT_SECONDS = 3
COMMAND_SECONDS = 30
FAULTS = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    DBAPIError,
    PoolTimeout,
    OSError,
)


class CannotStart(Exception):
    """Something that the operator has to mend. The message says what."""


class DatabaseAway(Unavailable):
    """The message names no address or user, since any caller may see it. The cause has the details."""

    def __init__(self) -> None:
        super().__init__("the database is unavailable; a write that was under way may or may not be stored")


class Database:
    def __init__(self, url: str) -> None:
        # asyncpg reads libpq's spellings, such as postgres:// and sslmode=, which SQLAlchemy does not.
        self.url = re.sub(r"^(postgres(?:ql)?)\+\w+:", r"\1:", url)
        self.engine = create_async_engine(
            "postgresql+asyncpg://", async_creator=self.connect, pool_size=2, max_overflow=6, pool_timeout=5
        )
        self._autocommit = self.engine.execution_options(isolation_level="AUTOCOMMIT")

    async def connect(self) -> asyncpg.Connection:
        return await asyncpg.connect(
            self.url,
            timeout=CONNECT_SECONDS,
            command_timeout=COMMAND_SECONDS,
            server_settings={"application_name": "berth"},
        )

    async def run(self, statement: Executable) -> CursorResult[*tuple[Any, ...]]:
        """One statement, which commits by itself: a process that freezes holds no lock."""
        try:
            async with self._autocommit.connect() as connection:
                return await connection.execute(statement)
        except FAULTS as fault:
            raise DatabaseAway from fault

    async def close(self) -> None:
        await self.engine.dispose()


class Link:
    """One connection for one task at a time. It is dropped on any fault, and opened again when next used."""

    def __init__(self, database: Database, purpose: str, set_up: str = "") -> None:
        self._database = database
        self._set_up = f"SET application_name = 'berth {purpose}'; {set_up}"
        self._connection: asyncpg.Connection | None = None

    @property
    def server_pid(self) -> int | None:
        return self._connection.get_server_pid() if self._connection else None

    async def __aenter__(self) -> asyncpg.Connection:
        if self._connection is None or self._connection.is_closed():
            try:
                self._connection = await self._database.connect()
                await self._connection.execute(self._set_up)
            except BaseException as fault:
                await self.__aexit__(None, fault, None)
                raise
        return self._connection

    async def __aexit__(self, _type: object, fault: BaseException | None, _traceback: object) -> None:
        if fault is not None:
            self.close()
        if isinstance(fault, FAULTS):
            raise DatabaseAway from fault

    def close(self) -> None:
        if self._connection is not None:
            self._connection.terminate()
            self._connection = None

"""Brings the schema up to date at start."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from app.store.database import FAULTS, CannotStart, Database

_PACKAGE = Path(__file__).parent.parent
# In a wheel the migrations lie inside the package, and in a checkout beside it.
MIGRATIONS = (
    _PACKAGE / "_migrations" if (_PACKAGE / "_migrations").is_dir() else _PACKAGE.parent / "migrations"
)
_LOCK = int.from_bytes(b"berth")


async def migrate(database: Database) -> None:
    try:
        async with database.engine.begin() as connection:
            await connection.run_sync(_upgrade)
    except (*FAULTS, ValueError) as fault:
        raise CannotStart(f"cannot use the database: {getattr(fault, 'orig', None) or fault!s}") from fault


def _upgrade(connection: Connection) -> None:
    connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    found = MigrationContext.configure(connection).get_current_revision()
    if found is not None and found not in known:
        raise CannotStart(
            f"the database has schema {found}, newer than this Berth's {max(known)}; upgrade Berth"
        )
    command.upgrade(config, "head")

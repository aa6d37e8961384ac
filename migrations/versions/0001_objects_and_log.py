"""Objects, their log, the lease, decision history and the fleet's reports."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "head",
        sa.Column("id", sa.SmallInteger, primary_key=True, autoincrement=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("compacted", sa.BigInteger, nullable=False),
        sa.Column("scheduled_revision", sa.BigInteger, nullable=False),
        sa.Column("scheduled_time", sa.Double, nullable=False),
    )
    op.execute("INSERT INTO head VALUES (1, 0, 0, 0, 0)")
    op.create_table(
        "objects",
        sa.Column("kind", sa.Text(collation="C"), primary_key=True),
        sa.Column("namespace", sa.Text(collation="C"), primary_key=True),
        sa.Column("name", sa.Text(collation="C"), primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("created", sa.BigInteger, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "changes",
        sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("namespace", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("created", sa.BigInteger, nullable=False),
        sa.Column("body", sa.Text),
        sa.Column("old_revision", sa.BigInteger),
        sa.Column("old_body", sa.Text),
    )
    # Rows up to a page long stay uncompressed: compressing them costs more than writing them.
    op.execute("ALTER TABLE objects SET (toast_tuple_target = 8160)")
    op.execute("ALTER TABLE changes SET (toast_tuple_target = 8160)")
    op.create_table(
        "lease",
        sa.Column("id", sa.SmallInteger, primary_key=True, autoincrement=False),
        sa.Column("holder", sa.Text),
        sa.Column("expires", sa.DateTime(timezone=True), nullable=False),
    )
    op.execute("INSERT INTO lease VALUES (1, NULL, now())")
    op.create_table(
        "history",
        sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("namespace", sa.Text(collation="C"), nullable=False),
        sa.Column("name", sa.Text(collation="C"), nullable=False),
        sa.Column("uid", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_index("history_by_placement", "history", ["namespace", "name", "revision"])
    op.create_table(
        "heartbeats",
        sa.Column("cluster", sa.Text(collation="C"), primary_key=True),
        sa.Column("heard", sa.Double, nullable=False),
        prefixes=["UNLOGGED"],
    )
    op.create_table(
        "usage",
        sa.Column("cluster", sa.Text(collation="C"), primary_key=True),
        sa.Column("reported", sa.Double, nullable=False),
        sa.Column("report", JSONB, nullable=False),
        prefixes=["UNLOGGED"],
    )
    op.create_table(
        "brake",
        sa.Column("id", sa.SmallInteger, primary_key=True, autoincrement=False),
        sa.Column("engaged", sa.Boolean, nullable=False),
    )
    op.execute("INSERT INTO brake VALUES (1, false)")

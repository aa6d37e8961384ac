"""The schema. A change here needs a migration."""

from sqlalchemy import BigInteger, Column, DateTime, Double, Index, MetaData, SmallInteger, Table, Text

metadata = MetaData()

# One row. Every batch updates it, and that puts all writes in one order.
head = Table(
    "head",
    metadata,
    Column("id", SmallInteger, primary_key=True, autoincrement=False),
    Column("revision", BigInteger, nullable=False),
    Column("compacted", BigInteger, nullable=False),
    Column("scheduled_revision", BigInteger, nullable=False),
    Column("scheduled_time", Double, nullable=False),
)

# Bodies are text: nothing queries into them, and jsonb is slower to write.
objects = Table(
    "objects",
    metadata,
    Column("kind", Text(collation="C"), primary_key=True),
    Column("namespace", Text(collation="C"), primary_key=True),
    Column("name", Text(collation="C"), primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("body", Text, nullable=False),
)

# The old version is there too: watches with selectors and the scheduler judge a change by both.
changes = Table(
    "changes",
    metadata,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("kind", Text, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("body", Text),
    Column("old_revision", BigInteger),
    Column("old_body", Text),
)

# One row: the replica that runs the controllers.
lease = Table(
    "lease",
    metadata,
    Column("id", SmallInteger, primary_key=True, autoincrement=False),
    Column("holder", Text),
    Column("expires", DateTime(timezone=True), nullable=False),
)

history = Table(
    "history",
    metadata,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("namespace", Text(collation="C"), nullable=False),
    Column("name", Text(collation="C"), nullable=False),
    Column("uid", Text, nullable=False),
    Column("body", Text, nullable=False),
    Index("history_by_placement", "namespace", "name", "revision"),
)

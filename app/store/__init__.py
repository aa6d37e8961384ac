"""PostgreSQL, the writer, the event bus and the in-memory mirror."""

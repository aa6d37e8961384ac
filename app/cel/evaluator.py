class Evaluator:
    """One for each replica."""

    async def close(self) -> None:
        pass

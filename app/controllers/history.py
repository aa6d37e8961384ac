from app.store.store import Store


async def run(store: Store, leader: str) -> None:
    pass

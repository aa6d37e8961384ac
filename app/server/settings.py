from dataclasses import dataclass
from pathlib import Path

from app.model.options import HubOptions


@dataclass(frozen=True)
class Settings:
    data_dir: Path
    database_url: str | None
    host: str
    port: int
    tls_port: int
    options: HubOptions

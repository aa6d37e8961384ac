"""Immutable values for the paths that every run takes. They are several times cheaper than named tuples to make."""

from typing import TYPE_CHECKING, dataclass_transform

import msgspec

if TYPE_CHECKING:
    from dataclasses import replace as replace  # mypy checks the fields of this one
else:
    from msgspec.structs import replace as replace


@dataclass_transform(frozen_default=True)
class Value(msgspec.Struct, frozen=True):
    pass

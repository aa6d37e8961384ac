"""Kubernetes quantities ("500m", "2Gi", "1e3") as exact whole milli-units."""

import math
import re
from fractions import Fraction
from functools import lru_cache

LONGEST = 64
LARGEST_EXPONENT = 64

_BINARY = {suffix + "i": 1024**power for power, suffix in enumerate("KMGTPE", 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_split = re.compile(
    r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:([KMGTPE]i)|[eE]([+-]?[0-9]+)|([numkMGTPE]?))"
).fullmatch


def parse_quantity(value: str | int | float) -> int:
    """Milli-units, rounded away from zero as Kubernetes does. Raises ValueError with the cause."""
    return _parse(str(value).strip())


@lru_cache(maxsize=4096)
def _parse(text: str) -> int:
    if len(text) > LONGEST:
        raise ValueError(f"a quantity may have at most {LONGEST} characters")
    if not (parts := _split(text)):
        raise ValueError("must be a quantity such as 2, 500m, 1.5G or 4Gi")
    number, binary, exponent, decimal = parts.groups()
    if exponent and abs(int(exponent)) > LARGEST_EXPONENT:
        raise ValueError(f"a quantity's exponent may be at most {LARGEST_EXPONENT}")
    scale = _BINARY[binary] if binary else Fraction(10) ** (int(exponent) if exponent else _DECIMAL[decimal])
    milli = Fraction(number) * scale * 1000
    return math.ceil(milli) if milli > 0 else math.floor(milli)

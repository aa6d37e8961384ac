"""Kubernetes quantities ("500m", "2Gi", "1e3") as exact whole milli-units."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import Literal

LONGEST = 64
LARGEST_EXPONENT = 64

Notation = Literal["decimal", "binary", "exponent"]

_BINARY = {suffix + "i": 1024**power for power, suffix in enumerate("KMGTPE", 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SUFFIXES = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_split = re.compile(
    r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:([KMGTPE]i)|[eE]([+-]?[0-9]+)|([numkMGTPE]?))"
).fullmatch


def parse_quantity(value: str | int | float) -> int:
    """Milli-units, rounded away from zero as Kubernetes does. Raises ValueError with the cause."""
    if len(text := str(value).strip()) > LONGEST:
        raise ValueError(f"a quantity may have at most {LONGEST} characters")
    return parse_sum(text)


@lru_cache(maxsize=4096)
def parse_sum(text: str) -> int:
    """For an amount that the hub added up, which may be longer than any that a user can write."""
    if not (parts := _split(text)):
        raise ValueError("must be a quantity such as 2, 500m, 1.5G or 4Gi")
    number, binary, exponent, decimal = parts.groups()
    if exponent and abs(int(exponent)) > LARGEST_EXPONENT:
        raise ValueError(f"a quantity's exponent may be at most {LARGEST_EXPONENT}")
    power = int(exponent) if exponent else _DECIMAL[decimal or ""]
    # Fractions are slow, and most quantities need none.
    scale = _BINARY[binary] if binary else 10**power if power >= 0 else Fraction(1, 10**-power)
    milli = (Fraction(number) if "." in number else int(number)) * scale * 1000
    return int(math.ceil(milli) if milli > 0 else math.floor(milli))


def format_quantity(milli: int, notation: Notation = "decimal") -> str:
    """Kubernetes' canonical spelling: no fraction, and the largest suffix that loses nothing."""
    if not milli:
        return "0"
    if notation == "binary":
        for suffix, scale in reversed(_BINARY.items()):
            if milli % (scale * 1000) == 0:
                return f"{milli // (scale * 1000)}{suffix}"
    number, exponent = milli, -3
    while number % 1000 == 0 and (exponent < _DECIMAL["E"] or notation == "exponent"):
        number, exponent = number // 1000, exponent + 3
    if notation == "exponent" and exponent:
        return f"{number}e{exponent}"
    return f"{number}{_SUFFIXES[exponent]}"


def notation_of(value: str | int | float) -> Notation:
    """For a valid quantity."""
    parts = _split(str(value).strip())
    return "binary" if parts and parts[2] else "exponent" if parts and parts[3] else "decimal"


def canonical_quantity(value: str | int | float) -> str:
    """As Kubernetes stores it: "1.5Gi" becomes "1536Mi"."""
    milli = parse_quantity(value)
    text = format_quantity(milli, notation_of(value))
    # The result must parse again, and a long number with a large suffix would not.
    return text if len(text) <= LONGEST and _is_in_range(text) else str(value).strip()


def _is_in_range(text: str) -> bool:
    return int(text.partition("e")[2] or 0) <= LARGEST_EXPONENT

"""The fuzzer's targets hold for their seeds, for every cut of them, and for what the fuzzer has found."""

import pytest

from tests.fuzz.targets import SEEDS, TARGETS

FOUND = {}


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_takes_or_refuses_each_input(name):
    target = TARGETS[name]
    cuts = [seed[:end] for seed in SEEDS[target] for end in range(len(seed) + 1)]
    for data in (*cuts, *FOUND.get(name, ())):
        target(data)

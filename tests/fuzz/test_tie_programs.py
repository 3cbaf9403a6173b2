"""A few of the programs that start at ties. `bulk.py --families ties` runs them by the thousand."""

import random

import pytest
from fuzz.program_checks import load
from fuzz.tie_programs import TieWriter, check_ties


@pytest.mark.parametrize(("backend", "count"), [("generic", 60), ("python", 8)])
def test_no_wrong_slope_is_silent(backend, count, tmp_path):
    sources = (TieWriter(random.Random(seed), backend != "generic").program() for seed in range(count))
    assert sum(check_ties(load(source, tmp_path), seed, backend) for seed, source in enumerate(sources)) > 0

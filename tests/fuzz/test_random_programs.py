"""A random program for each check, against the complex step. `bulk.py` runs them by the thousand."""

import itertools

import pytest
from fuzz import bulk
from fuzz.program_checks import CHECKS, Oracle, load
from fuzz.random_programs import FAMILIES, write_program
from hypothesis import HealthCheck, Phase, assume, given, note, seed, settings
from hypothesis import strategies as st


@pytest.mark.parametrize(("check", "family"), list(zip(CHECKS, itertools.cycle(FAMILIES))))
def test_random_programs(check, family, backend, tmp_path):
    @seed(list(CHECKS).index(check))
    @settings(
        max_examples=1, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    @given(st.randoms(use_true_random=True))
    def run(rng):
        source = write_program(rng, family, size=1)
        note(source)
        program = load(source, tmp_path)
        oracle = Oracle(program)
        assume(oracle.is_tame)
        CHECKS[check](program, oracle, bulk.allowed(backend, family))

    run()

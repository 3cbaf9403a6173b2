"""Random programs against the complex step. ADJOINT_FUZZ_EXAMPLES sets how many each check gets."""

import os

import pytest
from fuzz.program_checks import CHECKS, Oracle, load
from fuzz.random_programs import write_program
from hypothesis import HealthCheck, Phase, assume, given, note, seed, settings
from hypothesis import strategies as st

EXAMPLES = int(os.environ.get("ADJOINT_FUZZ_EXAMPLES", "3"))


@pytest.mark.parametrize("check", CHECKS)
def test_random_programs(check, backend, tmp_path):
    @seed(list(CHECKS).index(check))
    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(use_true_random=True))
    def run(rng):
        source = write_program(rng)
        note(source)
        program = load(source, tmp_path)
        oracle = Oracle(program)
        assume(oracle.is_tame)
        CHECKS[check](program, oracle, backend)

    run()

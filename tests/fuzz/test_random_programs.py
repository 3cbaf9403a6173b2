"""A random program for each check, and a few loop nests. `bulk.py` runs them by the thousand."""

import itertools
import random

import pytest
from fuzz import bulk
from fuzz.nest_checks import LENGTHS, check_nest
from fuzz.nest_programs import NestWriter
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


@pytest.mark.parametrize("family", FAMILIES)
def test_random_programs_as_generic_code(family, tmp_path):
    rng = random.Random(family)
    for check in CHECKS.values():
        while not (oracle := Oracle(program := load(write_program(rng, family, size=1), tmp_path))).is_tame:
            pass
        check(program, oracle, "generic")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_random_loop_nests(number, tmp_path):
    program = load(NestWriter(random.Random(number)).program(), tmp_path)
    assert check_nest(program, number) > len(LENGTHS) // 2
    assert number > 1 or check_nest(program, number, "generic") > len(LENGTHS) // 2


def test_shrinking_keeps_the_lines_that_a_failure_needs(tmp_path):
    def check(program):
        assert program(1) < 5

    source = "def program(x):\n    y = 2\n    if x:\n        x += 9\n        x += 1\n    return x\n"
    error = bulk.failure(source, check, tmp_path)
    assert bulk.shrunk(source, error, check, tmp_path) == "def program(x):\n    x += 9\n    return x\n"

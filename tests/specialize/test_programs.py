"""Each program gives CPython's value, output or exception, and the derivatives that finite differences give."""

import inspect

import numpy as np
import pytest
from specialize import (
    container_programs,
    control_programs,
    iterator_programs,
    object_programs,
    protocol_programs,
    refused_programs,
)

import adjoint as ad
from adjoint.specialize.core import unrolling

POINTS = [(0.7, 1.3), (1.6, 0.45), (2.3, 2.1), (-0.6, 0.8)]
# These have values whose types only the run can tell. All the others must compile to machine code.
DYNAMIC = """
    comparison_with_an_effect class_level_calls
    tuple_grows_in_loop recursion_with_outer_variable recursion_that_appends recursion_that_builds_lists
    recursion_that_writes_a_global local_named_tuple many_alternatives slices_of_tuples_at_run_time
    fresh_object_is_aliased_in_loop old_or_new_object old_object_written_before_the_merge linked_list
    closures_composed_in_loop decorators exception_carries_a_value generator_context_manager exception_computes
    objects_in_a_list_of_run_time_length fresh_object_holds_a_fresh_shared_one merged_object_is_also_held_elsewhere
    class_attribute_is_changed printing_changes_an_object object_as_key attribute_named_at_run_time
    instance_hides_a_method number_subclass_constant single_dispatch heap run_time_keys key_added_on_one_path
    active_keys active_set collections_types spread_of_run_time_length text_for_a_log index_list_that_is_real
    kept_from_the_previous_trip two_names_for_a_packed_list rows_of_run_time_length list_returned_by_a_closure
    dictionary_changes_size dictionary_order long_real_list dynamic_programming_table ragged_arrays shuffled
    kept_record_is_written_afterwards kept_record_is_written_in_the_next_trip kept_record_is_written_through_the_list
    kept_records_are_linked kept_records_are_printed_and_sorted
    generator_that_calls_itself generators_in_a_dynamic_container attributes_as_a_dictionary
    dictionary_subclasses list_subclass result_of_yield_from grouped_and_teed memoised_inside comparison_function
""".split()


def programs_in(*modules):
    members = [member for module in modules for member in vars(module).items()]
    return {name: member for name, member in members if inspect.isfunction(member) and not name.startswith("_")}


PROGRAMS = programs_in(control_programs, object_programs, container_programs, iterator_programs, protocol_programs)
REFUSED = programs_in(refused_programs)
# Only typed code refuses these.
ONLY_GENERIC = """
    cached_function_of_an_active_value class_statement evaluation number_subclass attribute_of_a_local_function
""".split()


def differences(function, x, y, h=1e-6):
    return [(function(x + a, y + b) - function(x - a, y - b)) / (2 * h) for a, b in ((h, 0), (0, h))]


def check(program, derivative, capsys, project=np.asarray):
    for point in POINTS:
        try:
            expected = program(*point)
        except Exception as error:
            printed = capsys.readouterr().out
            with pytest.raises(type(error)):
                derivative(*point)
            assert capsys.readouterr().out == printed
            continue
        printed = capsys.readouterr().out
        value, slope = derivative(*point)
        assert capsys.readouterr().out == printed
        assert value == pytest.approx(expected, rel=1e-12)
        np.testing.assert_allclose(slope, project(differences(program, *point)), rtol=1e-6, atol=1e-7)
        capsys.readouterr()


@pytest.mark.parametrize("name", PROGRAMS)
def test_reverse(name, backend, capsys, monkeypatch):
    if backend == "python":
        # The other back end has the program unrolled, where that spares it dynamic operations.
        monkeypatch.setattr(unrolling, "BUDGET", 0)
    backend = "auto" if backend == "native" and name in DYNAMIC else backend
    check(PROGRAMS[name], ad.value_and_grad(PROGRAMS[name], (0, 1), backend=backend), capsys)


@pytest.mark.parametrize("name", DYNAMIC)
def test_forward_through_dynamic_operations(name, capsys, monkeypatch):
    monkeypatch.setattr(unrolling, "BUDGET", 0)

    def derivative(*point):
        return ad.jvp(PROGRAMS[name], point, (1.0, 0.5), backend="python")

    check(PROGRAMS[name], derivative, capsys, lambda gradient: gradient[0] + 0.5 * gradient[1])


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name, capsys):
    with pytest.raises(ad.UnsupportedError, match=r"refused_programs\.py:\d+"):
        ad.grad(REFUSED[name], (0, 1), backend="native" if name in ONLY_GENERIC else "auto")(*POINTS[0])
    if name in ONLY_GENERIC:
        check(REFUSED[name], ad.value_and_grad(REFUSED[name], (0, 1)), capsys)

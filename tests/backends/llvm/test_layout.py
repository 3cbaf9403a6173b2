"""The offsets that the code generator computes from the runtime's text are those that LLVM gives its records."""

import pytest

from adjoint.backends.llvm import jit, layout


@pytest.fixture(scope="module")
def types():
    module = jit.parse(layout.runtime_text() + "@an_array = external global %Array\n")
    yield {type.name: type for type in module.struct_types}


@pytest.mark.parametrize(
    ("name", "record"),
    [("Header", layout.HEADER), ("Stack", layout.STACK), ("Array", layout.ARRAY), ("Run", layout.RUN)],
)
def test_offsets(types, name, record):
    data, type = jit.machine().target_data, types[name]
    assert record.size == data.get_abi_size(type)
    assert list(record.offsets.values()) == [data.get_element_offset(type, k) for k in range(len(list(type.elements)))]


def test_data_starts_after_the_header():
    assert layout.HEADER.size <= layout.DATA_OFFSET

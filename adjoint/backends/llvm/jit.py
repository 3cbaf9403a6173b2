"""Optimizes LLVM IR, loads it into this process, and makes its entry point a built-in function."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from adjoint.backends.llvm import elf, lane_branches
from adjoint.backends.llvm.assembler import Links
from adjoint.backends.llvm.errors import cannot_load
from adjoint.backends.llvm.layout import runtime_text
from adjoint.cache import store
from adjoint.runtime import threads
from adjoint.runtime.checks import tape_limit, tape_overflow
from adjoint.support import system
from adjoint.support.fingerprint import key_for, subkey

_numbers = itertools.count()
# Their places in NumPy's table of C functions, which are part of its ABI.
_NUMPY_API = {
    "PyArray_Scalar": 60,
    "PyArray_NewCopy": 85,
    "PyArray_NewFromDescr": 94,
    "PyArray_EquivTypes": 182,
    "PyArray_SetBaseObject": 282,
}
_FASTCALL = 0x80


class MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class _Linker(NamedTuple):
    """An engine, and the kind of code that it can load."""

    engine: Any
    relocation: str
    code_model: str


def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple() + system.CONVENTIONS.triple_suffix)


@functools.cache
def _linker() -> _Linker:
    """JITLink keeps an object's sections together, and adds stubs for far symbols.

    llvmlite lacks it on Windows. LLVM's older linker may put sections any distance apart, which only x86-64's large
    code model is safe against.
    """
    template = _target().create_target_machine(codemodel="large")
    try:
        linker = _Linker(llvm.create_lljit_compiler(template, use_jit_link=True), "pic", "small")
    except RuntimeError as error:
        if isinstance(error, RecursionError) or not system.is_x86():
            raise
        linker = _Linker(llvm.create_lljit_compiler(template), "static", "large")
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linker.engine))
    return linker


@functools.cache
def host() -> tuple[str, str, str, str]:
    """All that machine code depends on beside its LLVM IR: the platform, the CPU, its features and LLVM's set-up."""
    setup = f"{llvmlite.__version__} {llvm.llvm_version_info} {_linker().code_model}"
    return _target().triple, llvm.get_host_cpu_name(), _without_faults(_host_features()), setup


def _host_features() -> str:
    """Where LLVM cannot list them, as on Apple's processors, it takes those that the CPU's name implies."""
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RecursionError:
        raise
    except RuntimeError:
        return ""


def _without_faults(features: str) -> str:
    """From version 22, LLVM turns AVX-512's moves of sign bits to masks into instructions that cannot name the upper
    sixteen registers, and so reads another register (llvm-project issue 191304). These two extensions have the moves.
    """
    is_affected = "+avx512f" in features and llvm.llvm_version_info >= (22,)
    return features + ",-avx512dq,-avx512bw" * is_affected


def vector_bytes() -> int:
    return 64 if "+avx512f" in host()[2] else 32


@functools.cache
def machine(level: int = 2) -> Any:
    return machine_for(*host()[1:3], level)


def machine_for(cpu: str, features: str, level: int = 2) -> Any:
    _, relocation, code_model = _linker()
    return _target().create_target_machine(cpu, features, opt=level, reloc=relocation, codemodel=code_model)


def parse(text: str, context: Any = None) -> Any:
    module = llvm.parse_assembly(text, context or llvm.create_context())
    module.triple, module.data_layout = machine().triple, str(machine().target_data)
    module.verify()
    return module


def optimized(text: str, target: Any = None) -> Any:
    """By now calls are inlined, redundancy is gone and loops are vectorized. So it is enough to pass constants on to
    callees, and to simplify each function as level 1 does. The rest of LLVM's passes take time and gain nothing."""
    context, options = llvm.create_context(), llvm.create_pipeline_tuning_options(speed_level=1)
    module, constants = parse(text, context), llvm.create_new_module_pass_manager()
    constants.add_ipsccp_pass()
    constants.add_dead_arg_elimination_pass()
    constants.run(module, llvm.create_pass_builder(target or machine(), options))
    for function in module.functions:
        if not function.is_declaration:
            builder = llvm.create_pass_builder(target or machine(), options)
            builder.getFunctionPassManager().run(function, builder)
    if branches := lane_branches.bodies(text):
        module.link_in(parse(branches, context))
        inliner = llvm.create_new_module_pass_manager()
        inliner.add_always_inliner_pass()
        inliner.add_global_dead_code_eliminate_pass()
        inliner.run(module, llvm.create_pass_builder(target or machine(), options))
    return module


def object_codes(texts: Sequence[str], optimize: bool = True) -> list[bytes]:
    """The object file for each module, from the disk cache if it is there."""
    compiler, codes = key_for("object", *host(), str(optimize)), []
    for text in texts:
        key = compiler and subkey(compiler, text)
        if not (code := key and store.read(key)):
            code = bytes(machine().emit_object(optimized(text)) if optimize else machine(1).emit_object(parse(text)))
            if key:
                store.write(key, code)
        codes.append(code)
    return codes


def object_code(text: str, optimize: bool = True) -> bytes:
    return object_codes([text], optimize)[0]


@functools.cache
def _numpy_functions() -> dict[str, int]:
    get = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    table = get(("PyCapsule_GetPointer", ctypes.pythonapi))(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
    return {name: table[index] for name, index in _NUMPY_API.items()}


def _link(code: bytes, symbols: Mapping[str, int], exported: Sequence[str], *libraries: Any) -> Any:
    builder = llvm.JITLibraryBuilder().add_object_img(code)
    if find := system.CONVENTIONS.find_symbol:
        symbols = {name: address for name in elf.undefined_symbols(code) if (address := find(name))} | dict(symbols)
    else:
        builder.add_current_process()
    for name in exported:
        builder.export_symbol(name)
    for library in libraries:
        builder.add_jit_library(library.name)
    for name, address in {**_numpy_functions(), **symbols}.items():
        builder.import_symbol(name, address)
    try:
        library = builder.link(_linker().engine, f"adjoint{next(_numbers)}")
    except RecursionError:
        raise
    except RuntimeError as error:
        raise cannot_load(str(error).strip()) from None
    # Buffers and tapes that Python holds call back into their code when they are freed, even at exit.
    library.detach()
    return library


@functools.cache
def runtime() -> Any:
    objects = {
        "ndarray_type": np.ndarray,
        "byte_dtype": np.dtype(np.uint8),
        "stack_floor": system.stack_floor,
        "tape_limit": tape_limit,
        "tape_overflow": tape_overflow,
        "get_num_threads": threads.get_num_threads,
    }
    code = object_code(runtime_text(), optimize=False)
    counts = {
        "thread_count": ctypes.addressof(threads.thread_count),
        "split_count": ctypes.addressof(threads.split_count),
    }
    library = _link(code, {name: id(thing) for name, thing in objects.items()} | counts, ["adjoint_start"])
    if ctypes.PYFUNCTYPE(ctypes.c_int)(library["adjoint_start"])():
        raise cannot_load("the process has run out of thread-local storage")
    return library


def addresses_of(code: bytes, symbols: Mapping[str, int], names: Sequence[str]) -> dict[str, int]:
    """Load an object file that does not need the runtime."""
    library = _link(code, symbols, names)
    return {name: int(library[name]) for name in names}


def address_of_entry(codes: Sequence[bytes], links: Sequence[Links]) -> int:
    """Load object files, of which the first has the entry and each calls only later ones. Keep `links` alive."""
    libraries: dict[int, Any] = {}
    for number, (exports, objects, callees, first_site) in reversed(list(enumerate(links))):
        symbols = {f"object.{k}": id(thing) for k, thing in enumerate(objects)}
        symbols |= {f"callee.{k}": libraries[module][export] for k, (module, export) in enumerate(callees)}
        symbols |= {"sites": first_site} if first_site else {}
        libraries[number] = _link(codes[number], symbols, exports, runtime())
    return int(libraries[0]["entry"])


def address_of_late_piece(text: str, links: Links) -> int:
    """Machine code calls this when it first needs a piece that has not been compiled."""
    return address_of_entry([object_code(text)], [links])


def link(codes: Sequence[bytes], links: Sequence[Links]) -> Callable[..., Any]:
    """The entry of a program's object files, as a built-in function."""
    definition = MethodDef(b"compiled", address_of_entry(codes, links), _FASTCALL, None)
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    # The function's `self` keeps alive what the code points to.
    return make(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.addressof(definition), (definition, links), None)  # type: ignore[no-any-return]

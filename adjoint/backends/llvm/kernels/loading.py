"""Compiles the native kernels, or finds them in the disk cache, and puts them in the places of those in Python."""

from __future__ import annotations

import ctypes
import marshal
import struct
import sys
from typing import Any

import llvmlite.binding as llvm

from adjoint.backends.llvm import jit
from adjoint.backends.llvm.kernels import c_api
from adjoint.cache import store
from adjoint.generic.core.tables import ELEMENTWISE, Elementwise, kernels
from adjoint.primitives.registry import PARTIALS
from adjoint.runtime.objects.guards import compiler_lock
from adjoint.support.fingerprint import key_for

_REPLACED = (
    "enter find bind forget_numbers address array_slots attach_to_array new_slots link propagate callee "
    "attribute set_attribute get_item set_item iterate is_in truth tested displace"
).split()
_EXPORTED = [
    *_REPLACED,
    "start",
    "method",
    "compare",
    "elementwise",
    "from_numbers",
    "instantiate",
    "extremum",
    "look_up",
    "part",
]
# These have a version in `other_dtypes.py`.
_WITH_OTHER_DTYPES = "elementwise", "link", "get_item", "set_item"
# In the order of CPython's numbers for them.
_COMPARISONS = "lt le eq ne gt ge".split()
_FASTCALL_WITH_KEYWORDS = 0x82
_make_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_slot_of_class = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
    ("PyType_GetSlot", ctypes.pythonapi)
)


def _simplified(text: str) -> Any:
    """The kernels mostly call CPython, so the full optimizer would double the first call's wait for little gain."""
    module, passes = jit.parse(text), llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(jit.machine(1), llvm.create_pipeline_tuning_options(speed_level=1)))
    return module


def _object_code(exported: list[str]) -> tuple[bytes, dict[str, int]]:
    key = key_for("kernels", *exported, *jit.host(), str(object.__basicsize__))
    if key and (stored := store.read(key)):
        return marshal.loads(stored)  # type: ignore[no-any-return]
    from adjoint.backends.llvm.kernels.translation import translate

    text, first_partials = translate(exported)
    found = bytes(jit.machine(1).emit_object(_simplified(text))), first_partials
    if key:
        store.write(key, marshal.dumps(found))
    return found


class _Library:
    def __init__(self) -> None:
        self.definitions: dict[str, Any] = {}
        self._link(_EXPORTED)
        self.python = dict(vars(kernels))
        self.set_item = None
        self.set_item = self.builtin("set_item", self.python["set_item"])
        self.rows: dict[tuple[int, Any], Any] = {}

    def _link(self, exported: list[str]) -> None:
        code, self.first_partials = _object_code(exported)
        symbols = {name: int(value) for name, value in vars(c_api).items() if type(value) is c_api.Address}
        addresses = jit.addresses_of(code, symbols | {"new_object": _slot_of_class(object, c_api.NEW)}, exported)
        for name, address in addresses.items():
            self.definitions[name] = jit.MethodDef(name.encode(), address, _FASTCALL_WITH_KEYWORDS, None)

    def _for_other_dtypes(self, name: str, fallback: Any, *own: Any) -> list[Any]:
        """A list that holds a kernel's version for other dtypes, from its first call on."""

        def first_call(*args: Any) -> Any:
            with compiler_lock:
                if name not in self.definitions:
                    self._link([f"other_{kernel}" for kernel in _WITH_OTHER_DTYPES])
                if held[0] is first_call:
                    held[0] = self.builtin(name, fallback, *own)
            return held[0](*args)

        # The second item keeps this function alive for a thread that has just read the first.
        held: list[Any] = [first_call, first_call]
        return held

    def builtin(self, name: str, fallback: Any, *own: Any) -> Any:
        """Integers among the kernel's `own` words stand for themselves, and other objects for their addresses."""
        other = self._for_other_dtypes(f"other_{name}", fallback, *own) if name in _WITH_OTHER_DTYPES else None
        words = fallback, self.python["callee"], self.python["missing_attribute"], self.set_item, other, *own
        context = struct.pack(f"{len(words)}q", *(word if type(word) is int else id(word) for word in words))
        # In the place of its module, the function keeps alive what it has the addresses of.
        return _make_builtin(ctypes.addressof(self.definitions[name]), context, _Kept((*words, self)))

    def accelerated(self, row: Elementwise) -> Any:
        key = id(row.function), row.methods
        if key not in self.rows:
            is_unary = row.primitive in ("negative", "positive", "invert", "absolute")
            count = 1 if is_unary else 2 if row.methods or row.primitive == "matmul" else _arity(row)
            methods = (*map(sys.intern, row.methods), 0, 0)[:2]
            # `%` of a text may show an active number.
            takes_inert = int(bool(row.methods) and not is_unary and row.primitive != "remainder")
            out_of_place = self.accelerated(ELEMENTWISE[row.methods[1].strip("_")]) if len(row.methods) == 2 else 0
            own = row.function, count, self._first_partial(row), *methods, takes_inert, out_of_place
            self.rows[key] = self.builtin("elementwise", row.fallback, *own)
        return self.rows[key]

    def _first_partial(self, row: Elementwise) -> int:
        if row.primitive in ("matmul", "conjugate"):
            return c_api.PRODUCT if row.primitive == "matmul" else c_api.CONJUGATE
        if all(loop.endswith("->?") or "O" in loop for loop in getattr(row.function, "types", ["->d"])):
            return c_api.DISCRETE
        name = row.primitive
        name = name if isinstance(name, str) else f"{getattr(name, '__module__', '')}.{name.__name__}"
        return self.first_partials.get(name, -1)


def _arity(row: Elementwise) -> int:
    return getattr(row.function, "nin", 0) or len(PARTIALS[row.primitive])


class _Kept(tuple[Any, ...]):
    def __str__(self) -> str:
        return "adjoint"


def load() -> None:
    """Call it once, before any generic code is made."""
    library = _Library()
    python = library.python
    library.builtin("start", None)()
    native = {name: library.builtin(name, python[name]) for name in _REPLACED}
    native |= {name: library.builtin("compare", python[name], k) for k, name in enumerate(_COMPARISONS)}
    native |= {name: library.accelerated(row) for name, row in ELEMENTWISE.items()}
    native["method"] = library.builtin("method", python["attribute"])
    native["link_reals"] = library.builtin("link", python["link_reals"])
    native["untested"] = library.builtin("tested", python["untested"])
    vars(kernels).update(native, accelerated=library.accelerated, shortcut=library.builtin)

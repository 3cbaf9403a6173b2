"""Finds the code for a call: in memory, then on disk, and else from the compiler, which is imported then.

With the back ends "auto" and "python", a call that the specializer gives up on runs as generic code.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

# Imported here since it notes the state that our own files are in.
import adjoint.support.fingerprint  # noqa: F401
from adjoint.diagnostics.examples import stand_in
from adjoint.driver.tiers import Generic
from adjoint.runtime.checks import Retry, debugging, outgrows_its_type
from adjoint.runtime.derivatives.modes import DynamicMode
from adjoint.runtime.derivatives.residual import run_sweep
from adjoint.runtime.derivatives.shadows import Shadows
from adjoint.runtime.derivatives.ways_out import detours
from adjoint.runtime.objects.guards import Fetch, compiler_lock
from adjoint.runtime.objects.pools import Unfit
from adjoint.runtime.objects.reachability import OutOfReach
from adjoint.support.errors import UnsupportedError
from adjoint.support.settings import settings
from adjoint.support.suspicion import is_checked, one_call
from adjoint.support.unwinding import exit_abandoned

if TYPE_CHECKING:
    from adjoint.driver.shortcuts import StoredShortcut
    from adjoint.driver.specialization import Specialization

BACKENDS = "auto", "python", "native", "generic"
# How many specialisations of one function are kept.
MOST_KEPT = 64

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Found = tuple["Specialization | Generic", Args]
Shortcut = tuple[Fetch, Callable[..., Any]]
# How many calls one attempt at typed code may inline, how many values all may make, and how many calls may be dynamic.
Limits = tuple[int, int, int]
ENTRY_LIMITS = 1200, 200_000, 12


class Dispatcher(OutOfReach):
    def __init__(
        self, backend: str, modes: tuple[DynamicMode, ...] | None, catching: bool, limits: Limits | None
    ) -> None:
        self.settings, self.limits = (backend, modes, catching), limits
        # Whether it serves calls of the user's own, rather than parts of a program.
        self.is_entry = False
        # What tells it from the dispatchers of other functions.
        self.key: Any = None
        self.checks_branches = True
        self.known: list[Specialization | Generic] = []
        # Guards, and code that needs no more than those around it; and the same for careful code from the disk.
        self.shortcuts: list[Shortcut] = []
        self.careful_shortcuts: list[Shortcut] = []
        # Stand-ins for the arguments that were last compiled for, with which a notebook shows the code.
        self.example: Any = None

    def call(
        self, function: Any, args: Args, kwargs: Kwargs, tables: tuple[Shadows, ...] = (), careful: bool = False
    ) -> Any:
        try:
            if not (debugging.get() or detours.get()):
                for fetch, code in self.careful_shortcuts if careful else self.shortcuts:
                    if (leaves := fetch(function, args, kwargs)) is not None:
                        try:
                            return code(*leaves)
                        except Retry:
                            pass
                        return self.call(function, args, kwargs, tables, careful=True)
            with one_call(self.checks_branches):
                found = self._lookup(function, args, kwargs)
                stored = None if found else self._stored(function, args, kwargs)
                if stored and self._load(stored, careful):
                    self.example = stand_in((args, kwargs))
                    return self.call(function, args, kwargs, tables, careful)
                specialization, leaves = found or self._specialize(function, args, kwargs)
                try:
                    if isinstance(specialization, Generic):
                        return run_generic(function, args, kwargs, self.settings[0])
                    if specialization.is_direct and self._is_usual() and not careful:
                        code = specialization.code(leaves).run
                        self._add_shortcut(specialization.fetch, code, specialization.is_pure())
                    result = specialization.run(leaves, tables, careful)
                finally:
                    if stored:
                        stored.save(specialization, leaves)
        except BaseException as error:
            exit_abandoned(error)
            may_start_again = outgrows_its_type(error) and self.limits and self._can_start_again(function, args, kwargs)
            if not (may_start_again or self.limits and isinstance(error, Unfit)):
                raise
            with one_call(self.checks_branches):
                return run_generic(function, args, kwargs, self.settings[0])
        if specialization.has_dynamic:
            after = specialization.fetch(function, args, kwargs)
            if after is None and specialization.harness.has_copies:
                # Writing private copies back to the arguments breaks guards too.
                return result
            if after is None or any(after[k] is not leaves[k] for k in specialization.watched):
                raise UnsupportedError(
                    "a call that could not be compiled changed a global object that the compiled code had already read",
                    "Pass that object to the call as an argument.",
                )
        return result

    __call__ = call

    def _is_usual(self) -> bool:
        """Whether the code that a call needs now is that for which shortcuts are kept."""
        return not debugging.get() and is_checked() == self.checks_branches

    def _can_start_again(self, function: Any, args: Args, kwargs: Kwargs) -> bool:
        """Code that has come from the disk cache is specialized now, to tell."""
        specialization, _ = self.find(function, args, kwargs)
        return not isinstance(specialization, Generic) and specialization.can_start_again()

    def find(self, function: Any, args: Args, kwargs: Kwargs) -> Found:
        """The specialisation for a call, and the parameters of its code."""
        return self._lookup(function, args, kwargs) or self._specialize(function, args, kwargs)

    def _lookup(self, function: Any, args: Args, kwargs: Kwargs) -> Found | None:
        if self.settings[0] == "generic":
            return Generic([], "it was asked for"), ()
        if detours.get() and self.is_entry:
            if self.settings[0] == "native":
                raise UnsupportedError("substitutes need generic code", 'Leave out backend="native".')
            return Generic([], "substitutes are in force"), ()
        for specialization in self.known:
            if (leaves := specialization.fetch(function, args, kwargs)) is not None:
                return specialization, leaves
        return None

    def _specialize(self, function: Any, args: Args, kwargs: Kwargs) -> Found:
        from adjoint.driver.specialization import Specialization
        from adjoint.specialize.core import budget

        specialization: Specialization | Generic
        with compiler_lock:
            # Another thread may have compiled the same call while this one waited.
            if found := self._lookup(function, args, kwargs):
                return found
            try:
                limits = self.limits and budget.Limits(*self.limits)
                specialization = Specialization(
                    *self.settings, function, args, kwargs, limits=limits, pools=self.is_entry
                )
                leaves = specialization.fetch(function, args, kwargs)
            except budget.Untyped as untyped:
                specialization, leaves = Generic(untyped.guards, *untyped.cause), ()
            if leaves is None:
                raise UnsupportedError("an argument or global changed while its derivative was being compiled")
            self.example = stand_in((args, kwargs))
            self.known = [specialization, *self.known[: MOST_KEPT - 1]]
        return specialization, leaves

    def _stored(self, function: Any, args: Args, kwargs: Kwargs) -> StoredShortcut | None:
        """The call's place on disk, if calls of its kind have one."""
        backend, modes, _ = self.settings
        if backend == "python" or modes is not None or not self._is_usual() or detours.get() or settings.verify:
            return None
        from adjoint.driver.shortcuts import StoredShortcut

        with compiler_lock:
            return StoredShortcut(backend, self.key, function, args, kwargs)

    def _load(self, stored: StoredShortcut, careful: bool) -> bool:
        """Learn how to make a call from the disk, and give whether it could tell."""
        with compiler_lock:
            if isinstance(found := stored.load(careful), Generic):
                self.known = [found, *self.known[: MOST_KEPT - 1]]
            elif found:
                self._add_shortcut(*found, careful)
        return found is not None

    def _add_shortcut(self, fetch: Fetch, code: Callable[..., Any], is_pure: bool, careful: bool = False) -> None:
        """In a new list, since other threads may be looking through the old one. Only code with effects can warn."""

        def warning_once(*leaves: Any) -> Any:
            with one_call(self.checks_branches):
                return code(*leaves)

        shortcut = fetch, code if is_pure else warning_once
        if careful:
            self.careful_shortcuts = [shortcut, *self.careful_shortcuts[: MOST_KEPT - 1]]
        else:
            self.shortcuts = [shortcut, *self.shortcuts[: MOST_KEPT - 1]]


_dispatchers: dict[Any, Dispatcher] = {}


def dispatcher(
    key: Any,
    backend: str,
    modes: tuple[DynamicMode, ...] | None = None,
    catching: bool = False,
    limits: Limits | None = None,
) -> Dispatcher:
    """The dispatcher for one function, shared by all its closures and wrappers. Guards tell those apart."""
    key = key, backend, modes, catching, limits
    return _dispatchers.get(key) or _dispatchers.setdefault(key, Dispatcher(backend, modes, catching, limits))


def entry_dispatcher(key: Any, backend: str, check_branches: bool = True) -> Dispatcher:
    """The dispatcher for a call that the user makes. Only "native" never falls back on generic code."""
    found = dispatcher((key, bool(check_branches)), backend, limits=None if backend == "native" else ENTRY_LIMITS)
    found.is_entry, found.key, found.checks_branches = True, key, bool(check_branches)
    return found


def run_generic(function: Any, args: Args, kwargs: Kwargs, backend: str) -> Any:
    from adjoint.driver import generic
    from adjoint.driver.typed_calls import TypedTier

    typed = TypedTier(dispatcher, has_loops=backend == "auto" and not detours.get())
    return generic.run(function, args, kwargs, typed, backend)


def forget() -> None:
    """Have every call compiled again, because a function has got another meaning."""
    with compiler_lock:
        for known in list(_dispatchers.values()):
            known.known, known.shortcuts, known.careful_shortcuts = [], [], []


def key_of(function: Any) -> Any:
    function = getattr(function, "__func__", function)
    return getattr(function, "__code__", None) or (type(function), getattr(function, "__name__", None))


def compiled_call(
    modes: tuple[DynamicMode, ...], tables: tuple[Shadows, ...], catching: bool, function: Any, args: Any, kwargs: Any
) -> Any:
    """Compile and run a call that generated code makes under the derivatives of `modes`."""
    key = args[0].sweep if function is run_sweep else (key_of(function), *map(type, args))
    return dispatcher(key, "auto", modes, catching)(function, args, kwargs, tables)

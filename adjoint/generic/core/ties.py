"""Notes the decisions of generic code that hang on active values which are equal, or nearly so.

Noting is cheap and errs on the side of too many. `adjoint.generic.derivatives.flips` sorts them out after the run.
The native kernels make a quicker test first, and come here only if that passes.
"""

from __future__ import annotations

import cmath
import functools
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from adjoint.generic.core.recording import thread
from adjoint.generic.core.refusals import is_generic, places, position_of
from adjoint.generic.core.slots import NUMBERS, base_view, is_active, is_array, slots_of, unused_slots
from adjoint.generic.core.tables import kernels
from adjoint.support import flips
from adjoint.support.decisions import EACH, Decision, decision_at, expression_at, is_only_compared
from adjoint.support.ownership import Owner, owner_of

# Numbers are nearly tied if they differ by this share of their size, or of 1; in a test of a loop's, by the second.
NEAR, FAIRLY_NEAR = 1e-7, 1e-3
# The square of a smaller number changes more by its curvature than by its slope.
VANISHING = 1e-7
# A norm this small is what rounding has left of zero.
_ROUNDING = 1e-13
# With this bit a hash is negative, and so differs from every identity.
_BY_HASH = -(2**63)
_OPERANDS = int, np.integer, *NUMBERS
_PLAIN_NUMBERS = frozenset([int, float, complex, np.float64, np.complex128])


class Site(NamedTuple):
    kind: str
    decision: Decision
    # The code and offset of each frame of generic code, innermost first.
    frames: list[tuple[types.CodeType, int]]


# The columns of `Recording.ties`: real numbers that were compared, their slots, the number of their site in
# `Recording.sites`, and how many steps had been recorded.
COLUMNS = 6


def is_watching() -> bool:
    recording = thread.recording
    return bool(recording and recording.state.depth and recording.state.keys)


def site_here(kind: str, is_truth_test: bool = False) -> Site | None:
    """The expression that generic code is evaluating, unless that is our own or decides nothing."""
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None and not is_generic(frame.f_code):
        frame = frame.f_back
    if frame is None:
        return None
    notes, key = thread.recording.notes, (Site, kind, id(frame.f_code), frame.f_lasti)
    if key not in notes:
        is_own = owner_of(frame.f_globals) is Owner.ADJOINT
        decision = None if is_own else _decision(_Code(frame.f_code), frame.f_lasti, kind, is_truth_test)
        notes[key] = decision and Site(kind, decision, places()), frame.f_code
    return notes[key][0]  # type: ignore[no-any-return]


class _Code:
    """A code object as a key, by its identity. Equal ones may come from other files."""

    def __init__(self, code: types.CodeType) -> None:
        self.code = code

    def __hash__(self) -> int:
        return id(self.code)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Code) and other.code is self.code


@functools.lru_cache(maxsize=4096)
def _decision(key: _Code, offset: int, kind: str, is_truth_test: bool) -> Decision | None:
    position = position_of(key.code, offset)
    if kind in (flips.BRANCH, flips.CLOSENESS):
        return decision_at(position, is_truth_test)
    if (text := expression_at(position)) is None:
        return None
    return Decision(text, is_comparison=kind == flips.ROUNDING and is_only_compared(position))


def add_tie(site: Site, a: Any, b: Any, a_slots: Any, b_slots: Any, where: Any = True) -> None:
    """Note numbers or arrays, which broadcast. Slots of None stand for constants."""
    recording = thread.recording
    number = recording.sites.setdefault(id(site), (len(recording.sites), site))[0]
    a_slots, b_slots = 0.0 if a_slots is None else a_slots, 0.0 if b_slots is None else b_slots
    given, rest = (a, b, a_slots, b_slots), (number, len(recording.steps))
    if where is True and _PLAIN_NUMBERS.issuperset(map(type, given)):
        if a_slots.real != b_slots.real:
            recording.ties.extend((a.real, b.real, a_slots.real, b_slots.real, *rest))
        if a_slots.imag != b_slots.imag:
            recording.ties.extend((a.imag, b.imag, a_slots.imag, b_slots.imag, *rest))
        return
    *columns, where = np.broadcast_arrays(*given, where)
    for pick in (np.real, np.imag)[: 1 + any(map(np.iscomplexobj, columns))]:
        if (chosen := where & (pick(columns[2]) != pick(columns[3]))).any():
            rows = np.broadcast_arrays(*(pick(column)[chosen] for column in columns), *rest)
            recording.ties.frombytes(np.stack(rows, 1, dtype=float).tobytes())


def as_numbers(thing: Any) -> Any:
    """A number, a plain array of numbers, or None."""
    if is_array(thing):
        return base_view(thing) if base_view(thing).dtype.kind in "biufc" else None
    return thing if isinstance(thing, _OPERANDS) and (not isinstance(thing, int) or abs(thing) < 2**63) else None


def count_switch(*operands: Any) -> None:
    """For `adjoint.runtime.derivatives.probes.count_switches`."""
    if (state := thread.recording.state).switches and any(map(is_active, operands)):
        state.switches += 1


def _slots_followed(value: Any) -> Any:
    """A rounded number that is only compared counts as the number that it was."""
    rounded = thread.recording.keys.get(id(value))
    return rounded[1] if rounded else slots_of(value)


def note_comparison(a: Any, b: Any, outcome: Any, is_truth_test: bool = False) -> None:
    if not is_watching():
        return
    count_switch(a, b)
    if (x := as_numbers(a)) is None or (y := as_numbers(b)) is None or type(a) is type(b) is int:
        if type(outcome) is bool and type(a) is type(b) and _holds_active(a, b):
            note_equal(flips.BRANCH, a, b)
        return
    slots = _slots_followed(x), _slots_followed(y)
    if slots[0] is None and slots[1] is None or not (site := site_here(flips.BRANCH, is_truth_test)):
        return
    share = NEAR if site.decision.role == flips.PLAIN else FAIRLY_NEAR
    if type(x) in _PLAIN_NUMBERS and type(y) in _PLAIN_NUMBERS:
        # This raises nothing, and warns of nothing.
        if cmath.isclose(x, y, rel_tol=2 * share, abs_tol=2 * share):
            add_tie(site, x, y, *slots)
    elif site.decision.quantifier or np.size(outcome) == 1:
        with np.errstate(all="ignore"):
            note_elements(site, x, y, abs(x - y) <= share * (abs(x) + abs(y) + 1.0), outcome)


def note_elements(site: Site, a: Any, b: Any, is_tied: Any, outcomes: Any) -> None:
    """Under `any` or `all`, tied elements decide nothing if one of the others settles the matter."""
    if not np.count_nonzero(is_tied):
        return
    quantifier = site.decision.quantifier
    if not np.ndim(is_tied) or quantifier == EACH or np.all(is_tied | (np.asarray(outcomes) == (quantifier != "any"))):
        add_tie(site, a, b, _slots_followed(a), _slots_followed(b), is_tied if np.ndim(is_tied) else True)


def note_truth(thing: Any) -> None:
    if isinstance(thing, NUMBERS) or is_array(thing):
        note_comparison(thing, 0.0, True, is_truth_test=True)


# Keys


def derive_key(key: Any, *sources: Any) -> None:
    """Remember that some bytes, a text or a hash would be another for any change of these numbers, arrays or keys."""
    recording = thread.recording
    is_shared = type(key) is int and -6 < key < 257 or type(key) in (str, bytes) and len(key) < 2
    found = [(value, slots) for source in sources for value, slots in _leaves(source) if slots is not None]
    if not found or is_shared:
        return
    target = float(recording.reserve_slots(1))
    for k, (value, slots) in enumerate(found):
        sizes = np.where(np.isfinite(value) & (value != 0), np.abs(value), 1.0)
        kernels.link(target, slots, flips.direction(np.arange(sizes.size).reshape(sizes.shape) + 17.5 * k) / sizes)
    recording.keys[id(key)] = key, target


def _leaves(thing: Any, depth: int = 4) -> Iterator[tuple[Any, Any]]:
    """The value and the slots of each part of a key."""
    if isinstance(thing, tuple | list) and depth:
        for item in thing:
            yield from _leaves(item, depth - 1)
    elif derived := thread.recording.keys.get(id(thing)):
        yield 1.0, derived[1]
    else:
        yield (0.0, None) if (numbers := as_numbers(thing)) is None else (numbers, slots_of(numbers))


def _holds_active(*things: Any) -> bool:
    return any(slots is not None for thing in things for _, slots in _leaves(thing))


def note_equal(kind: str, a: Any, b: Any) -> None:
    """Note two keys or sequences if they are equal, which a change to any number in them would end."""
    first, second = list(_leaves(a)), list(_leaves(b))
    if len(first) != len(second) or any(is_array(value) for value, _ in first + second):
        return
    is_derived = any(id(thing) in thread.recording.keys for thing in (a, b))
    pairs = [(x, y, i, j) for (x, i), (y, j) in zip(first, second) if i is not None or j is not None]
    if (a == b if is_derived or kind == flips.BRANCH and _is_plain(a) and _is_plain(b) else kind == flips.KEY) and (
        site := site_here(kind)
    ):
        for x, y, i, j in pairs:
            add_tie(site, value := y if i is None else x, value, i, j)


def _is_plain(thing: Any) -> bool:
    """Whether comparing it again runs none of the program's code."""
    if isinstance(thing, tuple | list):
        return type(thing).__eq__ in (tuple.__eq__, list.__eq__) and all(map(_is_plain, thing))
    return thing is None or type(thing) in (str, bytes, bool, int, float, complex) or isinstance(thing, np.number)


class _Finder:
    """Passes for a key, to see the equal key that a container holds."""

    __array_ufunc__ = None

    def __init__(self, key: Any) -> None:
        self.key, self.found = key, key

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: Any) -> bool:
        if is_equal := _is_plain(other) and bool(self.key == other):
            self.found = other
        return is_equal


def _may_be_tied(key: Any) -> bool:
    """Whether a key is active, or may equal one that was. The parts of an active one are remembered by their hashes."""
    keys = thread.recording.keys
    if isinstance(key, tuple | list):
        return any([_may_be_tied(part) for part in key])
    if is_active := _holds_active(key):
        keys[hash(key) | _BY_HASH] = key, 0.0
    return is_active or hash(key) | _BY_HASH in keys


def note_lookup(container: Any, key: Any) -> None:
    """Note a key that a built-in container holds already, with other derivatives."""
    for cls in (dict, set, frozenset, tuple, list):
        if issubclass(type(container), cls) and is_watching() and _is_plain(key) and _may_be_tied(key):
            is_hashed = cls not in (tuple, list)
            if type(key) is list and is_hashed or not is_hashed and not _is_plain(container):
                return
            if cls.__contains__(container, finder := _Finder(key)) and finder.found is not key:
                note_equal(flips.KEY if cls is dict else flips.BRANCH, key, finder.found)


# Bends


def note_bends(primitive: Any, targets: Any, operands: Any, sources: Any) -> None:
    """Mark where a square or an absolute value is taken of zero, so that its change is not lost with its slope.

    A mark is an edge into slot 0, which sweeps ignore. Its weight is the true target, negated for an absolute value.
    A product of two zeros has two marks, with one and three quarters added to the weight.
    """
    if primitive == "multiply":
        _note_zero_factors(targets, operands, sources)
        is_bend = sources[0] is not None and np.shape(sources[0]) == np.shape(sources[1]) and sources[0] == sources[1]
    elif primitive == "power":
        is_bend = np.ndim(operands[1]) == 0 and operands[1] == 2
    elif primitive in flips.CURVED:
        is_bend = is_watching() and as_numbers(operands[0]) == 0
    else:
        is_bend = primitive in ("square", "absolute", "fabs", "hypot")
    if is_bend is False or not is_watching():
        return
    is_square = primitive in ("multiply", "power", "square", *flips.CURVED)
    for operand, slots in list(zip(operands, sources))[: 1 + (primitive == "hypot")]:
        if slots is not None and not np.iscomplexobj(targets):
            size = np.abs(as_numbers(operand) if primitive != "hypot" else np.hypot(*map(as_numbers, operands)))
            if np.any(chosen := is_bend & (size <= VANISHING * is_square)):
                for part in (np.real(slots), np.imag(slots))[: 1 + np.iscomplexobj(slots)]:
                    _mark(chosen, part, targets if is_square else -targets)


def _note_zero_factors(targets: Any, operands: Any, sources: Any) -> None:
    if sources[0] is None or sources[1] is None or np.iscomplexobj(targets) or not is_watching():
        return
    chosen = (as_numbers(operands[0]) == 0) & (as_numbers(operands[1]) == 0)
    if np.count_nonzero(chosen):
        chosen = chosen & (sources[0] != sources[1]) & (sources[0] > 0) & (sources[1] > 0)
        chosen, targets, *sources = np.broadcast_arrays(chosen, targets, *sources)
        _mark(chosen[..., None], np.stack(sources, -1), targets[..., None] + np.array([0.25, 0.75]))


def note_parting(targets: Any, means: Any, slots: Any, is_tied: Any, sign: float) -> None:
    """Mark results that rise or fall when equal elements move away from their mean, as an extreme or a spread does."""
    if is_watching():
        is_tied, targets, means, slots = np.broadcast_arrays(is_tied, targets, means, slots)
        gaps, sizes = unused_slots((2, int(is_tied.sum())))
        kernels.link(gaps, slots[is_tied], 1.0)
        kernels.link(gaps, means[is_tied], -1.0)
        _mark(np.True_, gaps, -sizes)
        kernels.link(targets[is_tied], sizes, sign)


def note_vanishing_norms(norms: Any, slots: Any, shape: tuple[int, ...]) -> None:
    """Like `note_bends`, for norms that broadcast against their elements in `shape`. A half in the weight says so."""
    if is_watching() and np.any(norms <= _ROUNDING):
        vanishes, targets = np.reshape(norms, shape) <= _ROUNDING, np.reshape(slots_of(norms), shape)
        _mark(vanishes, slots, -0.5 - targets)


def _mark(chosen: Any, sources: Any, weights: Any) -> None:
    chosen, sources, weights = np.broadcast_arrays(chosen & (sources > 0), sources, weights)
    span = thread.recording.reserve_edges(int(chosen.sum()))
    edges = thread.recording.edges[span]
    edges["target"], edges["source"], edges["weight"] = 0, sources[chosen], weights[chosen]

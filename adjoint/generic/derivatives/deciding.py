"""Notes ties at the functions that decide something from active values: closeness, rounding, hashes and lookups."""

from __future__ import annotations

import _hashlib
import cmath
import collections
import hashlib
import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.generic.core import ties
from adjoint.generic.core.recording import thread
from adjoint.generic.core.slots import slots_of
from adjoint.generic.core.tables import OBSERVERS, kernels
from adjoint.generic.numpy.conversion import as_array
from adjoint.support import flips


def observes(*targets: Any) -> Callable[[Any], None]:
    """After each call of a target, give the decorated function the result and the arguments."""

    def register(observer: Any) -> None:
        def observed(handler: Any) -> Any:
            def call(*args: Any, **kwargs: Any) -> Any:
                result = handler(*args, **kwargs)
                if args and ties.is_watching():
                    observer(result, *args, **kwargs)
                return result

            return call

        OBSERVERS.update(dict.fromkeys(map(id, targets), observed))

    return register


def _numbers(thing: Any) -> Any:
    is_flat = type(thing) in (list, tuple) and all(isinstance(item, int | float) for item in thing)
    return ties.as_numbers(as_array(thing) if is_flat else thing)


def _note_agreement(kind: str, is_whole: bool, result: Any, a: Any, b: Any) -> None:
    if (a := _numbers(a)) is None or (b := _numbers(b)) is None or slots_of(a) is None and slots_of(b) is None:
        return
    if (not is_whole or result) and (site := ties.site_here(kind)):
        if site.decision.quantifier or np.size(result) == 1:
            with np.errstate(all="ignore"):
                ties.note_elements(site, a, b, flips.agrees(a, b), result)


@observes(math.isclose, cmath.isclose, np.allclose)
def _all_close(result: Any, a: Any, b: Any = None, *others: Any, **options: Any) -> None:
    _note_agreement(flips.CLOSENESS, True, result, a, b)


@observes(np.isclose)
def _close(result: Any, a: Any, b: Any = None, *others: Any, **options: Any) -> None:
    _note_agreement(flips.CLOSENESS, False, result, a, b)


@observes(np.array_equal, np.array_equiv)
def _equal(result: Any, a: Any, b: Any = None, *others: Any, **options: Any) -> None:
    _note_agreement(flips.BRANCH, True, result, a, b)


@observes(np.any, np.all, np.ndarray.any, np.ndarray.all)
def _quantified(result: Any, array: Any, *others: Any, **options: Any) -> None:
    if (numbers := ties.as_numbers(array)) is not None and slots_of(numbers) is not None and not np.ndim(result):
        ties.note_comparison(numbers, 0.0, numbers != 0)


@observes(np.nonzero, np.ndarray.nonzero, np.flatnonzero, np.count_nonzero, np.argwhere, np.sign)
def _compared_with_zero(result: Any, array: Any, *others: Any, **options: Any) -> None:
    ties.note_comparison(array, 0.0, result)


@observes(np.equal, np.not_equal)
def _compared(result: Any, a: Any, b: Any = None, *others: Any, **options: Any) -> None:
    ties.note_comparison(a, b, result)


@observes(np.isin)
def _among(result: Any, elements: Any, known: Any = None, *others: Any, **options: Any) -> None:
    if (a := _numbers(elements)) is not None and (b := _numbers(known)) is not None and np.size(a) * np.size(b) < 1e6:
        ties.note_comparison(np.reshape(a, (-1, 1)) if np.ndim(a) else a, np.ravel(b), result)


@observes(float.is_integer, np.float64.is_integer, np.float32.is_integer)
def _whole(result: Any, number: Any) -> None:
    if result:
        ties.note_comparison(number, float(int(number)), result)


@observes(round, np.round, np.around, np.ndarray.round, np.generic.round)
def _rounded(result: Any, number: Any, digits: Any = None, *others: Any, **options: Any) -> None:
    digits = options.get("ndigits", options.get("decimals", digits))
    if not digits and isinstance(number, float) and abs(number) > 1 / flips.STEP:
        # It has been scaled up for the purpose.
        digits = 0
    elif not digits:
        return _note_fixed_point(number)
    elif not isinstance(digits, int | np.integer) or digits < flips.FEWEST_TIDY_DIGITS:
        return
    if (slots := slots_of(_numbers(number))) is not None and (site := ties.site_here(flips.ROUNDING)):
        if site.decision.is_comparison and isinstance(result, float):
            thread.recording.keys[id(result)] = result, slots
            return
        ties.add_tie(site, 0.0, 0.5 * 10.0 ** -int(digits), slots, None)


def _note_fixed_point(number: Any) -> None:
    if (slots := slots_of(number := _numbers(number))) is not None:
        if np.any(is_large := abs(number) > flips.LARGEST_COUNT) and (site := ties.site_here(flips.ROUNDING)):
            ties.add_tie(site, 0.0, 0.5, slots, None, is_large)


def _makes_an_integer(handler: Any) -> Any:
    """It is lighter than `observes`, since these calls are frequent."""

    def call(*args: Any, **kwargs: Any) -> Any:
        result = handler(*args, **kwargs)
        if type(result) is int and abs(result) > flips.LARGEST_COUNT and ties.is_watching():
            _note_fixed_point(args[0])
        return result

    return call


OBSERVERS.update(dict.fromkeys(map(id, (int, math.floor, math.ceil, math.trunc)), _makes_an_integer))


@observes(np.floor, np.ceil, np.trunc, np.rint)
def _made_whole(result: Any, number: Any, *others: Any, **options: Any) -> None:
    _note_fixed_point(number)


@observes(np.ndarray.astype, np.generic.astype)
def _cast(result: Any, number: Any, *others: Any, **options: Any) -> None:
    if type(result) is np.ndarray and result.dtype.kind in "iumM" or isinstance(result, np.integer):
        _note_fixed_point(number)


_HASHES = [getattr(hashlib, name) for name in sorted(hashlib.algorithms_guaranteed)]
_HASHERS = _hashlib.HASH, hashlib.blake2b, hashlib.blake2s


@observes(hash, repr, str, float.hex, np.ndarray.tobytes, np.generic.tobytes, bytes.hex, str.encode)
def _encoded(result: Any, source: Any, *others: Any, **options: Any) -> None:
    if result is not source:
        ties.derive_key(result, source)


@observes(
    zlib.crc32, zlib.adler32, *_HASHES, *(vars(cls)[name] for cls in _HASHERS for name in ("digest", "hexdigest"))
)
def _digested(result: Any, source: Any, *others: Any, **options: Any) -> None:
    ties.derive_key(result, source)


@observes(*(cls.update for cls in _HASHERS))
def _updated(result: Any, hasher: Any, source: Any) -> None:
    ties.derive_key(hasher, hasher, source)


def _looks_up(handler: Any) -> Any:
    def look_up(*args: Any, **kwargs: Any) -> Any:
        if len(args) > 1:
            ties.note_lookup(*args[:2])
        return handler(*args, **kwargs)

    return kernels.shortcut("look_up", look_up, handler)


OBSERVERS.update(dict.fromkeys(map(id, (dict.get, dict.setdefault, collections.OrderedDict.setdefault)), _looks_up))

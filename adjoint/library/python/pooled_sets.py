"""Operations on the sets of pools, in terms of single members. None of them depends on a set's order."""

from __future__ import annotations

from typing import Any

from adjoint.primitives.intrinsics import unordered


def add_all(members: Any, other: Any) -> Any:
    for item in unordered(other):
        members.add(item)
    return members


def discard_all(members: Any, other: Any) -> Any:
    for item in list(unordered(other)) if type(other) is set else other:
        members.discard(item)
    return members


def keep_common(members: Any, other: Any) -> Any:
    return discard_all(members, difference(members, other))


def copy(members: Any) -> Any:
    return add_all(set(), members)


def union(members: Any, other: Any) -> Any:
    return add_all(copy(members), other)


def intersection(members: Any, other: Any) -> Any:
    return {item for item in unordered(other) if item in members}


def difference(members: Any, other: Any) -> Any:
    other = _searchable(other)
    return {item for item in unordered(members) if item not in other}


def symmetric_difference(members: Any, other: Any) -> Any:
    other = _searchable(other)
    return add_all(difference(members, other), difference(other, members))


def is_subset(members: Any, other: Any) -> bool:
    other = _searchable(other)
    return all(item in other for item in unordered(members))


def is_superset(members: Any, other: Any) -> bool:
    return all(item in members for item in unordered(other))


def is_disjoint(members: Any, other: Any) -> bool:
    return not any(item in members for item in unordered(other))


def is_equal(members: Any, other: Any) -> bool:
    return len(members) == len(other) and is_subset(members, other)


def _searchable(iterable: Any) -> Any:
    return iterable if type(iterable) in (set, frozenset) else set(iterable)

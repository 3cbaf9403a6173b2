"""`einsum`, as diagonals, sums and matrix products from left to right. Subscripts are read at compile time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements

# Labels for the axes of an ellipsis, of which each operand takes the last.
_SPARE = "0123456789"


def _spelt_out(term: str, count: int) -> str:
    return term.replace("...", _SPARE[len(_SPARE) - count :])


def _those(labels: str, test: Any) -> str:
    return "".join(tuple(label for label in labels if test(label)))


def _arranged(a: Any, labels: str, wanted: str) -> Any:
    return a.transpose(tuple(labels.index(label) for label in wanted))


def _simplified(a: Any, labels: str, needed: str) -> tuple[Any, str]:
    """An operand with each label once, summed over those that are not needed."""
    for label in labels:
        if labels.count(label) > 1:
            first, second = labels.index(label), labels.rindex(label)
            if a.shape[first] != a.shape[second]:
                raise ValueError(f"dimensions in single operand for collapsing index {label!r} don't match")
            a = np.diagonal(a, 0, first, second)
            labels = labels[:first] + labels[first + 1 : second] + labels[second + 1 :] + label
    lone = tuple(k for k, label in enumerate(labels) if label not in needed)
    return np.asarray(np.sum(a, lone, a.dtype)) if lone else a, _those(labels, lambda label: label in needed)


def _matrices(a: Any, rows: tuple[int, ...], columns: tuple[int, ...]) -> Any:
    """An array whose last axes have these lengths, as a stack of matrices. A reshape may have to copy."""
    if len(rows) <= 1 and len(columns) <= 1:
        return a[(..., slice(None) if rows else None, slice(None) if columns else None)]
    return a.reshape((*a.shape[: a.ndim - len(rows + columns)], math.prod(rows), math.prod(columns)))


def _contracted(a: Any, ours: str, b: Any, theirs: str, needed: str) -> tuple[Any, str]:
    batch = _those(ours, lambda label: label in theirs and label in needed)
    inner = _those(ours, lambda label: label not in needed)
    left, right = _those(ours, lambda label: label not in theirs), _those(theirs, lambda label: label not in ours)
    a, b = _arranged(a, ours, batch + left + inner), _arranged(b, theirs, batch + inner + right)
    if not inner:
        wide = a[(..., *(None,) * len(right))] * np.expand_dims(b, tuple(range(len(batch), a.ndim)))
        return np.asarray(wide), batch + left + right
    if not left + right:
        return np.asarray(np.sum(a * b, tuple(range(len(batch), a.ndim)), a.dtype)), batch
    kept, middle = len(batch + left), len(batch + inner)
    rows, columns = a.shape[len(batch) : kept], b.shape[middle:]
    shared = np.broadcast_shapes(a.shape[kept:], b.shape[len(batch) : middle])
    a, b = np.broadcast_to(a, a.shape[:kept] + shared), np.broadcast_to(b, b.shape[: len(batch)] + shared + columns)
    product = _matrices(a, rows, shared) @ _matrices(b, shared, columns)
    is_matrix = len(rows) == len(columns) == 1
    return product if is_matrix else product.reshape(product.shape[:-2] + rows + columns), batch + left + right


@implements(np.einsum)
def einsum(subscripts: Any, /, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        intrinsics.decline()
    given, arrow, output = intrinsics.static(subscripts).replace(" ", "").partition("->")
    arrays, terms = tuple(np.asarray(a) for a in operands), tuple(given.split(","))
    dtype = np.result_type(*arrays)
    hidden = tuple(a.ndim - len(term) + 3 if "..." in term else 0 for a, term in zip(arrays, terms))
    terms = tuple(_spelt_out(term, count) for term, count in zip(terms, hidden))
    if given.count(",") + 1 != len(arrays) or any(len(term) != a.ndim for a, term in zip(arrays, terms)):
        raise ValueError("the subscripts of einsum do not match its operands")
    if not arrow:
        output = "..." + "".join(sorted(_those(given, lambda label: label.isalpha() and given.count(label) == 1)))
    if max(hidden) and "..." not in output:
        raise ValueError("output has more dimensions than subscripts given in einstein sum")
    output = _spelt_out(output, max(hidden))
    if any(output.count(label) > 1 or label not in "".join(terms) for label in output):
        raise ValueError("an output subscript of einsum is repeated, or never appeared in an input")
    result, labels = _simplified(np.asarray(arrays[0], dtype), terms[0], "".join(terms[1:]) + output)
    for k in range(1, len(arrays)):
        needed = "".join(terms[k + 1 :]) + output
        other, theirs = _simplified(np.asarray(arrays[k], dtype), terms[k], labels + needed)
        result, labels = _contracted(result, labels, other, theirs, needed)
    return _arranged(result, labels, output)[()]

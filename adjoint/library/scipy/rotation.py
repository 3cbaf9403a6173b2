"""`scipy.spatial.transform.Rotation`: the compiler reads SciPy's Python version of each of its Cython functions.

Some of those take shortcuts at exact values, and get their derivatives from the general case.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.transform import _rotation

from adjoint.library.numpy.shortcuts import source_of
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import constant, variation
from adjoint.primitives.definitions import implements, when_active

_BACKEND: Any = getattr(_rotation, "xp_backend", object)
# Newton's method for the polar factor doubles its digits, and its orders of derivatives, with each step.
_MOST_STEPS, _STEPS_AFTER = 40, 2


def _moving_like(quaternions: Any, others: Any) -> Any:
    """Constant quaternions with the derivatives of others, which stand for the same rotations."""
    return quaternions + np.sign(np.sum(quaternions * constant(others), -1, keepdims=True)) * variation(others)


def _nearest_rotation(matrix: Any) -> Any:
    settled = 0
    for _ in range(_MOST_STEPS):
        matrix = matrix / np.cbrt(np.linalg.det(constant(matrix)))[..., None, None]
        before, matrix = matrix, (matrix + np.linalg.inv(matrix).mT) / 2
        settled += bool(np.all(np.abs(constant(matrix - before)) < np.sqrt(np.finfo(matrix.dtype).eps)))
        if settled == _STEPS_AFTER:
            break
    return matrix


def from_matrix(matrix: Any, *args: Any, **kwargs: Any) -> Any:
    if (args[0] if args else kwargs.get("assume_valid")) or not intrinsics.derivative_order(matrix):
        return _SOURCES["from_matrix"](matrix, *args, **kwargs)
    quaternions = _SOURCES["from_matrix"](constant(matrix))
    return _moving_like(quaternions, _of_orthogonal(_nearest_rotation(matrix)))


def power(quat: Any, n: Any) -> Any:
    if not intrinsics.derivative_order(n):
        return _SOURCES["pow"](quat, n)
    quaternions = _SOURCES["pow"](constant(quat), constant(n))
    return _moving_like(quaternions, _BACKEND.from_rotvec(n * _BACKEND.as_rotvec(quat)))


def _of_orthogonal(matrix: Any) -> Any:
    """An older SciPy cannot be told to leave out its test."""
    if hasattr(_BACKEND, "_from_matrix_orthogonal"):
        return _BACKEND._from_matrix_orthogonal(matrix)
    return _SOURCES["from_matrix"](matrix)


_OURS: dict[str, Any] = {"from_matrix": from_matrix, "pow": power}
_SOURCES: dict[str, Any] = {}

for _name, _python in vars(_BACKEND).items():
    if hasattr(_python, "__code__") and not _name.startswith("_") and _python.__module__.endswith("_rotation_xp"):
        if _name in _OURS:
            _SOURCES[_name] = source_of(_python)
            implements(_python)(_OURS[_name])
        if _compiled := getattr(_rotation.cython_backend, _name, None):
            when_active("Write the rotation with matrices.", _compiled)(_OURS.get(_name, _python))

if hasattr(_BACKEND, "_quat_canonical"):
    # Its comparisons choose only a sign.
    _canonical = source_of(_BACKEND._quat_canonical)
    implements(_BACKEND._quat_canonical)(lambda quat: _moving_like(_canonical(constant(quat)), quat))

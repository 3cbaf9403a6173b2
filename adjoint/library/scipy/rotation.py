"""`scipy.spatial.transform.Rotation`: the compiler reads SciPy's Python version of each of its Cython functions."""

from scipy.spatial.transform import _rotation

from adjoint.primitives.definitions import when_active

for _name, _python in vars(getattr(_rotation, "xp_backend", object)).items():
    if hasattr(_python, "__code__") and not _name.startswith("_") and _python.__module__.endswith("_rotation_xp"):
        if _compiled := getattr(_rotation.cython_backend, _name, None):
            when_active("Write the rotation with matrices.", _compiled)(_python)

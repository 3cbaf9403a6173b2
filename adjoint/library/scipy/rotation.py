"""`scipy.spatial.transform.Rotation`, each of whose compiled functions has a twin in Python."""

from scipy.spatial.transform import _rotation

from adjoint.primitives.definitions import when_active

for _name, _twin in vars(getattr(_rotation, "xp_backend", object)).items():
    if hasattr(_twin, "__code__") and not _name.startswith("_") and _twin.__module__.endswith("_rotation_xp"):
        if _compiled := getattr(_rotation.cython_backend, _name, None):
            when_active("Write the rotation with matrices.", _compiled)(_twin)

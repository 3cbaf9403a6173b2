"""Classes of arrays that use each of NumPy's hooks."""

import numpy as np


class Field(np.ndarray):
    def __new__(cls, values, unit):
        made = np.asarray(values).view(cls)
        made.unit = unit
        return made

    def __array_finalize__(self, parent):
        self.unit = getattr(parent, "unit", None)


class Doubled(np.ndarray):
    def __array_wrap__(self, array, context=None, return_scalar=False):
        return 2 * np.asarray(array)


class Logged(np.ndarray):
    """Both of its hooks hand over to those of `ndarray`."""

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        plain = [x.view(np.ndarray) if isinstance(x, Logged) else x for x in inputs]
        return super().__array_ufunc__(ufunc, method, *plain, **options)

    def __array_function__(self, function, types, args, kwargs):
        return super().__array_function__(function, types, args, kwargs)


class Scaled(np.lib.mixins.NDArrayOperatorsMixin):
    """It stands for its values times a factor, and is no `ndarray`."""

    def __init__(self, values, factor):
        self.values, self.factor = values, factor

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        plain = [x.values * x.factor if isinstance(x, Scaled) else x for x in inputs]
        return Scaled(getattr(ufunc, method)(*plain, **options) / self.factor, self.factor)

    def __array_function__(self, function, types, args, kwargs):
        if function is np.sum:
            return self.factor * np.sum(self.values)
        return Scaled(function([x.values * x.factor for x in args[0]]), 1.0)


CLASSES = {cls.__name__: cls for cls in (Field, Doubled, Logged, Scaled)}

"""Programs of two floats with subclasses of built-in types, and Python's rarer protocols."""

import collections
import functools
import math
import operator
import typing

import numpy as np


class _ByMethods(dict):
    def __getattr__(self, name):
        return self[name]

    def __setattr__(self, name, value):
        self[name] = 2 * value


class _BySlots(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


class _OwnDictionary(dict):
    def __init__(self, **items):
        super().__init__(**items)
        self.__dict__ = self


def dictionary_subclasses(x, y):
    counts = collections.Counter()
    for table in (_ByMethods(a=x), _BySlots(a=x * y), _OwnDictionary(a=y)):
        table.b = table.a * y
        counts["sum"] += table["b"] * sum(table.values())
    return counts["sum"]


class _Stack(list):
    def __init__(self, items, gain):
        super().__init__(items)
        self.gain = gain

    def grow(self):
        self.append(self[-1] * self.gain)


def list_subclass(x, y):
    stack = _Stack((x, x * x), y)
    stack.grow()
    return math.prod(stack)


class _Interval:
    def __new__(cls, low, high):
        interval = super().__new__(cls)
        interval.width = high - low
        return interval

    def __init__(self, low, high):
        self.low = low


class _Point(tuple):
    def __new__(cls, a, b):
        return super().__new__(cls, (a, a * b))


def custom_new(x, y):
    interval = _Interval(x, x * y)
    return interval.width * interval.low + math.hypot(*_Point(x, y))


class _Options(typing.TypedDict):
    rate: float


def dictionary_constructors(x, y):
    options = _Options(rate=x * y)
    options |= dict.fromkeys("ab", y)
    return math.prod(operator.itemgetter("rate", "b")(options)) + operator.methodcaller("get", "a")(options)


class _Field:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def object_that_makes_an_array(x, y):
    values = np.array([x, y])
    return np.sum(values * _Field(values * y) + (_Field(values) - values[::-1]) ** 2)


def memoised_inside(x, y):
    @functools.cache
    def chebyshev(n):
        print(n)
        return 1.0 if n == 0 else x if n == 1 else 2 * x * chebyshev(n - 1) - chebyshev(n - 2)

    @functools.cache
    def square(v):
        return v * v

    return chebyshev(int(y) + 3) + square(x) * square(y)


def comparison_function(x, y):
    return sorted([x, y, 1.0], key=functools.cmp_to_key(operator.sub))[1] * x


class _Material:
    density = 2.0


class _Alloy(_Material):
    density = 3.0

    def mass(self, volume):
        return (super().density + self.density**2) * volume


def class_attribute_through_super(x, y):
    return _Alloy().mass(x * y)

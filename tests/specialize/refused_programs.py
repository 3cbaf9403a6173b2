"""Programs whose derivative would be lost on the way, and which must be refused for that."""

import fractions
import functools
import io
import json
import pickle
import struct

import numpy as np


@functools.lru_cache
def _cached_square(v):
    return v * v


def cached_function_of_an_active_value(x, y):
    return _cached_square(x) * _cached_square(x) * y


def text_read_back(x, y):
    return float(str(x)) * y


def text_read_back_through_json(x, y):
    return json.loads(json.dumps(x)) * y


def text_read_back_in_parts(x, y):
    return float(f"{x!r},0".split(",")[0]) * y


def text_read_back_from_a_stream(x, y):
    stream = io.StringIO()
    print(x, file=stream)
    return float(stream.getvalue()) * y


def text_read_back_from_an_exception(x, y):
    return float(str(ValueError(x))) * y


def bytes_read_back(x, y):
    return struct.unpack("d", struct.pack("d", x))[0] * y


def bits_read_back(x, y):
    return np.array([x]).view(np.int64).view(np.float64)[0] * y


def ratio_read_back(x, y):
    numerator, denominator = x.as_integer_ratio()
    return numerator / denominator * y


def hexadecimal_read_back(x, y):
    return float.fromhex(x.hex()) * y


def fraction_of_an_active_value(x, y):
    return float(fractions.Fraction(x)) * y


def pickled(x, y):
    return pickle.loads(pickle.dumps([x]))[0] * y


def text_written_to_a_stream(x, y):
    stream = io.StringIO()
    stream.write(f"{x}")
    return float(stream.getvalue()) * y


def class_statement(x, y):
    class Local:
        pass

    return x * y


def evaluation(x, y):
    return eval("x * y")


class _Metres(float):
    pass


def number_subclass(x, y):
    return _Metres(x) * y


def attribute_of_a_local_function(x, y):
    def f():
        f.calls += 1
        return x * f.calls

    f.calls = 0
    return f() * f() * y

"""`getattr`, `hasattr` and the special methods find what CPython finds."""

import enum
import functools

import pytest

import adjoint as ad


class Watched:
    def __set__(self, instance, value):
        instance.__dict__["links"] = value


class Undeletable:
    def __get__(self, instance, owner):
        return 7.0

    def __delete__(self, instance):
        raise AttributeError("links")


class Doubling(property):
    def __get__(self, instance, owner=None):
        return 2 * self.fget(instance)


class Web:
    links = Watched()
    fixed = Undeletable()

    def __init__(self, x):
        self.x = x

    @property
    def absent(self):
        raise AttributeError("absent")

    @Doubling
    def doubled(self):
        return self.x

    def weight(self):
        return self.x


class Forwarding(Web):
    def __getattr__(self, name):
        return 3 * self.x


STATE = {"scale": 1.0}


class Meta(type):
    unit = 5.0

    @property
    def rate(cls):
        return STATE["scale"]

    def __len__(cls):
        return 3

    def __iadd__(cls, other):
        return cls


class Sized(metaclass=Meta):
    rate = 11.0

    def __add__(self, other):
        return 4 * other


class Colour(enum.Enum):
    RED = 1


class Intercepting:
    def __getattribute__(self, name):
        return lambda: 9.0

    def size(self):
        return 1.0


INTERCEPTING = Intercepting()
NAMED = functools.partial(abs)
NAMED.__name__ = "size"


def call_of_the_metaclass(x):
    return x * sum(1.0 for thing in ([x], (x,), x, Web(x), Web(x).weight) if hasattr(thing, "__call__"))  # noqa: B004


def names_of_the_metaclass(x):
    return x * (1 + hasattr(Web(x), "__name__") + 2 * hasattr(Sized(), "unit") + 4 * hasattr(Sized, "unit"))


def names_of_callables(x):
    unnamed = functools.partial(abs, x)
    return x * (hasattr(Web(x).weight, "__name__") + 2 * hasattr(NAMED, "__name__") + 4 * hasattr(unnamed, "__name__"))


def descriptor_that_only_sets(x):
    web = Web(x)
    before = isinstance(web.links, Watched)
    web.links = {"ab": x}
    return web.links["ab"] * (1 + before)


def descriptor_that_gets_and_deletes(x):
    web = Web(x)
    try:
        web.fixed = x
    except AttributeError:
        x = 2 * x
    return web.fixed * x


def property_that_raises(x):
    return getattr(Web(x), "absent", 2 * x) + hasattr(Web(x), "absent") * x + Forwarding(x).absent


def subclass_of_property(x):
    return Web(x).doubled


def property_of_the_metaclass(x):
    STATE["scale"] = x
    return Sized.rate + Sized().rate * x


def special_methods_of_the_metaclass(x):
    total = Sized()
    total += x
    return total if Sized() else x


def member_of_an_enum_is_not_iterable(x):
    try:
        return x * len([1 for _ in Colour.RED])
    except TypeError:
        return 6 * x


def own_getattribute(x):
    return INTERCEPTING.size() * x


@pytest.mark.parametrize(
    "linear",
    [
        call_of_the_metaclass,
        names_of_the_metaclass,
        names_of_callables,
        descriptor_that_only_sets,
        descriptor_that_gets_and_deletes,
        property_that_raises,
        subclass_of_property,
        property_of_the_metaclass,
        special_methods_of_the_metaclass,
        member_of_an_enum_is_not_iterable,
        own_getattribute,
    ],
)
def test_agrees_with_python(linear):
    slope = linear(1.0)
    assert ad.value_and_grad(linear, backend="python")(2.0) == (2 * slope, slope)

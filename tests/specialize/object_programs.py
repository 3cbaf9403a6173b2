"""Programs of two floats that use classes, closures and exceptions. Names that start with `_` are helpers."""

import abc
import contextlib
import copy
import dataclasses
import enum
import functools
import itertools
import json
import math
import operator
import types
import typing

import numpy as np


class _Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return _Vector(self.x + other.x, self.y + other.y) if isinstance(other, _Vector) else NotImplemented

    def __radd__(self, other):
        return _Vector(self.x + other, self.y + other)

    def __mul__(self, k):
        return _Vector(self.x * k, self.y * k)

    __rmul__ = __mul__

    def __imul__(self, k):
        self.x *= k
        return self

    def __neg__(self):
        return self * -1

    def __abs__(self):
        return math.hypot(self.x, self.y)

    def __eq__(self, other):
        return self.x == other.x

    def __lt__(self, other):
        return self.x < other.x

    def __iter__(self):
        yield self.x
        yield self.y


def operator_overloading(x, y):
    v = _Vector(x, y)
    for _ in range(3):
        v = 0.5 * v + -_Vector(y, 1.0) * x
    a, b = sum([v, v])
    return abs(v) + a * b


def in_place_operator_aliases(x, y):
    v = w = _Vector(x, y)
    v *= y
    return w.x


def derived_comparisons(x, y):
    v, w = _Vector(x, 1.0), _Vector(y, 2.0)
    return (x * y if v != w else x) + max(v, w).x + (x if v > w else y)


def alias_chosen_at_run_time(x, y):
    v, w = _Vector(x, y), _Vector(y, x)
    u = v if x > 1 else w
    u.x = u.x * u.y
    return v.x + 2 * w.x


def objects_swapped_in_loop(x, y):
    v, w = _Vector(x, y), _Vector(y, x)
    for _ in range(3):
        v.x = v.x * w.y + w.x
        v, w = w, v
    return v.x + 2 * w.x


def fresh_object_is_aliased_in_loop(x, y):
    v = w = _Vector(x, y)
    for _ in range(3):
        v.x *= y
        x = x + w.x
        v = w = _Vector(x, y)
    return v.x * (2 if v is w else 3)


def old_or_new_object(x, y):
    v = _Vector(x, y)
    w = v if x > 1 else _Vector(y, y)
    v.x = x * y * y
    return w.x


def old_object_written_before_the_merge(x, y):
    v = w = _Vector(x, y)
    for i in range(3):
        v.x = v.x * y
        x = x + w.x
        if i == 1:
            w = _Vector(x, y)
    return x


class _Shape(abc.ABC):
    sides = 0

    def __init__(self, size):
        self.__size = size

    @property
    def size(self):
        return self.__size

    @size.setter
    def size(self, value):
        self.__size = value * 2

    @abc.abstractmethod
    def area(self): ...

    @classmethod
    def unit(cls, k):
        return cls(k * cls.sides)

    @staticmethod
    def half(v):
        return v / 2

    def __call__(self, k=1):
        return self.area() * k


class _Square(_Shape):
    sides = 4

    def area(self):
        return self.size**2


class _Tile(_Square):
    def __init__(self, size, gap=0.1):
        super().__init__(size + gap)

    @functools.cached_property
    def edge(self):
        return self.size * self.sides

    def area(self):
        return self.half(super().area()) + self.edge


def inheritance(x, y):
    shape = _Tile(x, gap=y) if x > 1 else _Square.unit(x)
    before = shape(y)
    shape.size = y
    return before + shape()


def abstract_class(x, y):
    return _Shape(x).size if x > 1 else y


def missing_attribute(x, y):
    s = _Square(x)
    if x > 1:
        s.extra = x * y
    return getattr(s, "extra", y) + hasattr(s, "extra") * x + (s.extra if x > 0 else 0)


def deleted_attribute(x, y):
    s = types.SimpleNamespace(a=x, b=y)
    if x > 1:
        del s.a
    return s.a * s.b


@dataclasses.dataclass
class _Body:
    mass: float
    speed: float = 1.0
    history: list = dataclasses.field(default_factory=list)
    energy: float = dataclasses.field(init=False)

    def __post_init__(self):
        self.energy = self.mass * self.speed**2


@dataclasses.dataclass(frozen=True, order=True)
class _Point:
    x: float
    y: float = 0.0


def dataclass_with_history(x, y):
    body = _Body(x, speed=y)
    for _ in range(3):
        body.speed *= body.mass
        body.history.append(body.speed)
    return body.energy + sum(body.history)


def dataclass_helpers(x, y):
    p = dataclasses.replace(_Point(x), y=x * y)
    return p.x * p.y + sum(dataclasses.astuple(p)) + dataclasses.asdict(p)["y"]


def dataclass_comparison(x, y):
    return x * y if _Point(x) == _Point(x, 0.0) and _Point(x) < _Point(y) else y


def frozen_dataclass(x, y):
    p = _Point(x, y)
    if x > 1:
        p.x = y
    return p.x * y


def printed_dataclass(x, y):
    print(_Point(x, y))
    return x * y


class _Pair(typing.NamedTuple):
    a: float
    b: float = 2.0

    def product(self):
        return self.a * self.b


def named_tuples(x, y):
    p = _Pair(x)
    for _ in range(2):
        p = p._replace(b=p.product() * y)
    return _Pair._make([p.b, y]).product() + p._asdict()["b"] + p[0]


def copies(x, y):
    body = _Body(x, y, [x * y])
    shallow, deep = copy.copy(body), copy.deepcopy(body)
    body.mass = 0.0
    body.history[0] *= x
    return shallow.mass * shallow.history[0] + deep.history[0] * deep.energy


class _Colour(enum.Enum):
    RED = 1.5
    BLUE = 2.5


class _Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


def enumerations(x, y):
    colour = _Colour.RED if x > 1 else _Colour.BLUE
    return colour.value * y + (x if colour is _Colour.RED else y) + (x if colour == _Colour.BLUE else 0)


def integer_enumeration(x, y):
    return _Level.HIGH * x + y**_Level.HIGH + (x, y)[_Level.LOW]


class _Node:
    def __init__(self, value, rest=None):
        self.value, self.rest = value, rest

    def total(self):
        return self.value + (self.rest.total() * 0.5 if self.rest else 0)


def linked_list(x, y):
    head = None
    for i in range(int(abs(x)) + 2):
        head = _Node(x * y * i, head)
    node, s = head, 0.0
    while node is not None:
        s, node = s * y + node.value, node.rest
    return s + head.total()


def cyclic_objects(x, y):
    a = _Node(x)
    a.rest = _Node(y, a)
    for _ in range(3):
        a.value *= a.rest.value
        a = a.rest
    return a.value


class _Polynomial:
    def __init__(self, *terms):
        self.terms = list(terms)

    def __len__(self):
        return len(self.terms)

    def __getitem__(self, k):
        return self.terms[k]

    def __setitem__(self, k, value):
        self.terms[k] = value

    def __getattr__(self, name):
        if name == "lead":
            return self.terms[-1]
        raise AttributeError(name)


def sequence_protocol(x, y):
    p = _Polynomial(x, y, 2.0)
    p[1] *= x
    return sum(c * y for c in p) + p.lead + sum(p[k] * x**k for k in range(len(p)))


class _Countdown:
    def __init__(self, value):
        self.value, self.left = value, 3

    def __iter__(self):
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        self.left -= 1
        return self.value * self.left


def iterator_protocol(x, y):
    for v in _Countdown(x):
        y = y * v + x
    return y + sum(_Countdown(y))


def counter_closure(x, y):
    def make(total):
        def add(v):
            nonlocal total
            total = total * y + v
            return total

        return add

    first, second = make(x), make(y)
    for _ in range(3):
        first(second(x))
    return first(0.0)


def late_binding(x, y):
    late = [lambda v: v * k for k in (x, y)]  # noqa: B023
    early = [lambda v, k=k: v * k for k in (x, y)]
    return late[0](x) + early[0](y) * 3


def closures_composed_in_loop(x, y):
    def compose(f, k):
        return lambda v: math.sin(f(v)) * k

    f = abs
    for i in range(int(abs(x)) + 1):
        f = compose(f, y + i)
    return f(x)


def unbound_free_variable(x, y):
    def read():
        return z

    if x > 1:
        z = x * y
    return read()


def _doubled(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        return 2 * f(*args, **kwargs)

    return wrapper


@_doubled
def _product(a, b=1.0):
    return a * b


@functools.cache
def _factorial(n):
    return 1 if n < 2 else n * _factorial(n - 1)


def decorators(x, y):
    @_doubled
    def local(v):
        return v * y

    return _product(x, b=y) + local(x) + functools.partial(_product, b=x)(y) + _factorial(4) * x


def operator_helpers(x, y):
    v = _Vector(x, y)
    return operator.attrgetter("x")(v) * operator.itemgetter(1)((x, y)) + functools.reduce(operator.mul, [x, y, x])


def try_else_finally(x, y):
    try:
        y = y * x
        z = math.sqrt(x)
        y = y / int(x)
    except ValueError:
        z = y * 2
    except (KeyError, ZeroDivisionError) as error:
        print(type(error).__name__)
        z = z * y
    else:
        z = z + y
    finally:
        y = y * y
    return y + z


def finally_with_jumps(x, y):
    for i in range(4):
        try:
            if i == 0:
                continue
            if x * i > 2:
                break
            if x < 0:
                return y * x
        finally:
            y = y * x
            print(i)
    return y


def finally_overrides(x, y):
    try:
        return 1 / int(x) * y
    finally:
        if x > 0:
            return x * y  # noqa: B012


class _Overshoot(Exception):
    def __init__(self, amount):
        super().__init__("overshoot")
        self.amount = amount


def exception_carries_a_value(x, y):
    try:
        if x > 1:
            raise _Overshoot(x * y)
        raise ValueError(y * y)
    except _Overshoot as error:
        return error.amount * x
    except ValueError as error:
        return error.args[0] * x


def reraising(x, y):
    try:
        try:
            return math.log(x) / int(x)
        except ArithmeticError as error:
            raise KeyError("inner") from error
        except Exception:
            raise
    except LookupError:
        return x * y


def handler_name_is_unbound_afterwards(x, y):
    error = 1.0
    try:
        y = y / int(x)
    except ZeroDivisionError as error:  # noqa: F841
        pass
    return y if error else x


def caught_lookups(x, y):
    a, table = np.array([x, y]), {0: x, 1: y}
    for i in range(4):
        try:
            y = y + a[i] * x
        except IndexError:
            y = y * x
        try:
            y = y + table[i]
        except KeyError:
            y = y * 0.5
    return y


def caught_shape_mismatch(x, y):
    try:
        return np.sum(np.full(2, x) * np.full(2 + (x > 1), y))
    except ValueError:
        return x + y


class _Scaling:
    def __init__(self, body, k):
        self.body, self.k = body, k

    def __enter__(self):
        self.body.mass *= self.k
        return self.body

    def __exit__(self, cls, error, traceback):
        self.body.mass += self.k
        return cls is ZeroDivisionError


def context_manager(x, y):
    body = _Body(x)
    with _Scaling(body, y) as inner, np.errstate(all="ignore"):
        inner.mass *= math.sqrt(x) / int(x)
    return body.mass


def suppressed(x, y):
    with contextlib.suppress(ValueError):
        y = y * math.log(x)
    with contextlib.nullcontext(x) as z:
        return y * z


@contextlib.contextmanager
def _announced():
    print("in")
    yield 2.0
    print("out")


def generator_context_manager(x, y):
    with _announced() as k:
        print("body")
        y = y * x * k
    return y


def _classify(thing):
    match thing:
        case 0 | None:
            return 1.0
        case float(v) if v > 1:
            return v * v
        case (a, b, *rest):
            return a * b + len(rest)
        case {"k": v, **rest}:
            return v * sum(rest.values())
        case _Point(a, y=b):
            return a - b * b
        case str():
            return 2.0
        case other:
            return -other


def matching(x, y):
    things = (x, int(x), None, [x, y, 1], {"k": x, "j": y}, _Point(x, y), "text")
    return sum(_classify(thing) * y for thing in things)


class _Doubled(Exception):
    def __init__(self, amount):
        self.amount = 2 * amount


def exception_computes(x, y):
    try:
        raise _Doubled(x * y)
    except _Doubled as error:
        return error.amount


def inequality_from_equality(x, y):
    return x * y if _Vector(x, 1.0) != _Vector(x, 2.0) else y


def objects_in_a_list_of_run_time_length(x, y):
    bodies = [_Body(x + i, y) for i in range(int(abs(x)) + 2)]
    for _ in range(2):
        for a, b in itertools.pairwise(bodies):
            a.speed += b.mass * b.speed * 0.1
    return sum(body.speed for body in bodies)


def objects_picked_at_run_time(x, y):
    bodies = [_Body(x), _Body(y), _Body(1.0)]
    for i in range(3):
        bodies[i].mass *= bodies[i - 1].mass
    return bodies[2].mass


def nested_object_is_shared(x, y):
    inner = _Node(x)
    for _ in range(2):
        outer = _Node(y, inner)
        outer.rest.value *= outer.value
        y = y + inner.value
    return outer.rest.value


def fresh_object_holds_a_fresh_shared_one(x, y):
    pair = None
    for _ in range(2):
        shared = _Node(x)
        pair = _Node(y, shared), _Node(y, shared)
    pair[0].rest.value *= y
    return pair[1].rest.value


def merged_object_is_also_held_elsewhere(x, y):
    if x > 1:
        v = _Vector(x, y)
        held = [v]
    else:
        v = _Vector(y, x)
        held = (v,)
    held[0].x *= y
    return v.x


class _Counted:
    made = 0
    registry = []

    def __init__(self, value):
        _Counted.made += 1
        self.value = value * _Counted.made


def class_attribute_is_assigned(x, y):
    _Counted.made = 0
    return _Counted(x).value * _Counted(y).value


def class_attribute_is_changed(x, y):
    _Counted.registry.clear()
    for i in range(3):
        _Counted.registry.append(x * y * i)
    return sum(_Counted.registry)


class _Logged:
    def __init__(self, value):
        self.value, self.reads = value, 0

    def __repr__(self):
        self.reads += 1
        return "logged"

    def __bool__(self):
        return self.value > 1

    def __float__(self):
        return self.value * 2

    def __hash__(self):
        return 1


def conversions(x, y):
    thing = _Logged(x * y)
    return float(thing) * (x if thing else y)


def printing_changes_an_object(x, y):
    thing = _Logged(x)
    print(thing, f"{thing}")
    return thing.reads * x * y


def object_as_key(x, y):
    key = _Logged(x)
    table = {key: y}
    key.value *= y
    return table[key] * next(iter(table)).value


class _Positive:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, instance, owner):
        return getattr(instance, self.name)

    def __set__(self, instance, value):
        setattr(instance, self.name, abs(value))


class _Rod:
    length = _Positive()


def descriptors(x, y):
    rod = _Rod()
    rod.length = x * y
    return rod.length * x


def attribute_named_at_run_time(x, y):
    p = _Point(x, x * y)
    return sum(getattr(p, name) for name in json.loads('["x", "y"]'))


def instance_hides_a_method(x, y):
    squares = [_Square(x + i) for i in range(int(abs(x)) + 1)]
    square = _Square(x)
    squares.append(square)
    square.area = lambda: x * y
    return square.area() + squares[-1]()


class _Metres(float):
    def doubled(self):
        return self * 2


def number_subclass_constant(x, y):
    return _Metres(2.0).doubled() * x * y


@functools.singledispatch
def _size(thing):
    return thing


@_size.register
def _(thing: tuple):
    return thing[0] * thing[1]


def single_dispatch(x, y):
    return _size(x) + _size((x, y))


def wrapped_function_keeps_its_name(x, y):
    @_doubled
    def local(v):
        return v * y

    print(local.__name__)
    return local(x)


_total = 0.0


@_doubled
def _set_total(value):
    global _total
    _total = value
    return 0.0


def global_assigned_by_a_decorated_function(x, y):
    _set_total(x * y)
    return _total * x


def identities(x, y):
    v, w, pair = _Vector(x, y), _Vector(x, y), (x, y)
    first, other, again = id(v), id(w), id(v)
    same = pair
    return x * y if first == again and first != other and same is pair else y


def functions_compared(x, y):
    def f(v):
        return v * x

    def g(v):
        return v * y

    chosen = f if x > 1 else g
    return (chosen(y) if chosen is f else x) + (x * y if chosen == g else y) + (y if chosen in (f, None) else x)


def _counted(f):
    def wrapper(*args):
        wrapper.calls += 1
        return f(*args)

    wrapper.calls = 0
    return wrapper


_sine = _counted(math.sin)


def decorator_that_counts(x, y):
    _sine.calls = 0
    return _sine(x) * _sine(y) * _sine.calls


class _Cache:
    @functools.cached_property
    def value(self):
        print("computed")
        return self.seed * 2


def cached_property_in_a_loop(x, y):
    cache = _Cache()
    for i in range(3):
        cache.seed = x * y + i
        y = y * cache.value * 0.3
    return y


class _Both(_Square, _Node):
    def __init__(self, size):
        _Node.__init__(self, size * 2)
        super().__init__(size)

    def __pow__(self, k):
        return type(self)(self.size**k)

    def __contains__(self, v):
        return v < self.size

    def __len__(self):
        return 0


def multiple_inheritance(x, y):
    both = _Both(x) ** 2
    return both.total() * both() + (x * y if y in both else y) + (x if both else y)


def namespace_equality(x, y):
    return x * y if types.SimpleNamespace(a=1) == types.SimpleNamespace(a=1) else y


def bound_methods_kept(x, y):
    values, square = [], _Square(x)
    add, area = values.append, square.area
    for _ in range(3):
        add(area())
        square.size = y
    return sum(values)


class _Meter:
    def __init__(self):
        object.__setattr__(self, "total", 0.0)

    def __setattr__(self, name, value):
        super().__setattr__("total", self.total + value)


def custom_assignment(x, y):
    meter = _Meter()
    meter.a = x
    meter.b = x * y
    return meter.total


class _Lazy:
    def __init__(self, value):
        self.value = value

    def __getattr__(self, name):
        return self.value * len(name)

    def __eq__(self, other):
        return self.value * other


def comparison_that_computes(x, y):
    return (_Lazy(x) == y) + _Lazy(y).abc


class _Recorder:
    def __init__(self):
        self.seen = 0

    def __lt__(self, other):
        self.seen += 1
        return False


def comparison_with_an_effect(x, y):
    a, b = _Recorder(), _Recorder()
    sorted([a, b])
    return x * y * (a.seen + b.seen)


@dataclasses.dataclass(slots=True, kw_only=True)
class _Settings:
    rate: float
    scale: dataclasses.InitVar[float] = 1.0
    steps: typing.ClassVar[int] = 3

    def __post_init__(self, scale):
        self.rate *= scale


@dataclasses.dataclass
class _HeavyBody(_Body):
    charge: float = 0.5

    def __post_init__(self):
        _Body.__post_init__(self)
        self.energy += self.charge


def dataclass_options(x, y):
    settings, body = _Settings(rate=x, scale=y), _HeavyBody(x, charge=x * y)
    return (
        settings.rate**settings.steps + body.energy + sum(getattr(body, f.name) for f in dataclasses.fields(body)[:2])
    )


class _Stack(typing.Generic[typing.TypeVar("T")]):
    def __init__(self):
        self._items = []

    @classmethod
    def of(cls, *values):
        stack = cls()
        for value in values:
            list.append(stack._items, value)
        return stack

    def __iter__(self):
        return iter(self._items)

    def __reversed__(self):
        return reversed(self._items)


class _Deeper(_Stack):
    @classmethod
    def of(cls, *values):
        return super().of(*values, 1.0)


def class_level_calls(x, y):
    stack = _Deeper.of(x, x * y)
    total = sum(k * v for k, v in enumerate(reversed(stack))) + sum(stack) + _Square.area(_Square(y))
    return total + _Shape.size.fget(_Square(x)) + len(type(stack).__name__) * x


def records_kept_in_a_growing_list(x, y):
    path = [_Point(x, y)]
    for _ in range(20):
        path.append(_Point(math.sin(path[-1].y), path[-1].x * path[0].y * 0.5))
    return sum(p.x * p.y for p in path)


def rows_and_dicts_kept_in_growing_lists(x, y):
    rows, log = [], []
    for i in range(4):
        v = _Vector(x, y)
        v.x *= i
        rows.append([v.x, y * x])
        log.append({"step": i, "vector": v})
    return np.sum(np.array(rows) ** 2) + sum(entry["vector"].x * entry["step"] for entry in log)


def kept_record_is_written_afterwards(x, y):
    kept = []
    for i in range(3):
        v = _Vector(x, y)
        kept.append(v)
        v.x *= y + i
    return sum(v.x for v in kept)


def kept_record_is_written_in_the_next_trip(x, y):
    kept, v = [], _Vector(x, y)
    for _ in range(2):
        kept.append(_Vector(x, y))
    for _ in range(3):
        v.x *= y
        kept.append(v)
    return sum(v.x for v in kept)


def kept_record_is_written_through_the_list(x, y):
    kept, last = [], None
    for _ in range(3):
        if last is not None:
            kept[-1].x *= y
            y = y + last.x
        last = _Vector(x, y)
        kept.append(last)
    return y


def kept_records_are_linked(x, y):
    nodes = [_Node(x)]
    for _ in range(5):
        nodes.append(_Node(nodes[-1].value * y, nodes[-1]))
    print(len(nodes), nodes[1].rest is nodes[0])
    return nodes[-1].total()


def kept_records_are_printed_and_sorted(x, y):
    points = [_Point(x * (k - 0.7) * (k - 2.5), y) for k in range(int(abs(x)) + 2)]
    print(points)
    return sorted(points, key=lambda p: p.x)[0].x * max(points).y

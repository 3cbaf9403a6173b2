"""Programs of two floats that use the corners of the language. Names that start with `_` are helpers."""

import abc
import asyncio
import bisect
import collections
import contextlib
import contextvars
import copy
import dataclasses
import enum
import functools
import heapq
import inspect
import math
import operator
import queue
import threading
import types
import typing
import weakref

import numpy as np


class _Body:
    __match_args__ = "mass", "weight"

    def __init__(self, mass):
        self.mass = mass

    @property
    def weight(self):
        return 9.81 * self.mass

    @functools.cached_property
    def energy(self):
        return self.mass**2

    def __mul__(self, k):
        return self.mass * k * 2

    def __neg__(self):
        return -3 * self.mass

    def __float__(self):
        return self.mass * 5

    def __pow__(self, n, modulus=1):
        return self.mass**n * modulus

    def __rdivmod__(self, other):
        return other * self.mass, self.mass / 2


class _Ranked:
    """Its special methods leave a computed number behind, in an object of another class."""

    def __init__(self, mass):
        self.body = _Body(mass)

    def __lt__(self, other):
        return self.body.energy < other.body.energy

    def __len__(self):
        return int(self.body.energy > -1)

    def __repr__(self):
        return str(self.body.energy > 0)


def patterns(x, y):
    total = 0.0
    for subject in (_Body(x), [x, y, x * y], {"a": x, "b": y}, y, collections.deque([y]), None):
        match subject:
            case _Body(m, w) if m > 1:
                total += m * w
            case _Body(weight=w):
                total += w * w
            case [first, *_, last] | [first as last]:
                total += first * last
            case {"a": a, **rest}:
                total += a / rest["b"]
            case float(number):
                total += math.sin(number)
    return total + len(locals())


def comparison_keeps_a_number(x, y):
    heap = [(0, _Ranked(x)), (0, _Ranked(y))]
    heapq.heapify(heap)
    return heap[0][1].body.energy * 2 + heap[1][1].body.energy


def length_and_text_keep_a_number(x, y):
    a, b = _Ranked(x), _Ranked(y)
    return len(a) * len(str([b])) * a.body.energy * b.body.energy


def format_keeps_a_number(x, y):
    a, b = _Body(x), _Body(y)
    "{.energy} {:.{}f}".format(a, y, 2), "{b.energy}".format_map({"b": b})  # noqa: UP032
    return a.energy * b.energy


def chained_comparisons(x, y):
    class Above:
        def __contains__(self, value):
            self.seen = value * y
            return True

    above = Above()
    return above.seen if -9 < x * y in above is not None else 0.0


def rare_operators(x, y):
    return (
        pow(_Body(x), 2, 3) + sum(divmod(y, _Body(x))) + divmod(x, y)[1] + y.__rdivmod__(x)[1] + operator.neg(_Body(y))
    )


def metaclass_computes(x, y):
    class Meta(type):
        @classmethod
        def __prepare__(cls, name, bases, scale):
            return {"offset": scale * scale}

        def __new__(cls, name, bases, members, scale):
            return super().__new__(cls, name, bases, {**members, "twice": 2 * members["rate"]})

        def __init__(cls, *args, scale):
            cls.scaled = cls.rate * scale

        def __call__(cls, k):
            return cls.twice * k

        @property
        def cubed(cls):
            return cls.rate**3

    class Model(metaclass=Meta, scale=y):
        rate = x * y

    return Model.offset + Model.scaled + Model(x) + Model.cubed


class _Plugin:
    def __init_subclass__(cls, gain=1.0):
        cls.power = gain * cls.level**2

    def __class_getitem__(cls, k):
        return k * k


class _Field:
    def __init__(self, default):
        self.default = default

    def __set_name__(self, owner, name):
        self.name, self.limit = name, 3 * self.default

    def __get__(self, thing, owner=None):
        return self.limit * vars(thing).get(self.name, self.default)

    def __set__(self, thing, value):
        vars(thing)[self.name] = value * value

    def __delete__(self, thing):
        vars(thing)[self.name] *= 0.5


def subclass_hooks(x, y):
    class Loud(_Plugin, gain=y):
        level = x

    made = type("Made", (_Plugin,), {"level": y}, gain=x)
    other = types.new_class("Other", (_Plugin,), {"gain": x}, lambda members: members.update(level=x))
    assert made.__module__ == Loud.__module__ == __name__
    return Loud.power + made.power + other.power + _Plugin[x]


def descriptors(x, y):
    class Pipe(abc.ABC):  # noqa: B024
        width = _Field(x)

    pipe = Pipe()
    before, pipe.width = pipe.width, y
    del pipe.width
    return before + pipe.width


def enumeration_of_active_values(x, y):
    class Planet(enum.Enum):
        NEAR = x, y
        FAR = 2 * x, y + 1

        def __init__(self, mass, radius):
            self.gravity = mass / radius**2

    return Planet.NEAR.gravity * Planet["FAR"].gravity


def records_made_inside(x, y):
    @dataclasses.dataclass(frozen=True, order=True, slots=True)
    class Spring:
        k: float
        scale: dataclasses.InitVar[float] = 2.0
        loads: list = dataclasses.field(default_factory=lambda: [x * y])

        def __post_init__(self, scale):
            object.__setattr__(self, "k", self.k * scale)

    class Pair(typing.NamedTuple):
        a: float
        b: float = y

    return max(Spring(x), Spring(y, y)).k + dataclasses.replace(Spring(x), k=y).loads[0] + math.prod(Pair(x))


class _Base:
    def __init__(self, k):
        self.__k = k * k

    @property
    def size(self):
        return self.__k * 2

    @classmethod
    def make(cls, k):
        return cls(k * 3)


class _Derived(_Base):
    def __init__(self, k):
        super().__init__(k + 1)
        self.__k = k
        self.__k *= k

    @property
    def size(self):
        return super().size * (lambda: self.__k)() + sum(self.__k * j for j in (1, 2))

    @classmethod
    def make(cls, k):
        return super().make(k * k)


def super_and_private_names(x, y):
    return _Derived.make(x).size * super(_Derived, _Derived(y)).size


def _averager(total):
    try:
        while True:
            try:
                total = total * (yield total)
            except ValueError as error:
                total = total + error.args[0] ** 2
            except KeyError:
                return total * 3
    finally:
        _averager.last = total * total


def send_throw_and_close(x, y):
    def outer():
        yield 2 * (yield from _averager(x))

    g, h = outer(), _averager(y)
    found = [next(g), g.send(y), g.throw(ValueError(x)), g.throw(KeyError()), next(h)]
    h.close()
    return sum(found) + vars(_averager).pop("last")


class _Echo:
    def __init__(self, k):
        self.k = k

    def __iter__(self):
        return self

    def __next__(self):
        return self.k * 2

    def send(self, value):
        raise StopIteration(self.k * value)


def delegation_to_an_object(x, y):
    def outer():
        yield (yield from _Echo(x))

    g = outer()
    return next(g) * g.send(y)


class _Gate:
    def __init__(self, k):
        self.k = k

    def __enter__(self):
        return self.k * 2, self.k**2

    def __exit__(self, cls, error, _):
        self.k *= error.args[0] if error else 1.5
        return True

    async def __aenter__(self):
        return self.k * 3

    async def __aexit__(self, *_):
        self.k = self.k**2

    def __await__(self):
        return self.k * 4
        yield


def context_managers(x, y):
    first, second = _Gate(x), _Gate(y)
    with contextlib.ExitStack() as stack, first as (a, second.other):
        b, _ = stack.enter_context(second)
        raise ValueError(y)
    return a * b * first.k * second.k * second.other


async def _pass_through(gate):
    async def squares():
        yield gate.k**2

    async with gate as k:
        k = k * await gate
    return k + sum([v async for v in squares()])


def coroutines(x, y):
    try:
        _pass_through(_Gate(x * y)).send(None)
    except StopIteration as stop:
        return stop.value


def exception_groups(x, y):
    try:
        raise ExceptionGroup("both", [ValueError(x * y), asyncio.InvalidStateError(y)])
    except* ValueError as group:
        x = group.exceptions[0].args[0] ** 2
    except* Exception as group:
        x = x * group.exceptions[0].args[0]
    return x


def weak_references(x, y):
    body, sums = _Body(x), []
    proxy, table = weakref.proxy(body), weakref.WeakValueDictionary(a=body)
    total = proxy * y + -proxy + float(proxy) + proxy.weight + table["a"].weight + weakref.WeakMethod(body.__mul__)()(y)
    watcher = weakref.ref(body, lambda _: sums.append(x * y))
    weakref.finalize(body, lambda k: sums.append(k * k), y)
    del body
    assert watcher() is None and not table
    return total + sums[0] * sums[1] ** 2


class _Deposit:
    def __init__(self, amount, account):
        self.amount, self.account = amount, account

    def __del__(self):
        self.account[0] = 1.1 * self.account[0] + self.amount**2


def objects_die_on_time(x, y):
    account, holder = [x], types.SimpleNamespace()
    _Deposit(x, account)
    account[0] *= y
    holder.a = holder.b = _Deposit(y, account)
    holder.a, (holder.b, _) = 1, (2, 3)
    account[0] *= y
    match [_Deposit(x * y, account)]:
        case [_Deposit(amount=amount)]:
            account[0] *= amount
    for holder.a in [_Deposit(x, account)]:  # noqa: B020
        holder.a.amount += y
    del holder.a
    return account[0] * x


_SCALE = [1.0]


@functools.lru_cache(maxsize=2)
def _scaled(k):
    return _SCALE[0] * k


def caches(x, y):
    _scaled.cache_clear()
    _SCALE[0] = x
    found = [_scaled(2), _scaled(y), _scaled(y + 0.0)]
    _SCALE[0] = y
    found += [_scaled(y), _scaled(3), _scaled(4), _scaled(2)]
    _SCALE[0] = x * y
    _scaled.cache_clear()
    found += [_scaled(2)]
    _SCALE[0] = 1.0
    _scaled.cache_clear()
    return math.prod(found)


class _Doubling(collections.OrderedDict):
    def __setitem__(self, key, value):
        super().__setitem__(key, 2 * value)


class _Squares(collections.abc.Mapping):
    def __init__(self, k):
        self.k = k

    def __getitem__(self, name):
        return self.k**2

    def __iter__(self):
        return iter("ab")

    def __len__(self):
        return 2


def compiled_containers_call_back(x, y):
    table, counts, view = _Doubling(a=x), collections.Counter(a=x), types.MappingProxyType(_Squares(y))
    table.setdefault("b", y)
    counts.update("aab")
    bodies = [_Body(x * x), _Body(9 + y)]
    bisect.bisect(bodies, 0.0, key=lambda body: body.energy)
    run = contextvars.copy_context().run(lambda k: k * y, x)
    return math.prod(table.copy().values()) * counts["a"] + view["a"] * sum(view.values()) + run * bodies[0].energy


class _Metres(float):
    pass


class _Packed:
    def __init__(self, k):
        self.k = k

    def __getstate__(self):
        return {"k": self.k * 2}


def copies(x, y):
    return copy.deepcopy(_Metres(x), memo={}) * copy.copy(_Packed(y)).k * copy.copy(_Metres(y))


def queue_in_one_thread(x, y):
    events = queue.PriorityQueue()
    for time in (x * y, x, y):
        events.put((time, "event"))
    return events.get()[0] * 2 + events.get_nowait()[0] ** 2


def thread_that_gets_only_constants(x, y):
    found = []
    worker = threading.Thread(target=found.append, args=(3.0,))
    worker.start()
    worker.join()
    return found[0] * x * y


_FORMULA, _STEPS = compile("k * np.sin(y)", "<formula>", "eval"), compile("z = k * k", "<steps>", "exec")
exec("def _made(v, n=3):\n for _ in range(n): v = [v * j for j in (0.5, 1.1)][v > 1]\n return v * v")


def text_as_code(x, y):
    names = {"k": x}
    exec(_STEPS, {}, names)
    exec(compile("def f(v: float):\n with gate as (a, b): return a * v", "<text>", "exec"), scope := {"gate": _Gate(y)})
    assert scope["f"].__annotations__ == {"v": float}
    return eval(_FORMULA, {"np": np, "y": y}, names) + names["z"] + scope["f"](x) + eval(" x * y") + _made(x)  # noqa: F821


def functions_are_changed(x, y):
    def f(k=1.0):
        return k * x

    first = _scaled.__wrapped__(y) + f()
    f.__defaults__, f.rate = (y,), x * y
    return first + f() * f.rate * len(inspect.signature(f).parameters) + hash(f) * 0


def iteration_by_index(x, y):
    class Doubled:
        def __getitem__(self, k):
            return 2 * items[k]

        def __len__(self):
            return len(items)

    items = [x, y]
    total = math.prod(iterator := iter(Doubled()))
    items.append(x * y)
    return total + sum(iterator) + next(reversed(Doubled()))


def type_is_shadowed(x, y):
    type = _Body(x).__mul__
    return type(y)

"""Programs of two floats that keep, share and resume iterators. Names that start with `_` are helpers."""

import bisect
import collections
import contextlib
import dataclasses
import itertools
import math

import numpy as np


def _orbit(x, y):
    while True:
        x = x + 0.4 + 0.1 * math.sin(x * y)
        yield x


def taken_one_by_one_and_then_looped_over(x, y):
    steps = _orbit(x, y)
    first, second = next(steps), next(steps)
    for last in steps:
        if last > 3:
            break
    return first * second * last * next(steps)


def advanced_in_a_loop(x, y):
    steps, total = _orbit(x, y), 0.0
    for _ in range(int(y * 3)):
        total += next(steps) * next(steps)
    return total


def exhausted_generator(x, y):
    terms = (x * k for k in (1, 2))
    return sum(terms) * y + sum(terms) + next(terms, y)


def endless_generators_in_step(x, y):
    for k, a, b in zip(range(9), _orbit(x, y), _orbit(y, x)):
        if a > 2:
            return b * k


def _in_place(x):
    state = np.array([x, 1.0])
    for _ in range(3):
        state *= np.cos(state)
        yield state


def generators_that_reuse_their_buffers(x, y):
    return sum(a @ b for a, b in zip(_in_place(x), _in_place(y)))


def pairs_from_one_iterator(x, y):
    items = (x * k + y for k in range(5))
    numbered = enumerate(reversed([x, y, x * y]))
    next(numbered)
    return sum(a * b for a, b in zip(items, items)) + sum(k * v for k, v in numbered)


def _smoother(weight):
    level = yield
    while True:
        try:
            level += weight * ((yield level) - level)
        except ValueError:
            level *= yield -level
        finally:
            print("step")


def coroutine(x, y):
    smooth = _smoother(x)
    next(smooth)
    total = smooth.send(y) * smooth.send(x * y) + smooth.throw(ValueError()) * smooth.send(x)
    smooth.close()
    return total


def _guarded(x):
    try:
        yield x
        yield math.sqrt(x)
    except ValueError:
        yield x * x
    finally:
        print("closed")


def yield_inside_try(x, y):
    return sum(_guarded(x * y))


@dataclasses.dataclass
class _Spring:
    stiffness: float
    rest: tuple


@contextlib.contextmanager
def _stiffened(spring, factor):
    before, spring.stiffness = spring.stiffness, spring.stiffness * factor
    try:
        yield spring
    except ValueError:
        before = before * before
    finally:
        spring.stiffness = before


def context_manager_restores_and_suppresses(x, y):
    spring, force = _Spring(x, ()), 1.0
    with _stiffened(spring, y) as stiff:
        force = math.log(stiff.stiffness)
    return force * spring.stiffness


def _walk(x, n):
    yield x
    if n > 0:
        yield from _walk(math.sin(x), n - 1)
        yield from _walk(x * x, n - 2)


def generator_that_calls_itself(x, y):
    return sum(_walk(x * y, int(y) + 1))


def generators_in_a_dynamic_container(x, y):
    queue, kept = collections.deque([_orbit(x, y), _orbit(1.0, 2.0)]), collections.deque()
    for _ in range(3):
        kept.append(next(queue[0]))
        queue.rotate()
    kept.extend(v * y for v in (x, y))
    return sum(kept)


def lazy_tools(x, y):
    total = sum(itertools.takewhile(lambda v: v < 3, _orbit(x, y)))
    total += next(itertools.dropwhile(lambda v: v < 3, _orbit(y, x)))
    total += sum(a * b for a, b in itertools.zip_longest([x, y, x], itertools.repeat(y, 2), fillvalue=x))
    total += sum(k * sign for k, sign in zip((x, y, x * y), itertools.cycle((1.0, y))))
    return total + sum(itertools.compress((x, y), (0, 1))) + sum(itertools.filterfalse(lambda v: v > 1, (x, y)))


def arrangements(x, y):
    total = 0.0
    for a, b in itertools.permutations((x, y, 2.0), 2):
        total = 0.5 * total + a * b * b
    return total + sum(a * b * b for a, b in itertools.combinations_with_replacement((x, y), 2))


def table_look_up(x, y):
    knots = [-1.0, 0.5, 2.0, 3.0]
    bisect.insort(knots, y)
    k = bisect.bisect(knots, x)
    return (x - knots[k - 1]) * (knots[k] - x) + bisect.bisect_left(knots, 2.0)


def records_taken_apart(x, y):
    spring = _Spring(x, (y, x * y))
    stiffness, (a, b) = dataclasses.astuple(spring)
    return stiffness * a * b + dataclasses.asdict(spring)["rest"][1] ** 2


def attributes_as_a_dictionary(x, y):
    spring = _Spring(x, y)
    spring.__dict__.update(extra=x * y)
    return math.prod(vars(spring).values()) + spring.extra


def result_of_yield_from(x, y):
    def inner():
        yield x
        return x * y

    def outer():
        yield y * (yield from inner())

    return sum(outer())


def dropped_generator_cleans_up(x, y):
    spring = _Spring(x, ())

    def softening():
        try:
            yield from (1, 2, 3)
        finally:
            spring.stiffness *= y

    for k in softening():
        if k > x:
            break
    return spring.stiffness * k


def grouped_and_teed(x, y):
    values = itertools.chain.from_iterable([(x, y), [x * y, x + y]])
    ahead, behind = itertools.tee([math.prod(run) for _, run in itertools.groupby(values, lambda v: v > 1)])
    stack = [x, y]
    return next(ahead) * sum(behind) + math.prod(iter(lambda: stack and stack.pop(), []))

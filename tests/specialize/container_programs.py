"""Programs of two floats that use lists, dicts and iterators. Names that start with `_` are helpers."""

import collections
import heapq
import itertools
import json
import math
import random

import numpy as np

_LONG = [0.01 * k for k in range(100)]


def appended_in_loop(x, y):
    values = []
    for i in range(int(abs(x)) + 3):
        values.append(math.sin(x * i + y))
    return values[0] * values[-1] + sum(values) / len(values) + max(values)


def recurrence(x, y):
    values = [x, y]
    while len(values) < 40:
        values.append(math.sin(values[-1] * values[-2]) + 0.5)
    return sum(v * v for v in values[::3])


def stack(x, y):
    values = []
    for i in range(7):
        values.append(x * i + y)
        if len(values) == 3:
            values.append(values.pop() * math.sin(values.pop()))
    while values:
        y = y * 0.5 + values.pop()
    return y


def pop_from_empty(x, y):
    values = []
    for _ in range(int(x)):
        values.append(x * y)
    return values.pop()


def written_at_run_time_index(x, y):
    values = [0.0] * 5
    for i in range(1, 5):
        values[i] = values[i - 1] * x + y
        values[-i] += x
    return values[4] * values[int(x * 2)]


def run_time_length(x, y):
    values = [0] * (int(abs(x)) + 2)
    for i in range(len(values)):
        values[i] += x * y * i
    return sum(values)


def integers_stay_integers(x, y):
    values = []
    for i in range(4):
        values.append(i if i % 2 else x * i)
    print(values)
    return (x, y)[values[1]] * values[2]


def list_of_indices(x, y):
    a, chosen = np.array([x, y, x * y, 1.0]), []
    for i in range(4):
        if a[i] > 0.5:
            chosen.append(i)
    return sum(a[i] * i for i in chosen) + np.sum(a[chosen])


def list_becomes_array(x, y):
    values = []
    for i in range(5):
        values.append(x**i * y)
    a = np.array(values)
    values[0] = 0.0
    return a @ a + np.sum(values) + np.mean([v * y for v in values])


def list_of_arrays(x, y):
    states = [np.array([x, y])]
    for _ in range(4):
        states.append(np.sin(states[-1]) * states[0])
    states[0][0] = 2.0
    return np.sum(np.array(states) ** 2) + states[2][1] + np.stack(states).sum() + np.concatenate(states)[3]


def list_of_tuples(x, y):
    pairs = []
    for i in range(4):
        pairs.append((i, x * i, y))
    return sum(a * b + k for k, a, b in pairs)


def list_of_lists(x, y):
    rows = [[x * i + j for j in range(3)] for i in range(3)]
    for i in range(1, 3):
        for j in range(3):
            rows[i][j] *= rows[i - 1][j] * y
    return rows[2][2] + sum(map(sum, rows))


def repeated_row_is_shared(x, y):
    rows = [[x, y]] * 2
    for i in range(2):
        rows[i][i] *= y
    return rows[0][1] * rows[1][0]


def list_made_anew_in_each_trip(x, y):
    row = [x]
    for n in range(4):
        following = [y]
        for k in range(n):
            following.append(row[k] * row[k + 1] * 0.5)
        following.append(x)
        row = following
    return sum(row)


def aliased_lists(x, y):
    first, second = [x], [y]
    for i in range(4):
        target = first if x * i > 1 else second
        target.append(target[-1] * x)
    return sum(first) + 2 * sum(second)


def grows_while_iterated(x, y):
    values = [x]
    for v in values:
        if len(values) < 5:
            values.append(v * y)
    return sum(values)


def appended_on_one_path(x, y):
    values = [y]
    if x > 1:
        values.append(x * y)
    values += [x]
    return values[1] * len(values)


def list_methods(x, y):
    values = [x, y]
    for i in range(2):
        values.insert(i, x * y + i)
        values.extend([x, y * y])
        values.reverse()
        del values[1]
        values.pop(0)
    other = values.copy() + values[1:]
    values.clear()
    return sum(v * k for k, v in enumerate(other, 1))


def searching(x, y):
    values = [x, y, x * y]
    values.remove(y)
    return values.index(x * y) * x + values.count(x) * y + values[1] + (x, y).index(y) * x


def sorting(x, y):
    values = [x, y, x * y, 1.0]
    a, b, *_ = sorted(values, key=lambda v: -v)
    values.sort()
    return a * 2 + b * 3 + values[0] * 5 + sorted(values, reverse=True)[1] + sorted([(y, x), (x, y)])[0][1]


def heap(x, y):
    values = []
    for v in (x, y, x * y):
        heapq.heappush(values, v)
    return heapq.heappop(values) * 2 + values[0]


def slice_assignment(x, y):
    values = [x, y, 1.0, 2.0]
    values[1:3] = [x * y]
    values[::2] = values[::-2]
    return values[0] + 2 * values[1] + 3 * values[2]


def long_global_list(x, y):
    for v in _LONG:
        y = y * 0.9 + v * x
    return y + _LONG[int(x)] * x


def comprehensions(x, y):
    i = 7
    squares = [x * i * j for i in range(3) for j in range(i) if x * j < 2]
    table = {k: v * y for k, v in zip("ab", (x, y), strict=True)}
    return sum(squares) * i + table["b"] + len({k % 2 for k in range(5)}) * x


def long_comprehension(x, y):
    values = [math.sin(x * k) for k in range(50)]
    return sum(a * b for a, b in zip(values, reversed(values), strict=True)) * y


def lazy_generator(x, y):
    terms = (x * k for k in (1, 2))
    x = x * y
    return sum(terms)


def first_match(x, y):
    return next((v * y for v in (x, y, x * y) if v > 1), x) + next(iter([x, y]))


def explicit_iterator(x, y):
    values = iter([x, y, x * y])
    first = next(values)
    for v in values:
        first = first * v
    return first


def _powers(x, n):
    value = 1
    for _ in range(n):
        yield value
        value = value * x
    yield from (x, x)


def generator_function(x, y):
    for k, v in enumerate(_powers(x, 4)):
        y = y * 0.5 + v * k
        if y > 6:
            break
    return y + sum(_powers(y, 2))


def _forever(x):
    while True:
        x = math.cos(x)
        yield x


def endless_generator(x, y):
    for k, v in enumerate(_forever(x)):
        y = y * v
        if k == 3:
            break
    for _, v in zip(range(2), _forever(y), strict=False):
        y += v
    return y + sum(itertools.islice(_forever(x), 3))


def short_circuits(x, y):
    def large(v):
        print("tested")
        return v > 1

    return x * y if any(large(v) for v in (x, y)) and not all(map(large, (y, x))) else y


def itertools_functions(x, y):
    values = [x, y, x * y]
    total = sum(a * b for a, b in itertools.pairwise(values)) + sum(itertools.accumulate(values))
    total += sum(a * b for a, b in itertools.combinations(values, 2))
    return total + sum(a * k for a, k in itertools.product(values, range(2))) + math.prod(values)


def transposition(x, y):
    first, second = zip(*[(x, y), (x * y, 1.0)], strict=True)
    return sum(first) * sum(second)


def dictionaries(x, y):
    state = dict(a=x, **{"b": y})
    for _ in range(3):
        for key, value in state.items():
            state[key] = value * state["a"] * 0.5
    merged = {**state, "c": x} | {"a": y}
    return merged.pop("b") + merged.get("z", x) * merged.setdefault("c", 0.0) + sum(merged.values())


def run_time_keys(x, y):
    table = {}
    for i in range(5):
        table[i % 2] = table.get(i % 2, 1.0) * x + y
    return sum(v * k for k, v in table.items()) + table[int(x)]


def key_added_on_one_path(x, y):
    table = {"a": x}
    if x > 1:
        table["b"] = x * y
    return table["b"] if "b" in table else table["a"] * len(table)


def active_keys(x, y):
    table = {x: 1.0, y * y: 2.0}
    return sum(k * v for k, v in table.items())


def active_set(x, y):
    return sum({x, y * y})


def collections_types(x, y):
    totals, window = collections.defaultdict(float), collections.deque(maxlen=2)
    for i in range(4):
        totals[i % 2] += x * y * i
        window.append(totals[i % 2] * x)
    return sum(window) + totals[1]


def mutable_default(x, y):
    def log(v, seen=[]):  # noqa: B006
        seen.append(v)
        return sum(seen)

    return log(x) * log(y)


def spread_of_run_time_length(x, y):
    values = [x * k + y for k in range(int(abs(x)) + 2)]
    first, *rest = values
    return max(*values) * first + math.hypot(*rest) + (lambda *v: v[-1])(*values)


def text_for_a_log(x, y):
    lines = []
    for i in range(2):
        y = y * x
        lines.append(f"{i}: {y:.3f}")
    print(", ".join(lines).upper())
    return y


def index_list_that_is_real(x, y):
    chosen = json.loads("[0, 2]")
    return np.sum(np.array([x, y, x * y])[chosen])


def outgrows_its_capacity_in_each_trip(x, y):
    for n in range(3):
        values = []
        for i in range(20 * n):
            values.append(math.sin(x * i + y))
        for v in reversed(values):
            y = y * 0.5 + v * v * 0.1
    return y


def kept_from_the_previous_trip(x, y):
    old = [x]
    for n in range(3):
        new = []
        for i in range(n + 1):
            new.append(old[-1] * y + i)
        old.append(x)
        y += sum(old) * 0.1
        old = new
    return y


def two_names_for_a_packed_list(x, y):
    first = []
    second = first if x > 1 else []
    for i in range(3):
        first.append(x * i)
        second.append(y * len(first))
    return sum(first) + 2 * sum(second)


def none_or_number_items(x, y):
    memo = [None] * 6
    for i in (2, 4, 2, int(abs(x))):
        if memo[i] is None:
            memo[i] = x * y * i
        y += memo[i]
    return y


def mixed_list_becomes_array(x, y):
    values = [0]
    for i in range(int(x)):
        values.append(x * y + i)
    a = np.array(values)
    a[0] = 1.5
    return np.sum(a) * y


def same_array_appended_twice(x, y):
    a, states = np.array([x, y]), []
    for _ in range(3):
        a *= x
        states.append(a)
    return sum(s[0] * s[1] for s in states)


def rows_of_run_time_length(x, y):
    rows = [[x * i + y * j for j in range(int(abs(x)) + 1)] for i in range(2)]
    grid = [[x * i + y * j for j in range(2)] for i in range(int(abs(x)) + 1)]
    return np.sum(np.array(rows) ** 2) + np.sum(np.array(grid) ** 2)


def list_returned_by_a_closure(x, y):
    def inner(v):
        values = [v]
        for _ in range(3):
            values.append(values[-1] * v * y)
        return values

    return sum(inner(x)) + tuple(inner(y))[2]


def list_equality(x, y):
    first, second = [], []
    for i in range(int(abs(x))):
        first.append(i)
        second.append(0)
    return x * y if first == second and 0 in second else y


def appended_inside_try(x, y):
    values = []
    for i in range(4):
        try:
            values.append(y / (i - int(x)))
            y = y * values[2]
        except (ZeroDivisionError, IndexError):
            y = y * x
    return y + sum(values)


def multiplied_in_place(x, y):
    values = alias = [x, y]
    values *= 2
    return sum(alias) * y


def shrinks_while_iterated(x, y):
    values = [x, y, x * y, 1.0]
    for v in values:
        y = y * v + values.pop()
    return y


def dictionary_changes_size(x, y):
    table = {"a": x}
    for key in table:
        if x > 1:
            table[key + "b"] = y
    return table["a"] * y


def dictionary_order(x, y):
    table = {"a": x, "b": y} if x > 1 else {"b": y, "a": x}
    first, second = table.values()
    return first * second**2


def shared_iterator_in_zip(x, y):
    values = iter([x, y, x * y, 2.0])
    return sum(a * b for a, b in zip(values, values))


def generator_sees_later_writes(x, y):
    a = np.array([x, y, 1.0])
    for i, v in zip(range(2), (v * 2 for v in a)):
        a[i + 1] *= v
    for u, v in zip((u for u in a[:2]), (v for v in a[1:])):
        y += u * v
    return a[2] + y


def generator_made_in_loop(x, y):
    for i in range(3):
        y = sum(v * y for v in (x, i) if v > 0.5) + min((k * x for k in range(i)), default=1.0)
    return y


def lazy_first_match(x, y):
    return next(x * n for n in itertools.count() if n > y) + next(y / k for k in (1, 0))


def keys_of_equal_value(x, y):
    table = {1: x, 1.0: y, True: x * y, (1, "a"): y}  # noqa: F601
    return table[1] * len(table) + table[1, "a"]


def lookup_by_chosen_key(x, y):
    table = {"a": math.sin, "b": lambda v: v * y}
    return table["a" if x > 1 else "b"](x) * {0: x, 1: y}.get(int(x), 2.0)


def long_real_list(x, y):
    values = json.loads("[]")
    for k in range(70):
        values.append(math.sin(x * k) * y)
    a = np.array(values)
    return np.sum(values) + a @ a + np.sum(a[json.loads(str([1, 2] * 40))]) + np.dot(_LONG, _LONG) * x


def packed_list_in_an_object_in_a_closure(x, y):
    def make():
        trail = {"values": []}

        def add(v):
            trail["values"].append(v)
            return trail["values"][len(trail["values"]) // 2]

        return add

    add = make()
    for _ in range(20):
        y = math.sin(add(y * x) + y)
    return y


def dynamic_programming_table(x, y):
    n = int(abs(x)) + 2
    table = [[0.0] * n for _ in range(n)]
    for i in range(n):
        for j in range(n):
            table[i][j] = x if i * j == 0 else table[i - 1][j] * y + table[i][j - 1]
    return table[-1][-1]


def sorted_packed_list(x, y):
    values = [math.sin(x * k + y) for k in range(int(abs(x)) + 4)]
    values.sort(key=abs, reverse=True)
    low, high = sorted(values)[:: len(values) - 1]
    return values[0] + 2 * values[1] + low * high + values.index(high) * x + min(values, key=abs)


def slices_of_a_packed_list(x, y):
    values = [x * k + y for k in range(int(abs(x)) + 3)]
    parts = values[-10:2], values[:-1:2], values[::-1], values[10:], values[-2::-2], values[1:-10:-1], values[5:0:-1]
    return sum(v * (k + 1) for part in parts for k, v in enumerate(part))


def packed_lists_of_other_types(x, y):
    flags, numbers, names = [], [], []
    for i in range(3):
        flags.append(x * i > 1)
        numbers.append(complex(x, y * i))
        names.append("odd" if i % 2 else "even")
    print(flags, names)
    return sum(abs(z) for z, f, n in zip(numbers, flags, names) if f or n == "even") + np.sum(np.abs(numbers))


def ragged_arrays(x, y):
    parts = []
    for i in range(3):
        parts.append(np.arange(i + 1) * x + y)
    joined = np.concatenate(parts)
    return joined @ joined + np.hstack(parts)[3] * y + (np.array(parts).sum() if x > 2 else 0)


def empty_lists_become_arrays(x, y):
    scalars, rows = [], []
    for i in range(int(x)):
        scalars.append(x * y)
        rows.append(np.array([x, y * i]))
    return np.sum(scalars) + np.sum(rows) + np.array(rows).ndim * y


def list_stored_into_an_array(x, y):
    a = np.zeros(4)
    values = [x * k * y for k in range(int(abs(x)) + 1)]
    a[: len(values)] = values
    a[: len(values)] += values
    return np.sum(a * a) + np.sum(values * np.ones(len(values)))


def shuffled(x, y):
    values = [x * k + y for k in range(20)]
    random.Random(0).shuffle(values)
    return values[0] * values[1]


def popped_then_overwritten(x, y):
    values = []
    for i in range(4):
        values.append(x * y + i)
        top = values.pop()
        values.append(top * top * 0.1)
        values.insert(-1, top)
        del values[0]
        y = values[-1] * 0.3
    return y + values[0]


def range_as_a_sequence(x, y):
    numbers = range(1, int(abs(x)) + 8, 3)
    return numbers[-1] * x + numbers[1] * y + len(numbers[1:]) * x + sum(numbers) * y

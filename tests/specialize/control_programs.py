"""Programs of two floats that use control flow, calls and numbers. Those whose names start with `_` are helpers."""

import math

import numpy as np

SCALE = 1.5
TABLE = (0.5, 2.0, 3.0)
_counter = 0
_last = 0.0


def loop_else(x, y):
    for i in range(4):
        if x * i > 2:
            break
        y = y * x
    else:
        y = y + x
    return y


def while_else_continue(x, y):
    n = 0
    while n < 5:
        n += 1
        if n % 2:
            continue
        if y > 3:
            break
        y = y * x + 1
    else:
        return y * n
    return -y * x


def break_in_inner_else(x, y):
    for i in range(3):
        for j in range(2):
            if x * j > 1:
                break
            y = y * 1.1
        else:
            y += x * i
            continue
        y *= x
        if i == 1:
            break
    return y


def return_from_nested_loops(x, y):
    for i in range(4):
        for j in range(i):
            y = math.sin(y) + x * j
            if y > 1.5:
                return y * i
    return y * x


def index_after_loop(x, y):
    for i in range(int(x)):  # noqa: B007
        y = y * x
    return y * i


def maybe_unbound(x, y):
    if x > 1:
        z = x * y
    return z


def deleted_variable(x, y):
    z = x * y
    if x > 1:
        del z
    return z


def unbound_on_first_trip(x, y):
    for i in range(3):
        if i > 0 or x > 1:
            y += previous  # noqa: F821
        previous = x * y  # noqa: F841
    return y


def none_then_number(x, y):
    best = None
    for i in range(int(2 * x)):
        v = math.sin(y * i + x)
        if best is None or v > best:
            best = v
    return y if best is None else best * x


def none_in_arithmetic(x, y):
    z = None if x > 1 else x
    return z * y


def none_in_comparison(x, y):
    z = None if x > 1 else x
    return x * y if z == None or z > 0 else y  # noqa: E711


def int_becomes_float(x, y):
    s = 0
    for _ in range(int(x)):
        s += y * x
    return s // 1 + s / 2 + s % 2 + (3 if isinstance(s, int) else 7) * y


def int_or_float_as_index(x, y):
    k = 1 if x > 1 else 1.0
    return TABLE[k] * y


def bool_arithmetic(x, y):
    return ((x > 1) + (y > 1)) * x + -(x > 0) * y + ~(y > 0) * x + True * y


def and_or_values(x, y):
    return (x > 1 and y) * x + (0 or x) + (None or y * y) + (x and y) + (int(x) or 2.5 * y)


def chained_comparison(x, y):
    return x * y if 0 < x < 2 > y != 0 else x - y


def floor_and_modulo(x, y):
    q, r = divmod(x * 7, y)
    return q * x + r + (-7) // int(x + 3) * y + (-7) % int(x + 3) * y + x % -0.45


def division_by_zero(x, y):
    return y / int(x)


def integer_modulo_by_zero(x, y):
    return y * (7 % int(x))


def integer_powers(x, y):
    n = int(x) - 1
    return 2**n * y + y**n + (-1) ** n * x + abs(x) ** y


def domain_error(x, y):
    return math.sqrt(x) + math.log(y)


def overflow_error(x, y):
    return math.exp(400 * x) * 0 + y


def rounding(x, y):
    return round(x) * y + math.floor(y) * x + math.ceil(x) * y + math.trunc(-x) * y + round(x, 1) * y


def extremes(x, y):
    return max(x, y, 1) * min(x, 0) + max([x * y, 2]) + min((x, y), key=abs) + max((), default=x)


def swaps(x, y):
    z = 1.0
    for _ in range(5):
        x, y, z = y, z, x * 0.5 + z
    return x * y + z


def nested_unpacking(x, y):
    (a, b), *c, d = (x, y), x * y, 2, y * y
    [e, f] = c
    return a * b + e * f + d


def wrong_unpacking(x, y):
    a, b = (x, y) if x > 1 else (x, y, 1)
    return a * b


def tuple_grows_in_loop(x, y):
    t = ()
    for i in range(int(x) + 2):
        t = t + (y * i,)
    return sum(t) * x


def tuple_index_at_run_time(x, y):
    return (x, y * x, 3)[int(x * 1.3)] * TABLE[-int(abs(y))]


def tuple_comparison(x, y):
    return x * y if (1, x) < (1, y) else x + y if (x, 2) == (y, 2) else y * y


def membership(x, y):
    return x * y if int(x) in (1, 2) and int(y) not in [0, 5] and int(x) in range(5) else y


def _scaled(a, b=2.0, /, c=3, *rest, d, e=SCALE, **more):
    return a * b + c * d + e * sum(rest) + more.get("f", 0) * a


def keywords_and_defaults(x, y):
    return _scaled(x, d=y) + _scaled(x, y, x, y, y, d=1, f=x) + _scaled(*(x, y), **{"d": x, "c": y})


def missing_argument(x, y):
    return _scaled(x) if x > 1 else _scaled(x, y, 1, c=2, d=1) if x < 0 else y


def _power(x, n):
    return 1 if n == 0 else x * _power(x, n - 1)


def recursion(x, y):
    return _power(x, 5) + _power(y, int(abs(x)))


def _fibonacci(a, b, n):
    if n < 2:
        return a if n else b
    return _fibonacci(a, b, n - 1) * 0.5 + math.sin(_fibonacci(b, a, n - 2))


def tree_recursion(x, y):
    return _fibonacci(x, y, 5)


def _even(x, n):
    return (x, 0) if n == 0 else _odd(x * x * 0.5, n - 1)


def _odd(x, n):
    return (-x, 1.5) if n == 0 else _even(math.cos(x), n - 1)


def mutual_recursion(x, y):
    a, b = _even(x * y, int(abs(x)) + 2)
    return a + b * y


def _fill(a, i, x):
    if i < len(a):
        a[i] = a[i - 1] * x + 1
        _fill(a, i + 1, x)


def recursion_that_writes(x, y):
    a = np.full(4, y)
    _fill(a, 1, x)
    return a.sum()


def _descend(x, n):
    if n == 0:
        if x > 1:
            raise ValueError("too large")
        return x
    return _descend(x * 0.9, n - 1) * x


def recursion_that_raises(x, y):
    try:
        return _descend(x, 3) * y
    except ValueError:
        return _descend(y, 2)


def recursion_with_outer_variable(x, y):
    total = 0.0

    def visit(n):
        nonlocal total
        if n:
            total += x * n * y
            visit(n - 1)

    visit(3)
    return total


def recursion_in_loop(x, y):
    for i in range(3):
        y = y * 0.5 + _power(x, i)
    return y


def raises_with_message(x, y):
    if x > 1:
        raise ValueError(f"{x:.2f} is too large")
    if x < 0:
        raise KeyError
    return x * y


def asserts(x, y):
    assert x > 0, "negative"
    assert x < 2
    return x * y


def prints(x, y):
    for i in range(2):
        y = y * x
        print("step", i, y, x > 1, None, (i, "a"), sep="|")
    print(f"{x:6.3f} {y!r}", "%d %.2f" % (3, x), "{} {k}".format(1, k=y), end=".\n")  # noqa: UP031, UP032
    return y


def prints_before_raising(x, y):
    print("before")
    z = y / int(x)
    print("after")
    return z


def unused_failure(x, y):
    1 / int(x)
    math.sqrt(x)
    return y


def global_counter(x, y):
    global _counter
    _counter = 0
    for _ in range(3):
        _counter += 1
        y = y * x + _counter
    print(_counter)
    return y


def _remember(value):
    global _last
    _last = value


def active_global(x, y):
    _remember(x * y)
    for _ in range(2):
        _remember(_last * x)
    return _last


def undefined_global(x, y):
    return nowhere * x if x > 1 else y  # noqa: F821


def range_steps(x, y):
    for i in range(int(3 * x), -2, -2):
        y = y * 0.9 + i * x
    for i in reversed(range(1, 7, 3)):
        y = y * x + i
    for _ in range(0):
        y = None
    return y


def zero_step(x, y):
    for i in range(0, 3, int(x)):
        y *= i + x
    return y


def float_range(x, y):
    for _ in range(x):
        y *= 2
    return y


def index_is_reassigned(x, y):
    n = 3
    for i in range(n):
        n += 1
        i = i * x
        y += i
    return y * n + i


def walrus(x, y):
    while (z := x * y) < 5 and abs(y) < 9:
        y = y * 2
    return z


def scalar_or_array(x, y):
    s = 0.0
    for i in range(int(x) + 1):
        s = s + np.arange(3.0) * y * i
    return np.sum(s * x)


def array_or_none(x, y):
    a = None
    for _ in range(3):
        a = np.array([x, y]) if a is None else a * a[::-1]
    return a[0]


def text_switch(x, y):
    mode = "a" if x > 1 else "b"
    for _ in range(3):
        if mode == "a":
            y, mode = y * x, "b"
        elif mode in ("b", "c"):
            y, mode = y + x, "a"
    return y * len(mode + "z")


def function_chosen_at_run_time(x, y):
    f = math.sin if x > 1 else np.cos if x > 0 else lambda v: v * x
    for _ in range(2):
        y = f(y)
        f = math.atan
    return y


def falls_off_the_end(x, y):
    def maybe(v):
        if v > 1:
            return v * y

    return maybe(x) or y


def endless_loop_with_return(x, y):
    while True:
        y = y * 0.5 + x
        if abs(y - 2 * x) < 0.1:
            return y


def single_precision(x, y):
    a = np.float32(2.5)
    for _ in range(2):
        a = a * 2
    return float(a) * x * y


def bit_operations(x, y):
    n = int(abs(x) * 9)
    return ((n << 2) ^ (n >> 1) | 3 & n) * y + n * x


def complex_numbers(x, y):
    z = complex(x, y)
    w = 1
    for _ in range(3):
        w = w * z + 1j
    return abs(w) + w.conjugate().imag + (z**2 / w).real


def number_attributes(x, y):
    return x.real * y + x.imag + x.conjugate() * (2 if y.is_integer() else 3)


def identity_of_flags(x, y):
    flag = x > 1
    return x * y if flag is True else y if flag is False else 0.0


def index_error(x, y):
    a = np.array([x, y])
    return a[int(x)] * a[-int(y) - 1]


def text_in_arithmetic(x, y):
    return x * y if x < 1 else x + "a"


def calls_a_number(x, y):
    return x * y if x < 1 else x(y)


def local_import(x, y):
    import math as m
    from math import cos

    return m.sin(x) * cos(y)


def constant_changes_in_late_trip(x, y):
    a, b, c = 0, 0, 0
    for _ in range(5):
        y = y + c * x
        a, b, c = 1.5, a, b
    return y


def inner_loop_sees_outer_widening(x, y):
    s = 0
    for _ in range(2):
        t = s
        for _ in range(2):
            t = t * 2
        s = t + x * y if t < 1 else None or t * x
    return s


def negative_zero_and_nan(x, y):
    z = 0.0 if x > 1 else -0.0
    w = math.nan if x > 2 else y
    return math.copysign(y, z) + (x if w != w else max(w, x)) + (max(1.0, w) if x < 2 else max(1.0, w) * y)


def equal_constants_of_other_types(x, y):
    z = 1 if x > 2 else True if x > 1 else 1.0
    print(z, z + z, z * 3 // 2)
    return z * x * y


def large_integers(x, y):
    n = 2**53 + int(x)
    return y * (n % 7) + (10**30 / 10**29) * x + n / 2**53 * y


def evaluation_order(x, y):
    def noted(k, v):
        print(k)
        return v

    a = np.zeros(2)
    a[noted(1, 0)] = noted(2, x)
    a[noted(3, 0)] *= noted(4, y)
    i, a[i] = 1, x  # noqa: F821
    return a[0] + a[1] + _scaled(noted(5, x), d=noted(6, y), *noted(7, (x,)))  # noqa: B026


def operand_read_before_a_call_rebinds_it(x, y):
    def bump():
        nonlocal x
        x = x * y
        return 1.0

    return x + bump() * x


def _deep(x, n):
    return x if n == 0 else _deep(x * 1.001, n - 1) + 0.0


def deep_recursion(x, y):
    return _deep(x * y, 200)


def _gather(values, x, n):
    if n:
        values.append(x * n)
        _gather(values, x * 0.5, n - 1)
    return values


def recursion_that_appends(x, y):
    return sum(_gather([y], x * y, 3))


def _halves(values):
    if len(values) == 1:
        return values[0]
    middle = len(values) // 2
    return _halves(values[:middle]) * 0.5 + _halves(values[middle:]) ** 2


def recursion_over_slices(x, y):
    return _halves([x, y, x * y]) + _halves(np.array([x, y, 1.0]))


def recursion_over_packed_slices(x, y):
    return y * _halves([x * k for k in range(int(abs(x)) + 2)])


def _count_down(x, n):
    return [] if n == 0 else [x * n, *_count_down(x, n - 1)]


def recursion_that_builds_lists(x, y):
    return sum(_count_down(x * y, 3))


def _iterate(f, x, n):
    return x if n == 0 else f(_iterate(f, x, n - 1))


def recursion_with_other_functions(x, y):
    return _iterate(lambda v: _iterate(math.sin, v * y, 2), x, 2)


def _tick():
    global _counter
    _counter += 1
    return _counter


def _ticking(x, n):
    return x if n == 0 else _ticking(x * _tick(), n - 1)


def recursion_that_writes_a_global(x, y):
    global _counter
    _counter = 0
    return _ticking(x * y, 3) * _counter


def state_at_the_time_of_the_exception(x, y):
    a = np.array([x, y])
    try:
        for i in range(4):
            y = y * x
            a[0] *= y
            y = y + 1 / (int(x) - i)
    except ZeroDivisionError:
        return y * i + a[0]
    return y + a[0]


def retry_loop(x, y):
    while True:
        try:
            return math.sqrt(x - 2) * y
        except ValueError:
            x += 0.75


def caught_type_errors(x, y):
    z = None if x > 1 else x
    try:
        y = y * z
    except TypeError:
        y = y * y
    try:
        return y * len(x)
    except TypeError:
        return y * x


def caught_overflow(x, y):
    try:
        return y * min(math.exp(400 * x), 2.0)
    except OverflowError:
        return x * y


def caught_conversion(x, y):
    try:
        return float("1.5" if x > 1 else "one") * y
    except ValueError:
        return x * y


def handler_class_in_a_variable(x, y):
    cls = ValueError if x > 0.5 else KeyError
    try:
        return math.sqrt(x - 1) * y
    except cls:
        return x * y


def assignment_to_a_tuple(x, y):
    t = (x, y)
    if x > 1:
        t[0] = y
    return t[0] * y


def numpy_scalars_do_not_raise(x, y):
    with np.errstate(divide="ignore"):
        z = np.float64(1.0) / int(x)
    return y * x if np.isinf(z) else z * y


def local_named_tuple(x, y):
    from collections import namedtuple

    pair = namedtuple("pair", "a b")(x, y)
    return pair.a * pair.b


def returns_an_argument(x, y):
    return y


def tuple_of_changing_kinds(x, y):
    state = (0, None)
    for i in range(int(abs(x)) + 1):
        count, last = state
        state = (count + 1, x * y * i if last is None else last * x)
    return state[0] * y + state[1]


def many_alternatives(x, y):
    z = None
    for i in range(12):
        if isinstance(z, tuple):
            y = y * 0.5 + len(z) * x
        z = ("a", "b", "c", None, (x,), (x, y), 1, 2j, "d", "e", "f", np.ones(1))[i]
    return y * z[0]


def slices_of_tuples_at_run_time(x, y):
    return sum((x, y, x * y)[int(x) :]) + sum(TABLE[: int(y)]) * x


def conditional_expression_of_ranks(x, y):
    a = np.full((2, 2), x) if x > 1 else np.full(2, y)
    a *= y
    return a.sum() * a.ndim + len(a.shape) * x


def views_written_in_try(x, y):
    a = np.array([x, y, 1.0])
    try:
        a[1:] *= x
        a[int(x) + 2] = y
        a[0] *= a[1]
    except IndexError:
        a[0] *= a[2]
    finally:
        a[2] += a[0]
    return a @ a


def nested_finally(x, y):
    def inner():
        nonlocal y
        try:
            try:
                y = y * x
                return math.log(x)
            finally:
                y = y + x
        finally:
            y = y * y

    try:
        return inner() + y
    except ValueError:
        return y


def exception_in_handler(x, y):
    try:
        try:
            return y / int(x)
        except ZeroDivisionError:
            return math.sqrt(x) * y
        finally:
            print("inner")
    except ValueError as error:
        print(error, repr(error.args))
        return x * y


def messages_of_caught_errors(x, y):
    for action in (lambda: 1 / int(x * 0), lambda: y / (x * 0), lambda: (x, y)[int(y) + 5], lambda: {}["k"]):
        try:
            action()
        except Exception as error:
            print(type(error).__name__, error)
    return x * y


def stop_iteration_is_caught(x, y):
    values = iter((x, y))
    try:
        while True:
            y = y * next(values)
    except StopIteration:
        return y


def power_corners(x, y):
    return 0**0 * x + 0.0**x * y + x**0 + y**1 + y**-1 + y**2.0 + pow(2, 5, 7) * x + pow(y, x)


def conversions_of_numbers(x, y):
    return float(int(x)) * y + int(-2.7) * x + bool(x) * y + float("inf") ** -1 + float(True) * x + int("3") * y


def sum_of_booleans_indexes(x, y):
    return (x, y, x * y)[sum(v > 1 for v in (x, y))] + (y, x)[x > 1]


def numpy_integer_counter(x, y):
    n = np.int64(0)
    for k in np.arange(3):
        n += k
        y = y * x**k + n / 2 + TABLE[k]
    return y + n // 2 * x


def while_with_side_effect_in_test(x, y):
    def step():
        nonlocal y
        y = y * 0.5 * abs(x) / 3
        print("test")
        return y > 0.05

    while step():
        if y < 0.1:
            continue
        x = x * 0.9
    return y * x


def default_is_evaluated_once(x, y):
    def scaled(v, k=x * y):
        return v * k

    x = x * x
    return scaled(x)


def star_assignment_in_loop(x, y):
    for first, *rest in [(x, y, 1.0), (y,), (x * y, x)]:
        y = y * first + sum(rest)
    return y


def lambda_recursion(x, y):
    power = lambda v, n: v * power(v, n - 1) if n else 1
    return power(x, 3) * power(y, int(abs(x)))


def secant_steps(x, y):
    def newton(f, v):
        for _ in range(3):
            v = v - f(v) / ((f(v + 0.5) - f(v - 0.5)) or 1)
        return v

    return newton(lambda v: v * v - x * x - y, 2)

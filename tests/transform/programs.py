"""Small programs that trip reverse-mode differentiation.

Every argument is differentiated, with respect to its value on entry. Some
functions write to their arguments, so call `make_args` anew for every run.
A few raise floating-point warnings in values that never reach the result.
`expected` is None where central finite differences are a valid oracle.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special


class Case(NamedTuple):
    group: str
    function: Callable
    make_args: Callable[[], tuple]
    expected: tuple | None


# control


def overwritten_scalar(x, a):
    """Each trip overwrites a scalar that the reverse sweep needs."""
    for _ in range(5):
        x = a * x * (1.0 - x)
    return x


def zero_trip_loop(x, a):
    """A loop that never runs must leave the earlier binding and its adjoint alone."""
    y = a * x[0]
    for i in range(3, len(x)):
        y = x[i] * x[i]
    return y * np.sin(y)


def index_after_loop(x):
    """The loop index is read after its loop, then reused by the next one."""
    s = 0.0
    for i in range(3):
        s = s + x[i] * x[i + 1]
    s = s * x[i]
    for i in range(i):  # noqa: B020
        s = s + np.sin(s) * x[i]
    return s * x[i]


def break_and_continue(x):
    """Trips leave the loop body at three different points."""
    s = 1.0
    for v in x:
        if v < 0.0:
            continue
        s = s * v + np.sin(s)
        if s > 3.0:
            break
        s = s + v * v
    return s * s


def for_else_search(x):
    """The else clause of a loop runs on one outer trip and not on the other."""
    total = 1.0
    for level in (1.0, 9.0):
        for v in x:
            if v > level:
                hit = v * v
                break
        else:
            hit = x[0] * x[-1]
        total = total * hit + np.sin(hit)
    return total


def return_from_nested_loops(a):
    """A return leaves two loops at once, part of the way through both."""
    s = 0.5
    for i in range(3):
        for j in range(3):
            s = s + s * a[i, j] ** 2
            if s > 3.0:
                return s * a[j, i]
        s = np.sqrt(s) + 0.5
    return -s


def data_dependent_while(x, rate):
    """The trip count depends on the values being differentiated."""
    area = 0.0
    while x < 5.0:
        area = area + np.log(x)
        x = x + rate * x
    return area * x


def branch_condition_overwritten(x, y):
    """The taken branch flips its own condition, so it cannot be tested again later."""
    for _ in range(3):
        if x > y:
            x = 0.3 * x * y
        else:
            y = 0.2 * np.sin(y) * x
    return x + x * y


def _tree_fold(x, lo, hi):
    if hi - lo == 1:
        return x[lo]
    mid = (lo + hi) // 2
    left = _tree_fold(x, lo, mid)
    right = _tree_fold(x, mid, hi)
    return left * np.cos(right) + right


def tree_recursion(x):
    """Every recursive call needs its own saved locals."""
    return _tree_fold(x, 0, len(x))


def guarded_conditions(x):
    """Short-circuits, a chained comparison and a conditional expression guard bad reads."""
    s = 0.0
    for i in range(len(x) + 1):
        if i < len(x) and 0.0 < x[i] < 1.0:
            s = s + np.log(x[i])
        elif i == len(x) or x[i] > 0.0:
            s = s * (x[i] if i < len(x) else x[1])
    return s


# mutation


def overwritten_result(x):
    """Both the input and the output of exp are overwritten before the reverse sweep."""
    u = 0.5 * x
    y = np.exp(u)
    z = y * u
    u[:] = 3.0
    y[1] = z[0]
    return np.sum(y * z * u)


def _halve_first(a):
    a[0] = 0.5 * a[0] * a[1]
    return a[0]


def evaluation_order(x):
    """The target of += is read before the right-hand side overwrites it."""
    x[0] += _halve_first(x) * x[0]
    return np.sum(np.sin(x))


def same_index_at_run_time(x):
    """In x[i] = x[j] * x[i] the two indices sometimes coincide."""
    for i in range(4):
        j = (3 * i) % 4
        x[i] = x[j] * x[i]
    return np.sum(np.sin(x))


def overlapping_slices(x):
    """The source and the target of a slice assignment overlap."""
    y = x * x
    y[1:] = y[:-1]
    y[:-2] = y[2:] * y[:-2]
    return np.sum(np.sin(y) * x)


def add_own_reverse(x):
    """An in-place update reads a reversed view of its own target."""
    a = np.sin(x)
    a += a[::-1]
    a[0] = x[1]
    a *= a[::-1]
    return np.sum(a * x)


def write_through_views(x):
    """Writes through a reshape and its transpose must reach the base array."""
    base = x * x
    grid = base.reshape(2, 3)
    grid.T[1] *= x[:2]
    grid[0, 2] = grid[1, 1] * base[0]
    return np.sum(np.sin(base))


def ravel_view_or_copy(a):
    """One ravel call gives a view on the first trip and a copy on the second."""
    b = a * a
    s = 0.0
    for m in (b, b.T):
        flat = m.ravel()
        flat[1] *= a[1, 2]
        s = s + np.sum(np.sin(flat))
    return s * np.sum(b)


def _scale_then_dot(p, q):
    p *= q[0]
    return np.dot(p, q)


def same_array_twice(x):
    """A callee gets distinct arrays in one call and one array twice in the next."""
    y = np.cos(x)
    return _scale_then_dot(y, x) + _scale_then_dot(y, y)


def swapped_buffers(x, k):
    """Two buffers trade names after every step."""
    u = x.copy()
    v = np.zeros(len(x))
    for _ in range(3):
        for i in range(1, len(x) - 1):
            v[i] = u[i] + k * u[i] * (u[i - 1] - 2.0 * u[i] + u[i + 1])
        u, v = v, u
    return np.sum(u * u) + v[2]


def alias_update_versus_rebinding(x, s):
    """An augmented assignment changes an aliased array but only rebinds a scalar."""
    a = x * x
    b = a
    b += s * x
    b = b + x
    b *= x
    t = s
    t += a[0]
    return np.sum(a * b) + s * t


def repeated_fancy_indices(x, w):
    """With repeated indices += lands once, while add.at lands every time."""
    index = np.array([0, 2, 0, 0])
    once = x * x
    every = x * x
    once[index] += w
    np.add.at(every, index, w)
    return np.sum(np.sin(once) * every) + np.sum(x[index] * w)


def out_argument(x, y):
    """An out= buffer is also an operand, and the call returns that same buffer."""
    work = np.empty(3)
    np.multiply(x, y, out=work)
    result = np.sin(work, out=work)
    np.multiply(work, result, out=work)
    return np.sum(result * x)


def mask_assignment(x, fill):
    """A masked write changes the very values the mask was made from."""
    y = x * np.cos(x)
    y[y < 0.0] = fill
    y[y > 0.5] *= y[y > 0.5]
    return np.sum(y * x)


def _kick(velocity, position):
    velocity -= 0.3 * np.sin(position)
    position += 0.3 * velocity


def callee_mutates_arguments(position, velocity):
    """A call that returns nothing carries the whole derivative."""
    for _ in range(3):
        _kick(velocity, position)
    return np.sum(position * velocity)


def _interior(a):
    return a[1:-1]


def callee_returns_view(x):
    """A returned view is written through, and later sees a write to its base."""
    y = np.exp(x)
    inner = _interior(y)
    inner *= x[0]
    y[2] = y[1] * x[4]
    return np.sum(inner * inner) + np.sum(y)


def constant_buffer_turns_active(x):
    """A buffer of constants becomes active only through an alias made earlier."""
    table = np.ones(4)
    window = table[1:3]
    s = np.sum(table * x)
    window[0] = x[0] * x[3]
    return s * np.sum(table * table)


def index_array_overwritten(x):
    """An integer index array changes in place after each gather."""
    index = np.array([0, 1])
    s = 0.0
    for _ in range(3):
        s = np.sin(s) + np.sum(x[index] ** 2)
        index += 1
    return s


# objects


def late_binding_closure(x, y):
    """A closure sees the current value of a variable, not the one at its creation."""
    scale = x

    def apply(v):
        return scale * np.sin(v)

    first = apply(y)
    scale = y * first
    return apply(x) + first


def nonlocal_accumulator(x):
    """An inner function rebinds a variable of the enclosing one."""
    total = 1.0

    def absorb(v):
        nonlocal total
        total = total * np.cos(v) + v

    for v in x:
        absorb(v)
    return total * total


def list_as_stack(x):
    """A list that starts empty grows and shrinks, reusing its slots."""
    stack = []
    for v in x:
        stack.append(v * v)
        if len(stack) == 3:
            stack.append(stack.pop() * np.sin(stack.pop()))
    return stack[0] * stack[-1]


def dict_entries_overwritten(a, b):
    """Dictionary entries are overwritten, added and read through a closure."""
    state = {"p": a * b, "q": b}

    def product():
        return state["p"] * state["q"]

    state["p"] = np.sin(product())
    state["r"] = product() + a
    state["q"] *= state["r"]
    return sum(state.values())


@dataclass
class _Body:
    height: float
    speed: float = 0.0

    def fall(self, drag):
        self.speed += 0.5 - drag * self.speed**2
        self.height -= self.speed


def dataclass_attribute_mutation(height, drag):
    """A method overwrites fields of an object that has two names."""
    body = _Body(height)
    same = body
    for _ in range(3):
        body.fall(drag)
    return same.height * same.speed


class _Point(NamedTuple):
    x: float
    y: float


def namedtuple_access(a, b):
    """One named tuple is read by name, by position and by unpacking."""
    p = _Point(y=a * b, x=np.sin(a))
    q = p._replace(x=p.y * b)
    u, v = q
    return u * v + p[0] * q.y


class _Bell:
    def __init__(self, centre, log_width):
        self.centre = centre
        self.log_width = log_width

    @property
    def width(self):
        return np.exp(self.log_width)

    def __call__(self, t):
        return np.exp(-(((t - self.centre) / self.width) ** 2))


def property_and_call(t, centre, log_width):
    """A property and a callable instance hide calls behind plain syntax."""
    bell = _Bell(centre, log_width)
    before = bell(t)
    bell.log_width = bell.width * centre
    return np.sum(before * bell(t))


class _Pair:
    def __init__(self, a, b):
        self.a, self.b = a, b

    def __add__(self, other):
        return _Pair(self.a + other.a, self.b * other.b)

    def __mul__(self, other):
        return _Pair(self.a * other.b, self.b - other.a)

    def __rmul__(self, k):
        return _Pair(k * self.a, self.b)


def overloaded_operators(x, y):
    """User-defined operators do not obey the rules for numbers."""
    p, q = _Pair(x, y), _Pair(y * y, np.sin(x))
    r = 2.0 * (p * q) + p
    r += q * r
    return r.a * r.b


def comprehension_scope(x, v):
    """Comprehension and generator variables shadow a local without changing it."""
    squares = [v * v for v in x if v > 0.0]
    return v * sum(np.sin(v) * w for v in squares for w in x)


def zip_enumerate_reversed(x, y):
    """Stacked iterators pair sequences of unequal length in opposite orders."""
    s = 0.5
    for k, (a, b) in enumerate(zip(reversed(x), y), start=1):
        s = s * a + k * np.sin(b)
    return s


def _blend(a, b=2.0, *rest, gain=1.0, **extra):
    return gain * (a * np.sin(b) + sum(rest)) + extra.get("shift", 0.0) ** 2


def argument_binding(x, y):
    """Active values arrive by position, keyword, star and double star."""
    options = {"gain": y, "shift": x * y}
    return _blend(x) * _blend(b=x, a=y) + _blend(*(y, x, x * x, y), **options)


# numpy


def broadcast_size_one_axes(column, row, single):
    """Adjoints must be summed over stretched axes and keep their size-1 shapes."""
    return np.sum(np.sin(column * row + single) / (2.0 + column))


def zero_dimensional_array(z, x):
    """A 0-d array broadcasts like a scalar but is mutable and can be aliased."""
    alias = z
    y = z * x
    z *= x[0]
    return np.sum(np.sin(y) * alias)


def negative_indices_and_steps(x):
    """Negative steps, negative bounds and bounds past the end select the elements."""
    return np.sum(x[::-2] * x[-3:] ** 2) + x[-1] * np.sum(np.sin(x[-2:-99:-3]))


def solve_and_inverse(a, b):
    """A non-symmetric system exposes any missing transpose."""
    m = a + 3.0 * np.eye(3)
    return np.sum(np.sin(np.linalg.solve(m, b))) + np.linalg.inv(m)[0, 2]


def cholesky_factor(a):
    """Diagonal and off-diagonal entries of a Cholesky factor carry different weights."""
    factor = np.linalg.cholesky(a @ a.T + np.eye(3))
    return np.sum(np.log(np.diag(factor))) + factor[2, 0] * factor[2, 1]


def singular_determinant(a):
    """The determinant is smooth at a singular matrix, where no inverse exists."""
    return np.linalg.det(a) + np.linalg.det(a + np.eye(2))


def eigenvectors_and_singular_values(a):
    """Decompositions return several results, and only some of them are used."""
    w, v = np.linalg.eigh(a + a.T)
    _, s, _ = np.linalg.svd(a[:2])
    return w[0] * v[0, 1] ** 2 + s[0] * np.sin(s[1])


def repeated_eigenvalues(a):
    """Equal eigenvalues are harmless as long as the eigenvectors go unused."""
    w, _ = np.linalg.eigh(a + a.T)
    return np.sum(np.exp(w))


def einsum_diagonal_and_lone_index(a, x):
    """One subscript repeats within an operand and another appears only once."""
    return np.einsum("ii,i->", a, x) * np.sum(np.einsum("ij,k->kj", a, x) ** 2)


def sort_permutation(x):
    """The adjoint of a sort needs the inverse permutation."""
    return np.sum(np.sort(x * x) * np.arange(1.0, 5.0) * x)


def cumulative_along_axes(a):
    """Running sums and products go along different axes."""
    return np.sum(np.cumsum(a, axis=0) * np.cumprod(a, axis=-1))


def interpolation(t, knots, values):
    """Queries, knots and values are all active, and one query is out of range."""
    return np.sum(np.interp(t, knots, values) ** 2)


def seeded_generator(mean, spread):
    """Random draws must be remembered, not drawn again in the reverse sweep."""
    rng = np.random.default_rng(7)
    s = mean
    for _ in range(3):
        s = s * np.cos(mean + spread * rng.standard_normal())
    return s


def complex_intermediate(x, y):
    """Real inputs pass through complex values, where a stray conjugate flips signs."""
    z = np.exp(1j * x) * (y + 2j * x)
    return np.sum(np.abs(z + 1.0) + (z * z).imag + (np.conj(z) * (1 + 1j)).real)


def fortran_order_input(a):
    """A reshape is a view of a column-major input but a copy of a row-major adjoint."""
    return np.sum(np.sin(a.T.reshape(-1)) * a.reshape(-1))


def special_functions_at_zero(count, rate):
    """A zero first argument of xlogy still has a derivative."""
    return np.sum(special.xlogy(count, rate) - special.gammaln(count + 1.0))


# edges


def type_changes_in_loop(x):
    """One variable is an int, then a float, then an array."""
    s = 1
    for i in range(3):
        s = s * x[i] + 1 if i < 1 else np.sin(s) * x
    return np.sum(s)


def integer_storage_truncates(x):
    """A float stored in an integer array loses its derivative."""
    counts = np.zeros(3, dtype=int)
    counts[:] = 4.0 * x
    return np.sum(counts * x)


def colliding_names(x, d_x):
    """Local names, np among them, look like the ones a compiler would generate."""
    dx = x * d_x
    tape = math.sin(dx)
    _t0 = tape * x
    np = 2.0 + _t0
    for _t1 in range(2):
        np = np**d_x + dx
    return np * tape


def unicode_names(θ, λ):
    """Identifiers are not ASCII."""
    Δθ = λ * np.sin(θ)
    for _ in range(2):
        θ = θ + Δθ * θ
    return θ * Δθ


def where_with_nan_in_dead_branch(x):
    """The branch that where discards holds a NaN and an infinite slope."""
    return np.sum(np.where(x > 0.5, np.sqrt(x), x * x + x))


def unused_values_at_zero(x, y):
    """A square root, a norm and a power at zero feed only a comparison."""
    gap = x - y
    size = np.sqrt(np.sum(gap * gap)) + np.linalg.norm(gap) + abs(gap[0]) ** 0.5
    return np.sum(x * y) if size < 1.0 else size


def power_corner_cases(x, y):
    """A zero exponent at zero, a zero base and a negative base all have finite slopes."""
    return x[0] ** 0 * x[1] + 0.0**y + x[1] ** 3 * y + x[1] ** -2


def product_with_zeros(x, y):
    """A product with one or two zero factors cannot be divided by them."""
    return np.prod(x) + np.prod(y) + y[0]


def maximum_tied_with_itself(a, b):
    """Tied entries are the same quantity, so their shares must add up to one."""
    top = a * b
    return np.max(np.array([top, a, top])) + np.maximum(b, b)


def modulo_and_floor_of_negatives(x, m):
    """Modulo rounds towards minus infinity, and its divisor has a derivative."""
    return np.sum((x % m) ** 2 + np.floor(x) * x + (x // m) * m)


def quotient_of_tiny_numbers(x, y):
    """Squaring the denominator underflows although the gradient is representable."""
    return x / y


def single_precision(x, a):
    """A float32 array meets a Python float, and its gradient keeps shape and type."""
    return np.sum(a * x * x + 0.5 * x)


def adjoint_handed_to_two_operands(x, ignored):
    """A sum passes one adjoint to both operands, and one argument is never used."""
    u, v = np.exp(x), np.cos(x)
    w = u * u
    return np.sum((u + v) ** 2 * w)


def _v(*values):
    return np.array(values)


def _m(*shape):
    return np.cos(0.7 * np.arange(1, math.prod(shape) + 1) ** 2).reshape(shape).copy()


CASES = [
    Case("control", overwritten_scalar, lambda: (0.3, 2.7), None),
    Case("control", zero_trip_loop, lambda: (_v(0.7, -1.2, 0.4), 1.3), None),
    Case("control", index_after_loop, lambda: (_v(0.7, -1.2, 0.4, 1.5),), None),
    Case("control", break_and_continue, lambda: (_v(0.6, -1.0, 0.8, 1.4, 0.9),), None),
    Case("control", for_else_search, lambda: (_v(0.4, 1.3, 1.8, -0.7),), None),
    Case("control", return_from_nested_loops, lambda: (_m(3, 3),), None),
    Case("control", data_dependent_while, lambda: (1.2, 0.4), None),
    Case("control", branch_condition_overwritten, lambda: (1.7, 1.1), None),
    Case("control", tree_recursion, lambda: (_m(5),), None),
    Case("control", guarded_conditions, lambda: (_v(0.4, -0.8, 1.6, 0.7),), None),
    Case("mutation", overwritten_result, lambda: (_m(3),), None),
    Case("mutation", evaluation_order, lambda: (_m(3),), None),
    Case("mutation", same_index_at_run_time, lambda: (_v(0.7, -1.2, 0.4, 1.5),), None),
    Case("mutation", overlapping_slices, lambda: (_m(5),), None),
    Case("mutation", add_own_reverse, lambda: (_m(5),), None),
    Case("mutation", write_through_views, lambda: (_m(6),), None),
    Case("mutation", ravel_view_or_copy, lambda: (_m(2, 3),), None),
    Case("mutation", same_array_twice, lambda: (_m(3),), None),
    Case("mutation", swapped_buffers, lambda: (_m(5), 0.2), None),
    Case("mutation", alias_update_versus_rebinding, lambda: (_m(3), 0.6), None),
    Case("mutation", repeated_fancy_indices, lambda: (_m(3), _v(0.3, -0.5, 0.8, 1.1)), None),
    Case("mutation", out_argument, lambda: (_m(3), _v(0.5, 1.2, -0.8)), None),
    Case("mutation", mask_assignment, lambda: (_v(0.8, -0.6, 0.2, 2.0), 0.9), None),
    Case("mutation", callee_mutates_arguments, lambda: (_v(0.8, -0.3), _v(0.1, 0.6)), None),
    Case("mutation", callee_returns_view, lambda: (_m(5),), None),
    Case("mutation", constant_buffer_turns_active, lambda: (_m(4),), None),
    Case("mutation", index_array_overwritten, lambda: (_m(5),), None),
    Case("objects", late_binding_closure, lambda: (0.8, 1.3), None),
    Case("objects", nonlocal_accumulator, lambda: (_m(3),), None),
    Case("objects", list_as_stack, lambda: (_v(0.7, -1.2, 0.9, 1.5),), None),
    Case("objects", dict_entries_overwritten, lambda: (0.8, 1.3), None),
    Case("objects", dataclass_attribute_mutation, lambda: (4.0, 0.3), None),
    Case("objects", namedtuple_access, lambda: (0.8, 1.3), None),
    Case("objects", property_and_call, lambda: (_m(3), 0.4, -0.2), None),
    Case("objects", overloaded_operators, lambda: (0.8, 1.3), None),
    Case("objects", comprehension_scope, lambda: (_v(0.7, -1.2, 0.9), 1.4), None),
    Case("objects", zip_enumerate_reversed, lambda: (_m(4), _v(0.5, 1.2, -0.8)), None),
    Case("objects", argument_binding, lambda: (0.8, 1.3), None),
    Case("numpy", broadcast_size_one_axes, lambda: (_m(3, 1), _m(3), _m(1, 1, 1)), None),
    Case("numpy", zero_dimensional_array, lambda: (np.array(1.3), _m(3)), None),
    Case("numpy", negative_indices_and_steps, lambda: (_m(6),), None),
    Case("numpy", solve_and_inverse, lambda: (_m(3, 3), _v(0.5, 1.2, -0.8)), None),
    Case("numpy", cholesky_factor, lambda: (_m(3, 3),), None),
    Case("numpy", singular_determinant, lambda: (_v([1.0, 3.0], [2.0, 6.0]),), None),
    Case("numpy", eigenvectors_and_singular_values, lambda: (_m(3, 3),), None),
    Case("numpy", repeated_eigenvalues, lambda: (np.diag([0.5, 0.5, -0.2]),), None),
    Case("numpy", einsum_diagonal_and_lone_index, lambda: (_m(3, 3), _v(0.5, 1.2, -0.8)), None),
    Case("numpy", sort_permutation, lambda: (_v(0.7, -1.2, 1.5, 0.4),), None),
    Case("numpy", cumulative_along_axes, lambda: (_m(2, 3),), None),
    Case(
        "numpy",
        interpolation,
        lambda: (_v(0.3, 1.6, 0.8, 4.0), _v(0.0, 1.0, 2.5), _v(0.5, 1.2, -0.8)),
        None,
    ),
    Case("numpy", seeded_generator, lambda: (0.6, 0.4), None),
    Case("numpy", complex_intermediate, lambda: (_m(3), 0.7), None),
    Case("numpy", fortran_order_input, lambda: (np.asfortranarray(_m(2, 3)),), None),
    Case("numpy", special_functions_at_zero, lambda: (_v(0.0, 2.0), _v(3.0, 1.5)), None),
    Case("edges", type_changes_in_loop, lambda: (_m(3),), None),
    Case("edges", integer_storage_truncates, lambda: (_v(0.6, -1.1, 1.4),), None),
    Case("edges", colliding_names, lambda: (0.8, 1.3), None),
    Case("edges", unicode_names, lambda: (0.8, 0.3), None),
    Case("edges", where_with_nan_in_dead_branch, lambda: (_v(1.5, -0.7, 0.0),), None),
    Case("edges", unused_values_at_zero, lambda: (_v(0.4, 1.1), _v(0.4, 1.1)), None),
    Case("edges", power_corner_cases, lambda: (_v(0.0, -1.5), 2.5), None),
    Case("edges", product_with_zeros, lambda: (_v(1.5, 0.0, -2.0), _v(0.0, 3.0, 0.0)), None),
    Case("edges", maximum_tied_with_itself, lambda: (0.8, 1.3), None),
    Case("edges", modulo_and_floor_of_negatives, lambda: (_v(-2.3, -0.4, 1.9), 0.7), None),
    Case("edges", adjoint_handed_to_two_operands, lambda: (_m(3), 0.6), None),
    Case("edges", quotient_of_tiny_numbers, lambda: (3e-170, 2e-170), (5e169, -7.5e169)),
    Case(
        "edges",
        single_precision,
        lambda: (np.float32([0.5, -1.25, 2.0]), 1.5),
        (np.float32([2.0, -3.25, 6.5]), 5.8125),
    ),
]

"""What the gradient of a black-hole ray tracer costs, over what CPython takes for its value alone."""

import sys
import timeit

from kerr_ray import intensity_point

import adjoint as ad

POINTS = (5.0, 4.0), (-7.0, 3.0), (2.0, 3.0)
CALLS = 1000


def microseconds(function, point):
    function(*point)
    return min(timeit.repeat(lambda: function(*point), number=CALLS, repeat=7)) / CALLS * 1e6


def main():
    gradient, ratios = ad.grad(intensity_point, (0, 1), backend="native"), []
    print(f"{'point':14}{'value, CPython':>16}{'gradient':>12}{'ratio':>8}")
    for point in POINTS:
        value, ours = microseconds(intensity_point, point), microseconds(gradient, point)
        ratios.append(ours / value)
        print(f"{point!s:14}{value:13.1f} µs{ours:9.1f} µs{ratios[-1]:8.2f}")
    return int(max(ratios) >= 1)


if __name__ == "__main__":
    sys.exit(main())

"""Runs published test suites as generic code under a live derivative, to check that Python keeps its meaning.

A test that fails is run again as it is, and counts against generic code only if it passes then. Arguments name the
modules or packages to run, in place of the usual ones.
"""

import collections
import sys
import time
import unittest

import pytest

import adjoint as ad

SUITES = """
    toolz.tests
    networkx.algorithms.shortest_paths.tests.test_weighted networkx.classes.tests.test_graph
    networkx.utils.tests.test_decorators
    mpmath.tests.test_basic_ops mpmath.tests.test_convert mpmath.tests.test_matrices mpmath.tests.test_interval
""".split()


def as_generic_code(test):
    def square(x):
        test()
        return x * x

    assert ad.grad(square, backend="generic")(1.5) == 3.0


class Plugin:
    def __init__(self):
        self.counts, self.differences = collections.defaultdict(collections.Counter), []
        self.is_generic = True

    def run(self, test):
        as_generic_code(test) if self.is_generic else test()

    def pytest_pyfunc_call(self, pyfuncitem):
        function, names = pyfuncitem.obj, pyfuncitem._fixtureinfo.argnames
        arguments = {name: pyfuncitem.funcargs[name] for name in names}
        self.run(lambda: function(**arguments))
        return True

    def pytest_runtest_protocol(self, item, nextitem):
        from _pytest.runner import runtestprotocol

        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        outcome = "skipped" if any(report.skipped for report in reports) else "passed"
        if failures := [report for report in reports if report.failed]:
            self.is_generic = False
            fails_anyway = any(report.failed for report in runtestprotocol(item, log=False, nextitem=nextitem))
            self.is_generic = True
            outcome = "fail anyway" if fails_anyway else "differ"
            if outcome == "differ":
                self.differences.append(f"{item.nodeid}\n{str(failures[0].longrepr)[-600:]}\n")
        self.counts[item.module.__name__.partition(".")[0]][outcome] += 1
        return True


def main(suites):
    plugin = Plugin()
    unittest.TestCase._callTestMethod = lambda self, method: plugin.run(method)
    options = "-q", "-c", "/dev/null", "--assert=plain", "--tb=short", "-p", "no:cacheprovider", "-W", "ignore"
    status = pytest.main([*options, "--pyargs", *suites], [plugin])
    print(*plugin.differences, sep="\n")
    for package, counts in plugin.counts.items():
        print(f"{package}: {', '.join(f'{count} {outcome}' for outcome, count in counts.items())}")
    print(f"{time.process_time():.0f} CPU-seconds")
    return bool(status or plugin.differences)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or SUITES))

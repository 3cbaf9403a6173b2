import pickle
import warnings

import pytest

import adjoint as ad
from adjoint.support.suspicion import one_call, suspect


def test_a_call_gives_its_first_warning_alone_at_the_callers_line():
    with pytest.warns(ad.SuspectDerivativeWarning) as caught, one_call():
        suspect("first", "advice")
        with one_call():
            suspect("second")
    assert [(str(one.message), one.filename) for one in caught] == [("first\nadvice", __file__)]
    assert str(pickle.loads(pickle.dumps(caught[0].message))) == "first\nadvice"


def test_an_unchecked_call_is_silent_all_the_way_in():
    with warnings.catch_warnings(action="error"), one_call(is_checked=False), one_call() as found:
        suspect("anything")
    assert not found


@pytest.mark.parametrize("backend", ["python", "native", "generic"])
def test_differentiated_code_can_warn(backend):
    def square(x):
        if x > 1.0:
            suspect("large", "Keep it small.")
        return x * x

    with pytest.warns(ad.SuspectDerivativeWarning, match="large"):
        assert ad.grad(square, backend=backend)(3.0) == 6.0

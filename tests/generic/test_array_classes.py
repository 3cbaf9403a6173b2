"""Subclasses of `ndarray` as the arguments and results of derivatives."""

import numpy as np
import pytest
from library.array_classes import Field

import adjoint as ad

VALUES = np.array([[1.0, 2.0], [3.0, 4.0]])
MASK = np.array([[False, True], [False, False]])
pytestmark = pytest.mark.parametrize("backend", ["generic", "auto"])


def test_a_gradient_has_the_class_and_attributes_of_its_argument(backend):
    gradient = ad.grad(lambda q: float(np.sum(q * q)) * len(q.unit), backend=backend)(Field(VALUES, "kg"))
    assert type(gradient) is Field and gradient.unit == "kg"
    np.testing.assert_array_equal(gradient, 4 * VALUES)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_multiplies_as_a_matrix(backend):
    value, tangent = ad.jvp(lambda q: q * q, (np.matrix(VALUES),), (np.eye(2),), backend=backend)
    assert type(value) is type(tangent) is np.matrix
    np.testing.assert_array_equal(value, VALUES @ VALUES)
    np.testing.assert_array_equal(tangent, 2 * VALUES)


def test_masked_elements_have_no_derivative(backend):
    gradient = ad.grad(lambda q: (q**2).sum(), backend=backend)(np.ma.array(VALUES, mask=MASK))
    np.testing.assert_array_equal(gradient.mask, MASK)
    np.testing.assert_array_equal(gradient.data, 2 * VALUES * ~MASK)


def test_a_masked_cotangent_counts_as_zero(backend):
    value, pullback = ad.vjp(lambda x: np.ma.array(x * x, mask=MASK), VALUES, backend=backend)
    np.testing.assert_array_equal(value.mask, MASK)
    np.testing.assert_array_equal(pullback(np.ma.array(np.ones((2, 2)), mask=MASK))[0], 2 * VALUES * ~MASK)


def test_writes_to_an_argument_and_its_mask_are_seen_outside(backend):
    def change(q):
        q[0, 0] *= 5.0
        q[1, 1] = np.ma.masked
        return q.sum()

    given = np.ma.array(VALUES, mask=MASK, copy=True)
    np.testing.assert_array_equal(ad.grad(change, backend=backend)(given).data, [[5, 0], [1, 0]])
    assert given.tolist() == [[5.0, None], [3.0, None]]

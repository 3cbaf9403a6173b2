"""Reshaping, reordering and joining."""

from library.table import check_definition, check_raises, rows


@rows("""
    m.reshape(2, 6), m.reshape(-1), np.reshape(t, (4, -1))
    m.reshape((6, 2), order="F"), one.reshape(()), em.reshape(-1, 3)
    m.ravel(), m.T.ravel(), np.ravel(v[::2]), m.flatten(), m.flatten("F"), np.ravel(x), o.ravel()
    m.reshape(-1)[1] = x; m.T.reshape(-1)[2] = y; m.ravel()[3] = x * y; m.flatten()[4] = 0.0; m * m
    t.T, t.transpose(1, 0, 2), np.transpose(t, (2, 0, -2)), t.swapaxes(0, -1), np.moveaxis(t, (0, 1), (2, 0)), t.mT, o.T
    np.expand_dims(m, 1), np.expand_dims(v, (0, -1)), np.squeeze(col, 1), one.squeeze(0), np.expand_dims(x, 0)
    np.sum(np.squeeze(col) * u), np.sum(col.squeeze() * m.T)
    np.atleast_1d(x), np.atleast_1d(v), np.atleast_2d(v), np.atleast_2d(o), np.atleast_1d(x, v), np.atleast_3d(m)
    np.broadcast_to(v, (3, 4)), np.broadcast_to(col, (2, 3, 4)) * t, np.broadcast_to(x, 3), np.broadcast_arrays(col, v)
    np.flip(t), np.flip(t, 1), np.flipud(m), np.fliplr(m), np.rot90(m), np.rot90(m, 2), np.rot90(t, -1, (1, 2))
    np.concatenate([v, u, e]), np.concatenate((m, col), axis=-1), np.concatenate((m, v), None), np.concatenate(([x], i))
    np.stack([v, w]), np.stack((m, m), -1), np.stack([x, y]), np.vstack((m, v)), np.hstack((x, v)), np.hstack((m, col))
    np.column_stack((u, m)), np.dstack((v, w)), np.append(v, x), np.append(m, [v], 0), np.concatenate(t), np.stack(m, 1)
    np.block([[a, col], [v]]), np.r_[x, v, 1.0], np.c_[u, m]
    np.roll(v, 1), np.roll(m, -5), np.roll(t, (1, two), (0, 2))
    np.roll(e, 1), np.roll(m, 1, (0, 1)), np.roll(v, (1, 2))
    np.diag(u), np.diag(u, -1), np.diag(m, 1), m.diagonal(-1), np.diagonal(t, 0, 2, 0), np.diag(m, 7), np.diagflat(col)
    np.triu(m), np.tril(t, 1), np.triu(u, -1)
    np.tile(v, 2), np.tile(m, (2, 1, two)), np.tile(m, 2), np.tile(x, 3), np.tile(v, 0)
    np.repeat(v, two), m.repeat(2, axis=0), np.repeat(m, j, 1), np.repeat(x, 3), np.repeat(m, 0)
    np.pad(v, 1), np.pad(m, ((1, 0), (2, two)), constant_values=x), np.pad(m, (1, 2), constant_values=(x, y))
    np.pad(m, 2, "edge"), np.pad(v, (5, 9), mode="wrap"), np.pad(m, (1, 7), "reflect"), np.pad(u, 7, "symmetric")
    np.split(v, 2), np.split(m, [1, 3], axis=1), np.array_split(long, 4), np.hsplit(m, 2), np.vsplit(m, 3)
    np.delete(v, 1), np.delete(m, i, 1), np.delete(v, slice(1, None, 2)), np.delete(m, -1), np.delete(v, mask)
    np.insert(v, 0, x), np.insert(m, 1, u, axis=1), np.insert(v, -1, u), np.insert(m, two, y, 0)
    np.resize(v, (2, 3)), v.nbytes, v.itemsize
    np.shape(m), np.size(t), m.size, np.size(m, 1), np.ndim(m), np.shape([x, y]), len(m) * x
""")
def test_values(row, backend):
    check_definition(row, backend)


@rows("""
    m.reshape(5, -1)
    m.reshape(5)
    np.transpose(t, (0, 1))
    np.swapaxes(m, 0, 2)
    np.squeeze(m, 0)
    np.broadcast_to(v, (4, 3))
    np.concatenate((m, n))
    np.concatenate((m, v))
    np.stack((u, v))
    np.diag(t)
    np.split(v, 3)
    np.pad(v, -two)
    np.repeat(v, -two)
    np.insert(v, 5, x)
""")
def test_errors(row, backend):
    check_raises(row, backend)

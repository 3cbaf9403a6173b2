"""Basic and advanced indexing."""

from library.table import check_definition, check_raises, rows


@rows("""
    v[-1], v[::-2], m[1], m[:, None, 1:3], t[..., 0], o[()], o[...], v[3:1], m[1, 2, ...], v[-99:99], v[np.int32(1)]
    v[i], v[ij], v[[0, 0, 1]], v[[]], m[i], m[:, i], m[i, j], m[ij, 1], m[ij[:, :1], j], v[np.array(1)]
    t[j, :, i], t[:, i, j], t[0, :, i], t[..., i], t[None, j, ..., None, 1], t[1:, ij, ::2], t[:, 0, ..., i]
    v[mask], m[grid], m[:, mask], t[:, grid], t[1, grid], m[j[:3], mask], v[v > 0.5], v[v > 2], t[..., mask], e[e > 0]
    m[np.ix_(j, i)], a[np.triu_indices(3)], a[np.diag_indices(3)], v[np.argsort(w)], v[np.argmax(w)], m[np.where(grid)]
    np.take(m, i), m.take(ij, 1), np.take(v, 2), np.take(m, 1, axis=0), np.take(v, [9, -7], mode="wrap")
    np.take_along_axis(m, np.argsort(m, 1), 1), np.take_along_axis(m, j[None], axis=0), np.compress(mask, m, 1)
    v[True], o[o > 0], o[o > 1], m[j.astype(np.uint8)], m[range(3), (1, 0, 1)], m[1, False]
    np.nonzero(grid), np.flatnonzero(v > 0.5), np.where(t > 0.5)
""")
def test_reads(row, backend):
    check_definition(row, backend)


@rows("""
    v[i] = w; m[i, j] = x; t[:, i] = w; v * w, m * m, t * t
    v[mask] = u; m[grid] = x; t[:, grid] *= y; w[w > 0.5] = 0; v * v, m * m, t * t, w * w
    v[i] += w; m[:, j] -= col; t[j, :, i] = n; w[[1, 0]] = w[:2]; v * v, m * m, t * t, w * w
    np.add.at(v, i, w); np.multiply.at(m, (i, j), w); np.subtract.at(u, 1, x); np.maximum.at(long, ij, y); v, m, u, long
    v[1:] = v[:-1]; m[...] = m[::-1] * v; t[0] = w[None, None]; o[()] = x; u[::-1] += u; v, m * m, t, o * o, u
    np.put(m, i, w); np.put(v, [0, 1, 3], [x, y]); np.putmask(w, mask, v); np.place(n, grid.T, u); m, v, w, n
    np.fill_diagonal(a, x); np.fill_diagonal(m, u); np.fill_diagonal(tall, [x, y]); a * a, m, tall
    q = np.asarray(x); q[q > 0] = y; q[q > 1] = x; q
    np.put_along_axis(m, j[None], v, 0); m * m
""")
def test_stores(row, backend):
    check_definition(row, backend)


@rows("""
    v[4]
    v[i + 2]
    v[v]
    u[mask]
    m[i, ij]
    v[i, j]
    v[i] = u; v
    v[mask] = v; v
    v[1:] = v; v
    m[grid] = v[None]; m
    v[::0]
""")
def test_errors(row, backend):
    check_raises(row, backend)

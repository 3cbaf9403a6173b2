"""What only generic code supports of NumPy. See `library.table` for how a row is checked."""

from library.table import check, check_nested, check_raises, check_refused, generic_rows


@generic_rows("""
    np.add(v, w, out=v), np.multiply(m, m, m), np.sin(u, out=u[::-1]), np.exp(2.0, out=long)
    np.add(v, w, out=v, where=mask), np.divide(1, m, out=np.zeros_like(m), where=grid)
    np.sqrt(u - 0.5, out=u, where=u > 0.5)
    np.add(v, 3 * w, out=np.zeros(4, int), casting="unsafe"), np.add(v, w, dtype=np.float32).astype(float) * 0
    np.less(v, w, out=w)
    np.modf(5 * v, v, w), np.divmod(m, 0.3), np.frexp(u), divmod(u, 0.3), np.ldexp(u, two), np.modf(u, out=(None, u))
    np.sum(m, 0, out=v), np.mean(n, 0, None, u), t.max(axis=(0, 1), out=w), np.prod(long, out=o)
    np.cumsum(v, out=v), np.cumprod(m, 1, out=m), np.clip(w, 0.3, 0.6, out=w), u.clip(0.3, None, u)
    np.round(long, 1, out=long)
    np.dot(a, b, out=np.zeros((3, 3), a.dtype)), np.matmul(a, b, out=a), np.outer(u, v, out=m)
    np.einsum("ij,j", n, u, out=w)
    np.concatenate([u, one], out=v), np.take(long, i, out=w), np.stack([u, u, u], out=a), np.choose(j[:3], b, out=u)
    np.concatenate([long[2:4], u[:2]], 0, v), w.take(i, None, w), np.compress(mask, m[0], out=u)
    q = long.copy(); np.median(q, out=o, overwrite_input=True); o * np.sort(q)
    np.std(m, 0, out=v), np.var(n, 1, out=w), np.median(a, 0, out=u), np.trace(b, out=o), np.ptp(+tall, 0, out=b[0])
    np.dot(np.ones((4, 2), v.dtype), np.ones(2, v.dtype), out=(q := v.copy())), np.cumsum(np.ones(4), out=w)
    np.ones((3, 2)).sum(1, out=u)
    np.any(grid, 0, out=v), np.all(m > 0.2, axis=0, out=w), np.ones((2, 3)).max(0, out=u), grid.any(1, out=a[0])
    np.fft.fft(v, out=z), np.nan_to_num(w, copy=False), np.nansum(m, 1, out=u)
    np.sum(m, where=grid), np.mean(m, 1, where=grid), np.max(m, where=grid, initial=y), np.prod(m, 0, where=mask)
    m.sum(initial=x), np.std(m, where=grid), np.min(v, initial=y)
    np.add.reduce(m, 0, None, v), np.add.accumulate(w, 0, None, w), np.multiply.reduce(n, out=u), np.add.reduce(array=a)
""")
def test_out_and_where(row):
    check(row, "generic")


@generic_rows("""
    np.negative.at(v, i); np.add.at(m, (slice(None), j), x); np.add.at(w, mask, u); np.add.at(z, i, c); v, m, w, z
    v.sort(); m.sort(0); long.partition(3); z.sort(); n[::2].sort(axis=0, kind="stable"); v, m, long, z, n
    q = v.copy(); q.resize(9, refcheck=False); q[7] = x; q * q
    q = m.copy(); q.resize((2, 2), refcheck=False); q * q
    q = v * 2; q.resize((2, 2)); q * q
    q = v * 2; q.resize(6); q * q
    q = v * 2; q[:] = 0; q.resize(5000, refcheck=False); q[4999] = x; (q * q)[-3:]
    q = m * 2; q = q.copy(); q.shape = (4, 3); q.flat = v; q.flat[::5] = x; q * q
    v.put([0, 9], [x, y], mode="clip"); m.flat[i] = w; z.real = w; za.imag = a; u.fill(o); v, m, z, za, u
    np.copyto(dst=v, src=w); np.put(a=u, ind=[0], v=x); np.putmask(m, grid, values=w); v, u, m
    q = np.zeros(3); np.add.at(q, j, v); np.add.at(q, [0, 0], [x, y]); np.add.at(w, j, w); q, w
    np.add.at(m, ij, 1.0); np.subtract.at(u, 1, x); m * m, u * u
    a @= b; v **= 2; w //= 0.3; u %= 0.3; m /= m[0]; a, v, w, u, m
    n -= n[::-1]; z *= w; long += range(9); o += x; n, z, long, o
    q = v * 2; q[:] = 0; q.resize(5000, refcheck=False); q[4999] = x; (q * q)[-3:]
""")
def test_writes_in_place(row):
    check(row, "generic")


@generic_rows("""
    tricks.as_strided(long, (4, 3), (2 * long.strides[0], long.strides[0])) * u
    tricks.sliding_window_view(m, (2, 2)).sum((2, 3)), tricks.sliding_window_view(long, 3)[::2] @ u
    q = tricks.as_strided(long, (3,), (3 * long.strides[0],)); q *= u; q[0] = x; long * long
    q = np.zeros(6); r = tricks.as_strided(q, (3,), (16,)); r[:] = u; q[0] += x; q * q, r[1:] * 2
    np.ravel(m, "K"), m.T.ravel("K"), m.flatten("A"), m.T.flatten("A"), m.reshape(6, 2, order="F")
    t[:, ::2].T.reshape(-1, order="A"), np.ravel(t.transpose(1, 0, 2)[::-1], order="K")
    q = np.ndarray((2, 3)); q[:] = u; r = np.ndarray(shape=(2,), dtype=float, buffer=q, offset=8); q * q, r * r
    q = v.copy().view(np.result_type(v, 1j)); r = z.copy().view(v.dtype); r[0] = x; q * q, r * r, np.abs(q)
    sum(p * q for p, q in np.nditer([m, v])), [p * 2 for p in np.nditer(m, order="C")]
    sum(p.sum() for p in np.nditer(m, ["external_loop"]))
    it = np.nditer(m, op_flags=["readwrite"]); [p.__setitem__(..., p * x) for p in it]; it.close(); m
    it = np.nditer([v, None]); [q.__setitem__(..., p * p) for p, q in it]; it.operands[1]
    it = np.nditer(m, ["multi_index"]); r = it[0] * 2; it.iternext(); r, it[0] * it.multi_index[1], it.value * 2
    v[0].real, v[0].T, v[0].sum(), v[0].cumsum(), v[0][None], v[0].view(), v[0].clip(0, 1), v[0].__abs__(), v[0].flat[0]
    v[0].astype(complex), v[0].item(), v[0].cumprod(), v[0].max()
    np.zeros_like(m, order="C").flags.c_contiguous, (m.T * 2).flags.f_contiguous, np.cumsum(m.T, 0).flags.f_contiguous
    np.clip(m.T, 0, 1).flags.f_contiguous, np.ones_like(m.T).flags.f_contiguous, np.sort(m.T).flags.f_contiguous
    np.round(m.T).flags.f_contiguous
    v.astype(">f8") * 2, np.array(v, ">f8").astype(float), v.astype(">f8")[0]
    v.getfield(v.dtype) * 2
    v.setfield(w * u[0], dtype=v.dtype); v * v
    np.frombuffer(v.copy(), v.dtype) * 2, np.asarray(memoryview(np.ones(2))) * x
    f = io.BytesIO(); np.save(f, v); np.savez(f, v); np.savetxt(io.StringIO(), m); v * v
    text = str(v) + repr(m) + np.array2string(v) + np.array_str(v) + f"{v[0]:.2f}{o}"; v * v
""")
def test_views_layouts_and_files(row):
    check(row, "generic")


@generic_rows("""
    q = np.rec.fromarrays([v, w], names="p,r"); q.p[0] = x; q.p * q.r, q[1].p
    q = np.zeros(2, [("p", float), ("s", object)]); q["p"] = x; q[1]["p"], q.copy()["p"], q[[1]]["p"]
    q = np.zeros(3, [("p", float), ("k", int)]); q["p"] = u; q[2]["p"] = y; q[1]["p"], q[[2, 0]]["p"], q.copy()["p"]
    q = np.zeros(3, [("p", float), ("r", float, 2)]); q["p"] = u; q["r"][1] = x; q["p"] * q["r"][:, 0], q[1]["r"]
    q = np.array([(x, 1), (y, 2)], [("p", float), ("k", int)]); q[0] = (x * y, 3); q["p"] * q["k"], q.tolist()[0][0]
    q = np.array([(x, 1), (y, 2)], [("p", float), ("k", int)]); np.sort(q, order="p")["p"], np.tile(q, 2)["p"]
    q = np.zeros(3, [("p", np.float32), ("r", float)]); q["r"] = u; q[0] = q[1]; [r["r"] for r in q[::-1].copy()]
""")
def test_structured_arrays(row):
    check(row, "generic")


@generic_rows("""
    q = np.array([x, y, 2.0], object); (q * q + 1).astype(float), q.sum(), q.prod(), q.max(), q.mean(), q @ q
    q = np.array([x, y, 2.0], object); np.dot(q, q), np.cumsum(q).astype(float), abs(-q)[0], np.sort(q)[0]
    q = v.astype(object); q[1] = x; q[2:] = w[2:]; r = np.array(q, float); r * r, np.outer(q, q).astype(float)
    q = v.astype(object); q[1] = x; q[2:] = w[2:]; r = np.array(q, float); np.where(mask, q, w).astype(float)
    q = v.astype(object); q[1] = x; q[2:] = w[2:]; r = np.array(q, float); float(q[0] ** 2)
    q = np.empty(2, object); q[0] = v; q[1] = u; r = q * x; r[0], r[1], np.concatenate(q), np.sum(q[:1])
    q = np.empty((2, 2), object); q.fill(x); q += y; q[0] *= u[:2]; q.astype(float), np.trace(q), q.T.tolist()
    np.vectorize(lambda p, q: p * q if p > q else q)(m, v), np.vectorize(math.sin, otypes=[float])(v)
    np.vectorize(lambda p: p @ p, signature="(n)->()")(m), np.vectorize(lambda p: p * x, cache=True)(i)
    np.frompyfunc(lambda p, q: p * q * x, 2, 1)(v, w).astype(float), np.frompyfunc(math.sin, 1, 1)(x)
    np.frompyfunc(lambda p, q: p * q + x, 2, 1).reduce(v), np.frompyfunc(lambda p: (p, p * x), 1, 2)(i)[1].astype(float)
    np.frompyfunc(lambda p, q: p * y + q, 2, 1).accumulate(v, dtype=object).astype(float)
    np.frompyfunc(lambda p, q: p * q, 2, 1).outer(u, v).astype(float)
    np.array([v, [x, y, 1, 2]]), np.array([o, x]), np.array([(x, y)], ndmin=3), np.array([v, w], order="F")
    np.array([range(2), (x, y)]), np.array([True, x]), np.asarray([z[0], x]), np.array([m, m], np.float64)
    np.array([[x]], object).astype(float)
    np.where(mask, x, None)[0], np.append(v, None)[1], np.append(np.array([1], object), [x])[1]
    np.add(v, w, dtype=object)[0], np.concatenate([v.astype(object)], dtype=float, casting="unsafe")
    np.add(v, w, out=np.empty(4, object))[1]
    q = np.zeros(3); q[:] = np.array([x, y, x * y], object); r = np.full(2, x, object); q, r[0] * r[1]
    q = np.empty((2, 4), object); q[:] = [v, w]; q[1, 1] * q[0, 2], copy.deepcopy(q)[0, 0], np.array([v[0], None])[0]
    q = np.empty(3, object); q.fill(v[1]); q[:1] = v[0]; q.put([1], x); q[0] * q[1] * q[2]
""")
def test_arrays_of_objects(row):
    check(row, "generic")


@generic_rows("""
    g = np.random.default_rng(0); q = v.astype(float); g.random(out=q[:2]); g.standard_normal(out=q[3:]); q
    g = np.random.default_rng(1); g.rayleigh(v), g.weibull(1 + v), g.triangular(0, y, 1 + x, 3), g.pareto(v + 1)
    g = np.random.default_rng(1); g.power(v + 1)
    g = np.random.default_rng(1); g.permuted(m, axis=1), g.permutation(m, axis=1), g.choice(m, 2, axis=1)
    g = np.random.default_rng(1); q = [x, y, x * y]; g.shuffle(q); g.shuffle(m, axis=1); q, m
    g = np.random.default_rng(1); g.gamma(1 + x, y, 3), g.standard_gamma(1 + v), g.chisquare(2 + x), g.beta(1 + v, 0.5)
    g = np.random.default_rng(1); g.beta(1 + x, 2 + y), g.dirichlet(1 + u, 2), g.random()
    g = np.random.RandomState(1); g.gamma(1 + x, y, 3), g.beta(1 + v, 2), g.dirichlet([1 + x, 2]), g.pareto(x)
    g = np.random.RandomState(1); g.multivariate_normal(u, a @ a.T + np.eye(3), 2), g.rand()
    g = np.random.default_rng(1); [g.multivariate_normal(u, b @ b.T, method=k) for k in ("svd", "eigh", "cholesky")]
    g = np.random.RandomState(1); g.weibull(a=v), g.rayleigh(x), g.choice(v), g.permutation(m), g.rand()
""")
def test_draws(row):
    check(row, "generic")


@generic_rows("""
    np.add.reduce(m), np.multiply.reduce(m, 1), np.maximum.reduce(m, None), np.subtract.reduce(v)
    np.logaddexp.reduce(m, 1), np.hypot.reduce(v), np.add.reduce([v, w]), np.fmax.reduce(m, keepdims=True)
    np.add.accumulate(m), np.maximum.accumulate(v), np.multiply.accumulate(m, 1), np.subtract.accumulate(v)
    np.add.reduceat(long, [0, 4, 2]), np.maximum.reduceat(m, [0, 2], 1)
    np.add.outer(u, v), np.multiply.outer(x, m), np.subtract.outer([x, y], v), np.power.outer(u, i), np.less.outer(u, v)
    np.vecdot(m, m, axis=0), np.matmul(u, m, dtype=complex), np.matvec(m, v)
    np.partition(long, [2, 5]), np.sort(m, None), np.sort_complex(z), np.sort(z), np.median(m, overwrite_input=False)
    np.sort([x, y])
    np.median(long.copy(), overwrite_input=True), np.percentile(m.copy(), 30, overwrite_input=True)
    np.quantile(v, y, method="hazen")
    np.einsum(m, [0, 1], n, [1, 2], [2, 0]), np.einsum(a, [0, 0]), np.einsum(t, [..., 1], v, [1]), np.einsum(m, [30, 1])
    np.einsum("ij,jk", m, n, optimize=True), np.einsum("i,i", v, w, dtype=complex)
    np.einsum("ii->i", a)[:] = u; np.einsum("ij->ji", m)[0] = u; a, m
    z.real * z.imag, z.conj(), np.angle(z), np.real_if_close(v + 0j), z.astype(v.dtype), np.sign(z), np.vdot(z, z)
    np.abs(z[0]), z[1].conjugate(), z.var(), z @ z, za @ u, z.mean(), np.linalg.norm(z)
    [p * q for p, q in np.broadcast(col, v)], [p * k[0] for k, p in np.ndenumerate(m)], list(m.flat), sum(m.flat)
    m.flat[2:5], list(reversed(v)), max(v), sorted(w)
    np.apply_along_axis(np.sort, 0, m), np.apply_over_axes(np.sum, t, [0, 2])
    np.piecewise(v, [v < 0.5], [lambda p: p * x, y]), np.fromfunction(lambda p, q: p * x + q, (2, 2))
    copy.copy(m), copy.deepcopy([v, v[0]]), m.__copy__(), np.require(m, requirements="F"), np.asarray_chkfinite(v)
    np.array(v, copy=False), np.astype(v, complex)
    np.histogram(v, 3, (0, 1), weights=w)[0], np.histogram(long, 3)[1], np.bincount(j, v, 4), np.digitize(v, np.sort(w))
    np.unwrap(9 * long), np.i0(v), np.trim_zeros(v), np.cumulative_sum(v, include_initial=True)
    np.polyfit(v, w, 2), np.polymul(u, v), np.polyder(v), np.polyint(v), np.poly(u), np.polydiv(v, u), np.poly1d(u)(x)
    np.polyadd(u, v), np.sort_complex(np.roots(u))
    np.polynomial.Polynomial(u)(v), np.polynomial.chebyshev.chebval(v, u), np.polynomial.legendre.legval(x, v)
    np.polynomial.Polynomial.fit(v, w, 2).coef, (np.polynomial.Chebyshev(u) ** 2).deriv().coef
    np.r_[v, x, 1], np.c_[v, w], np.r_[0:x:3j], np.mgrid[0:x:3j], np.ogrid[y:1:0.25], np.pad(m, 1, "reflect")
    np.pad(v, 2, "linear_ramp", end_values=x), np.pad(v, 1, "mean"), np.pad(v, 1, constant_values=x)
    np.union1d(v, w), np.unique(m, axis=0), np.setdiff1d(v, w), np.intersect1d(v, v), np.unique_values(v).sum()
    np.unique_counts(v)[0], np.unstack(m), np.nanargmax(v), np.fix(5 * v)
    np.interp(v, np.sort(w), v, left=x, right=y), np.interp(x, [0, 1], z[:2])
    np.interp(5 * v, np.sort(w), v, period=1.0), np.gradient(m, x, np.cumsum(v), edge_order=2), np.cov(m, aweights=v)
    np.average(m, 1, v, True)
    la.cross(u, u[::-1]), la.matrix_norm(m), la.norm(m, 2), la.norm(m, "nuc"), la.tensorinv(a, 1), la.outer(u, v)
    la.trace(a), la.matmul(m, n), la.vecdot(v, w), la.diagonal(a), la.norm(t, axis=(1, 2)), la.tensorsolve(a, u)
    o * o, o + 1, -o, np.sin(o), o.sum(), o[None], o.T, o.mean(), float(o), o.reshape(1), np.dot(o, v)
    np.where(True, o, x), o.astype(complex), np.cumsum(o), np.max(o), np.clip(o, 0, 1), np.sum(x), np.mean(x)
    e * x, e.sum(), em.sum(0), em @ u, em.T @ em, np.concatenate([e, v]), np.cumsum(e), np.sort(e), e.prod()
    np.dot(e, e), em.mean(1), np.diff(e), np.outer(e, v), v[:0] * x, la.norm(e)
    j.choose(v, w), j.choose([v, w]), np.choose(j, [x, w]), np.select([mask, ~mask], [v, x], y), np.insert(v, 1, x)
    np.concatenate([v, i], dtype=complex), np.concatenate((m, v), axis=None), np.where(v, w, 0), np.tile(A=v, reps=2)
    np.array_split([x, y, x * y], 2), np.atleast_1d(x, v), np.atleast_2d([x]), np.broadcast_arrays(x, v)
    np.meshgrid([x, y], v), np.flip([x, y]), np.transpose([[x, y]]), np.squeeze(x), np.expand_dims(x, 0)
    np.hsplit(m, 2), np.moveaxis(t, 0, 1), np.ravel(x), np.take([x, y], 1)
""")
def test_functions(row):
    check(row, "generic")


@generic_rows("""
    np.sum(t, (0, 2)), t.sum(-1, keepdims=True), np.mean(t, 1), np.mean([x, y]), t.max((0, 1))
    np.min(m, 0, keepdims=True), np.var(m, 1, ddof=1), t.std((0, 2)), np.std(v), la.norm(m, axis=0), la.norm(v, 2)
    la.norm([x, y]), la.norm(x), np.sum(v, 0), np.sum(a=m), one.sum(0), np.mean(v, keepdims=True)
    np.cumsum(m), t.cumsum(1), np.cumprod(t, -1), np.cumprod(m), m.prod(), t.prod(1), np.prod(m, 0, keepdims=True)
    np.prod(v * mask), np.prod(v, 0), np.cumprod(v * mask), np.prod(m, keepdims=True), np.prod([x, y])
    u @ u, u @ m, m @ v, m @ n, n.T.dot(m.T), np.dot(v, n), np.matmul(a, a), col @ one, m @ np.ones(4), j[:3] @ m
    la.inv(a), la.solve(a, u), la.solve(a, m), la.solve(np.eye(3) + 1, u), la.det(a), la.det(a * 0), la.det([[x]])
    np.clip(v, None, y), v.clip(x, None), np.clip(v, None, None), z[i] * v, np.exp(z) * x, np.concatenate([z, v])
    np.outer(m, v), np.outer(x, i), np.cross(u, a), np.cross([1, 2, 3], u), np.diff(m, axis=0), np.diff(one)
    np.diff([x, y, 1]), np.clip(v, y, w), np.clip(x, 0, 1), np.clip(i, y, 1 + x), np.sort(t, 1)
    np.add.reduceat(long, [0, 3, 3, 1, 5]), np.add.reduceat(t, [1, 0], -1), np.add.reduceat(z * x, [2])
    np.bincount(j, weights=v), np.bincount(j, [x, y, 1, 2], minlength=5)
    np.interp(long, np.sort(w), v), np.interp(x, [0, 1, 2], u), np.interp(m, np.arange(4) * y / 2, v)
    np.einsum("ij,jk->ki", m, n), np.einsum("i,i->", v, w), np.einsum("bij,j->b", t, v), np.einsum(",i->i", x, v)
    np.einsum("ij,ij->ij", col, m), np.einsum("ij,ij->j", m, col)
""")
def test_direct_rules(row):
    check(row, "generic")
    check_nested(row, "generic")


@generic_rows("""
    np.ma.masked_array(v, mask).sum(), np.ma.masked_less(m, 0.5).mean(0).filled(0)
    (np.ma.array(v, mask=mask) * w).filled(x), np.ma.log(v - 0.5).filled(0), np.ma.array(m, mask=grid).std()
    np.ma.array(m, mask=grid).compressed(), np.ma.average(np.ma.array(m, mask=grid), 1, v).data
    np.sqrt(np.ma.array(v, mask=~mask)).filled(0), np.ma.dot(np.ma.array(m, mask=grid), n).filled(0)
    np.ma.median(np.ma.array(m, mask=grid)), np.ma.array(m, mask=grid).max(1).data
    np.ma.concatenate([v, np.ma.array(w, mask=mask)]).filled(0), np.ma.where(mask, v, w).data
    (1 / np.ma.array(v) ** 2).data, np.mean(np.ma.array(m, mask=grid))
    (np.matrix(a) * np.matrix(b)).A, np.matrix(a).I.A, (np.matrix(a) ** 2).A, np.matrix(m).sum(0).A, np.asmatrix(m)[1].A
    np.matrix([[x, y]]).T.A1, (np.matrix(m).T * x).mean(1).A, np.bmat([[a, b]]).A, np.matrix(m)[0, 1]
    np.matrix(m).max(), np.multiply(np.matrix(m), m).A, np.matrix(m).std(0).A
    np.convolve(np.poly1d(u), v), np.convolve(np.ma.array(long), v, "same")
    np.correlate(np.ma.array(u), v, "full"), np.interp(np.ma.array(v), [0, 1], u[:2]), np.unique_values(z).sum()
    q = np.ma.array(v, mask=~mask, copy=True); q[0] = x; q += w; q *= q; q[2] = np.ma.masked; q.sort(); q.filled(0)
    q = np.ma.array(v, mask=~mask); q[0], q.cumsum().filled(0), q.var(), np.clip(q, 0, 1).filled(0)
    q = np.matrix(a); q @ q, np.dot(q, q), np.sin(q), q.cumsum(0), np.sort(q), la.inv(q), np.concatenate([q, q])
    q = np.matrix(a); q.clip(0, 1), np.diff(q), q.round(), q.trace(), np.kron(q, q), la.solve(q, q), q.ravel()
    q = np.matrix(a); np.einsum("ij->ji", q), la.eigh(q)[1], q.prod(0), np.inner(q, q), np.add.accumulate(q)
    q = Field(v, "m"); r = np.sin(q) * w; r, r.unit == "m", q[1:].unit == "m", q.sum(), np.cumsum(q), np.dot(m, q)
    q = Scaled(v, x); r = np.add(q, q); r.values * r.factor, np.sum(q), np.concatenate([q, q]).values, (w * q).values
    q = v.view(Logged); np.exp(q), q * x, np.add.reduce(q), np.concatenate([q, q]), np.mean(q), np.linalg.norm(q)
    q = v.view(Doubled); np.exp(q), q + w, np.multiply(w, q)
""")
def test_other_classes_of_arrays(row):
    check(row, "generic")


@generic_rows("""
    np.add(v, w, out=i.copy())
    np.add(v, w, out=u)
    np.add(v, w, out=np.broadcast_to(x, 4))
    q = v * 2; r = q[1:]; q.resize(6); q
    np.sum(m, 0, out=u)
    np.mean(v, 3)
    np.cross(v, v)
    np.einsum(v, [60])
    np.vectorize(math.sin)(e)
""")
def test_errors(row):
    check_raises(row, "generic")


@generic_rows("""
    v.byteswap().byteswap()
    pickle.loads(pickle.dumps(v)) * v
    f = io.BytesIO(); np.save(f, v); f.seek(0); np.load(f) * v
    f = io.BytesIO(); np.savez(f, p=v); f.seek(0); np.load(f)["p"] * v
    f = io.StringIO(); np.savetxt(f, v); f.seek(0); np.loadtxt(f) * v
    np.asarray(memoryview(v)) * 2
    q = v.copy(); q.dtype = np.int8; q * 1.0
    np.random.default_rng(1).standard_gamma(x)
    np.random.default_rng(1).poisson(v) * x
    [p * 2 for p in np.nditer(v, ["buffered"], op_dtypes=[complex])]
""")
def test_refusals(row):
    check_refused(row, "generic")

"""Splines, interpolation in several dimensions, and geometry, in their data, their sites and the points asked for."""

from library.differences import check, check_refused, each

# Nine increasing sites that are active.
SETUP = "ip = interpolate; at = sites + long / 20"


@each("""
    s = ip.CubicSpline(at, long - 0.5); s(v), s(v, 2), s.integrate(y, x), s.antiderivative(2)(v), s.roots(),
        s.solve(y / 9)
    ip.CubicSpline(sites, long).c, ip.CubicSpline(at, data, bc_type="natural")(v)
    ip.PchipInterpolator(at, long)(v), ip.Akima1DInterpolator(at, long)(v), ip.BPoly(m, at[::2])(v, 1),
        ip.interp1d(at, long, "cubic")(v)
    s = ip.make_interp_spline(at, long * c); s(v), s.derivative()(v), ip.make_interp_spline(at, long, 2).integrate(y, x)
    ip.make_interp_spline(at, long, bc_type=([(1, x)], "natural"))(v), ip.make_interp_spline(at[:4], m, 1, axis=1)(v)
    ip.make_interp_spline(at, np.append(long[1:], long[1]), bc_type="periodic")(v + 1),
        ip.BSpline(at, long, 2, False).integrate(y, x)
    ip.make_lsq_spline(at, long, [0, 0, 0, y, 1.1, 1.1, 1.1], 2, 1 + long)(v),
        ip.make_smoothing_spline(sites, long, lam=x)(v)
    s = ip.InterpolatedUnivariateSpline(at, long - 0.5); s(v), s(v, 1), s(2 * v, ext=3), s.integral(y, x), s.roots(),
        s.derivatives(x)
    s = ip.UnivariateSpline(at, long, 1 + long); s(v), s.get_residual(),
        ip.LSQUnivariateSpline(at, long, [y]).antiderivative()(v)
    ip.splev(v, ip.splrep(at, long, k=4)), ip.splev(v, ip.splrep(at, long, t=[y]), 1),
        ip.splev(v, ip.splrep(at, long, per=1))
    ip.splev(w, ip.splprep([at, long], s=0)[0]), ip.splev(v, ip.splprep([data, long], s=0, per=1)[0]),
        ip.make_splrep(at, long)(v)
    s = ip.RectBivariateSpline(at, sites, np.outer(long, data)); s.ev(v, 2 * w), s(x, [y, x], 1), s.ev(v, w, dy=1),
        s.integral(0, x, y, 1)
    ip.RegularGridInterpolator((at[::4], at[:8:2]), m, bounds_error=False, fill_value=y)(n[:, :2]),
        ip.interpn((sites[::8], sites[::4], sites[:8:2] * 2), t, n)
    ip.RectBivariateSpline(at, sites, np.outer(long, data)).partial_derivative(1, 2)(x, y)
    ip.RegularGridInterpolator((sites, sites), np.outer(long, data), "cubic", solver=spla.spsolve)((v, w), nu=(1, 0))
    p = cloud + long[:, None] / 9; ip.LinearNDInterpolator(p, long, y)(v - 0.4, 2 * w),
        ip.griddata(p, long, n[:, :2] / 2, rescale=True)
    p = cloud + long[:, None] / 9; ip.RBFInterpolator(p, long)(n[:, :2]), ip.Rbf(*p.T, long)(v, w),
        ip.NearestNDInterpolator(p, long)(v, w)
    ip.CloughTocher2DInterpolator(cloud, long, tol=1e-13)(0.1, 0.1), ip.BarycentricInterpolator(at[:4], v)(w / 3),
        ip.KroghInterpolator(at[:4], v)(w)
""")
def test_interpolation(row):
    check(f"{SETUP}; {row}")


def test_a_smoothing_spline_keeps_its_sum_of_squares():
    """FITPACK meets that sum only to a thousandth."""
    check(f"{SETUP}; ip.UnivariateSpline(sites, data + long, s=x)(v)", second=False, tolerance=2e-2)


@each("""
    spatial.KDTree(p).query(n[:, :2], 2)[0], spatial.cKDTree(n, boxsize=1).query(u, p=1)[0], spatial.cKDTree(p).data
    spatial.KDTree(p).sparse_distance_matrix(spatial.KDTree(n[:, :2]), 1.0),
        p[spatial.KDTree(p).query_ball_point(u[:2], 1.0)]
    h = spatial.ConvexHull(tall); h.volume, h.area, h.equations, h.points[h.vertices], spatial.ConvexHull(p).area
    distance.directed_hausdorff(n, tall)
    d = spatial.Delaunay(p); d.transform, d.points[d.simplices[d.find_simplex(u[:2] / 9)]], spatial.Voronoi(p).vertices
    [distance.cdist(n, tall, k) for k in "cosine correlation seuclidean mahalanobis braycurtis canberra".split()]
    distance.pdist(n, "minkowski", p=3, w=u), distance.pdist(n, lambda f, g: f @ g),
        distance.squareform(a + a.T, checks=False)
    [hierarchy.linkage(p, k) for k in "single complete average centroid median ward weighted".split()]
    q = hierarchy.linkage(p, "ward"); hierarchy.cophenet(q), p[hierarchy.fcluster(q, 3, "maxclust") == 1],
        p[hierarchy.cut_tree(q, height=q[5, 2] * 1.01)[:, 0] == 0], vq.kmeans2(p, p[:2], 2)[0], vq.vq(p, p[:2] * x)[1]
    g = sparse.diags_array([long[1:], 1.1 * long[2:]], offsets=[1, -2]); csgraph.shortest_path(g),
        csgraph.dijkstra(g, False, [0, 4])
    csgraph.floyd_warshall(a**3), csgraph.minimum_spanning_tree(a), csgraph.laplacian(sparse.csr_array(a), normed=True)
""")
def test_geometry_and_graphs(row):
    check(f"p = cloud + np.outer(long, [0.1, 0.2]); {row}")


def test_what_is_not_followed_is_refused():
    check_refused("spatial.Delaunay(cloud * x).equations", "Delaunay.equations")
    check_refused("interpolate.CloughTocher2DInterpolator(cloud, data)(x / 9, 0.1)", "no derivative")

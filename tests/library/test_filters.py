"""`scipy.ndimage`, `scipy.signal` and the transforms."""

import pytest
from library.differences import check, each


@pytest.mark.parametrize("mode", "reflect mirror nearest wrap constant grid-wrap grid-constant".split())
@each("""
    nd.correlate(m, a[:2], origin=(0, 1), **how), nd.gaussian_filter(m, 1.0, **how), nd.uniform_filter(m, 2, **how),
        nd.median_filter(m, 3, **how)
    [nd.map_coordinates(m, 7 * n.T[:2] - 2, order=k, **how) for k in (0, 1, 2, 3)], nd.shift(np.tile(long, 8), x, **how)
""")
def test_boundaries(mode, row):
    check(f"nd = ndimage; how = dict(mode={mode!r}, cval=y); {row}", second=mode == "reflect")


@each("""
    ndimage.zoom(m, 1.5), ndimage.rotate(m, 20 + x, order=1), ndimage.affine_transform(m, u[:2], y),
        ndimage.zoom(m, 2, grid_mode=True, mode="reflect")
    ndimage.laplace(m), ndimage.sobel(m), ndimage.maximum_filter(m, 2), ndimage.minimum_filter(m, footprint=ij),
        ndimage.percentile_filter(long, 30, 4)
    ndimage.generic_filter(m, np.prod, 2), ndimage.center_of_mass(m), ndimage.fourier_gaussian(za, 1.0),
        ndimage.gaussian_filter1d(long, x, radius=2)
    q = m.copy(); ndimage.convolve1d(q, u, output=q); q, ndimage.sum_labels(m, *ndimage.label(m * grid)[:1], [1, 2])
    signal.lfilter(u, [2, x], m, 0), signal.lfilter(u, [2, c], long, zi=v[:2]),
        signal.filtfilt(u, [2, x], long, padlen=3)
    q = signal.butter(3, x, output="sos"); signal.sosfilt(q, long), signal.sosfiltfilt(q, long, padlen=3),
        signal.decimate(np.tile(long, 4), 2)
    signal.resample_poly(long, 2, 3), signal.upfirdn(v, m, 3, 2, 0), signal.upfirdn(data, long, 2, mode="edge"),
        signal.resample(long, 5)
    [f(m, a[:2], k, edge, x) for f in (signal.convolve2d, signal.correlate2d) for k, edge in (("same", "symm"),
        ("full", "fill"), ("valid", "wrap"))]
    signal.fftconvolve(m, a, "same"), signal.oaconvolve(long, u), signal.medfilt(long), signal.medfilt2d(m),
        signal.savgol_filter(long, 5, 2)
    k, found = signal.find_peaks(long, prominence=0.01, width=0.1, distance=2); long[k], found["widths"],
        found["prominences"]
    signal.hilbert(long), signal.welch(long, nperseg=4)[1], signal.detrend(long), signal.freqz(u, [2, x], 4)[1],
        signal.dlsim((u[:2], [2, x], 1), long)[1]
    [f(m, k, axis=0, norm=how) for f in (sfft.dct, sfft.dst, sfft.idct) for k in (1, 2, 3, 4) for how in (None,
        "ortho")]
    sfft.dctn(za), sfft.idstn(m, 3, (2, 5), norm="forward"), sfft.dct(v, norm="ortho", orthogonalize=False),
        sfft.fht(v, 0.1, 0.5)
    sfft.fftn(t), sfft.ifft(z.copy(), overwrite_x=True), sfft.rfft2(m), sfft.irfftn(za), sfft.irfft(z, 7),
        sfft.hfft(z), sfft.ihfftn(a)
    fftpack.fft(v), fftpack.rfft(v), fftpack.irfft(long), fftpack.diff(long), fftpack.hilbert(v), fftpack.shift(v, 0.3)
""")
def test_filters_and_transforms(row):
    check(row)

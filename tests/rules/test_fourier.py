"""Discrete Fourier transforms."""

from library.table import check, check_raises, rows


@rows("""
    np.fft.fft(v), np.fft.fft(z, 6)
    np.fft.ifft(za, axis=0), np.fft.fft(long, 4, norm="ortho"), np.fft.ifft(z, norm="forward")
    np.fft.rfft(long), np.fft.rfft(m, axis=0), np.fft.irfft(z), np.fft.irfft(z, 7), np.fft.irfft(za, 8, 0, "ortho")
    np.fft.fft2(t), np.fft.ifft2(za), np.fft.fftn(t), np.fft.ifftn(m, (2, 5), (0, 1))
    np.fft.rfft2(m), np.fft.irfft2(za), np.fft.rfftn(t), np.fft.irfftn(za, (3, 5), (0, 1))
    np.fft.fftshift(m), np.fft.ifftshift(m, 0), np.fft.fftfreq(5, x), np.fft.rfftfreq(4, x), np.fft.fftfreq(two)
""")
def test_values(row, backend):
    check(row, backend)


@rows("""
    np.fft.fft(e)
    np.fft.fft(v, norm="other")
""")
def test_errors(row, backend):
    check_raises(row, backend)

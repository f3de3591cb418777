"""The nine waveforms and the `paper` pipeline in NumPy, SciPy, PyWavelets and scikit-learn."""

import numpy as np
import pywt
import scipy.fft
import scipy.ndimage
import scipy.signal
from sklearn.decomposition import PCA
from sklearn.svm import SVC

NINE = ("CW", "LFM", "NLFM", "4FSK", "BPSK", "QPSK", "BPSK/LFM", "FSK/LFM", "FSK/BPSK")
SAMPLES, RATE_MHZ = 1200, 200
BARKER = ("1110010", "11100010010", "1111100110101")


def _qpsk(rng: np.random.Generator) -> np.ndarray:
    while True:
        symbols = rng.integers(0, 4, rng.integers(6, 14))
        if np.sum(np.diff(symbols) % 2) >= 2:
            return symbols


def pulse(rng: np.random.Generator, name: str, snr_db: float, *, fixed: bool) -> np.ndarray:
    width = 1.0 if fixed else rng.uniform(0.7, 1)
    u = ((np.arange(SAMPLES) + 0.5) / SAMPLES - rng.uniform(0, 1 - width)) / width
    on, u = (u >= 0) & (u < 1), np.clip(u, 0, 1 - 1e-9)
    mhz = np.full(SAMPLES, 20.0 if fixed else rng.uniform(10, 40))
    sweep, phase = 40 if fixed else rng.uniform(20, 50), rng.uniform(0, 2 * np.pi)
    if "FSK" in name:
        tones = np.array([-5, 60, 10, 30]) if fixed else rng.permutation(4) * rng.uniform(6, 15)
        mhz, u, sweep = mhz + tones[(4 * u).astype(int)], 4 * u % 1, sweep / 8
    if "LFM" in name:
        mhz += sweep * (u**2 if name == "NLFM" else u)
    if "BPSK" in name:
        code = np.array(list(BARKER[0 if fixed else rng.integers(3)]), int)
        phase += np.pi * code[(u * len(code)).astype(int)]
    if name == "QPSK":
        code = np.array([1, 0, 2, 3]) if fixed else _qpsk(rng)
        phase += np.pi / 2 * code[(u * len(code)).astype(int)]
    noise = rng.standard_normal(2 * SAMPLES).view(complex) * 10 ** (-snr_db / 20) / 2**0.5
    return on * np.exp(1j * (2 * np.pi * np.cumsum(mhz) / RATE_MHZ + phase)) + noise


def msst(x: np.ndarray, n: int = 512, hop: int = 32, squeezes: int = 4) -> np.ndarray:
    offsets = np.arange(n) - n // 2
    window = np.exp(-0.5 * (offsets * 8 / n) ** 2)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(x, n // 2), n)[: len(x) : hop]
    plain, sloped = (
        scipy.fft.fft(scipy.fft.ifftshift(frames * taper, axes=1)) / n
        for taper in (window, -offsets * (8 / n) ** 2 * window)
    )
    shift = np.round(np.imag(sloped / plain) * n / (2 * np.pi)).astype(int)
    goal = ((np.arange(n) - shift) % n + n * np.arange(len(frames))[:, None]).ravel()
    plane = plain.ravel()
    for _ in range(squeezes):
        real, imaginary = (np.bincount(goal, part, len(goal)) for part in (plane.real, plane.imag))
        plane = real + 1j * imaginary
    return scipy.fft.fftshift(plane.reshape(-1, n), axes=1).T


def features(x: np.ndarray) -> np.ndarray:
    image = np.abs(msst(x))
    with np.errstate(all="ignore"):  # It divides by the variance of blank patches, then skips them.
        image = scipy.signal.wiener(image[len(image) // 2 :] / image.max())
    outline = scipy.ndimage.morphological_gradient(image, 3)
    approximation, *levels = pywt.wavedec2(outline, "db4", level=2)
    bands = [approximation, *(band for level in levels for band in level)]
    return np.concatenate([band.ravel() for band in bands]).astype(np.float32)


def pipeline(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The classes of the test pulses. A label of −1 is unknown."""
    pca = PCA(1800, random_state=0)
    x, kept = pca.fit_transform(np.stack([features(row) for row in train])), labels.copy()
    svm = SVC(kernel="linear").fit(x[kept >= 0], kept[kept >= 0])
    guess = np.where(kept < 0, 0, kept)
    guess[kept < 0] = svm.predict(x[kept < 0])
    for _ in range(10):
        if not len(pending := np.flatnonzero(kept < 0)):
            break
        second = svm.fit(x, guess).predict(x[pending])
        kept[pending] = np.where(second == guess[pending], second, -1)
        guess[pending] = second
    return svm.predict(pca.transform(np.stack([features(row) for row in test])))

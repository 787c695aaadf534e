"""The feature `fft`."""
import scipy.signal

from harness import *

FFT = np.fft


def joined(x):
    return x[..., 0] + 1j * x[..., 1]


def parts(z):
    return np.stack([z.real, z.imag], -1)


def stft(x, window, hop, n=None):
    """SciPy's, with each frame's phase counted from its start, and only the frames that are whole."""
    transform = scipy.signal.ShortTimeFFT(window, hop, 1, mfft=n, phase_shift=None)
    count = (x.shape[-1] - len(window)) // hop + 1
    assert count > 0
    return parts(transform.stft(x, p0=0, p1=count, k_offset=len(window) // 2).mT).astype(x.dtype)


real, as_complex = torch.view_as_real, torch.view_as_complex
LENGTHS = [Run(N=n) for n in (1, 2, 7, 12, 37)]

case("fft", "x: f64[N, 2]", "(fft(x), ifft(x))", "f64[?, 2] f64[?, 2]", by_numpy(lambda x: (parts(FFT.fft(joined(x))), parts(FFT.ifft(joined(x))))), *LENGTHS, Fails(N=0))
case("fft_batched", "x: f32[B, 2, 5, ?c]", "fft(x)", "f32[?, 2, 5, 2]", by_numpy(lambda x: parts(FFT.fft(joined(x)))), Run(B=3, c=2), Run(B=0, c=2), Refused(c=3))
case("fft_cut_and_padded", "x: f32[N, 2]", "(fft(x, 6), ifft(x, n = 3))", "f32[6, 2] f32[3, 2]",
     by_numpy(lambda x: (parts(FFT.fft(joined(x), 6)), parts(FFT.ifft(joined(x), 3)))), Run(N=1), Run(N=4), Run(N=6), Run(N=9))
case("fft_in_two_dimensions", "x: f64[3, 4, 2]", "swap_axes(fft(swap_axes(fft(x), 0, 1)), 0, 1)", "f64[3, 4, 2]", by_numpy(lambda x: parts(FFT.fft2(joined(x)))))
case("rfft", "x: f32[B, N]", "rfft(x)", "f32[?, ?, 2]", by_numpy(lambda x: parts(FFT.rfft(x))), *LENGTHS, Run(B=0, N=4), Fails(N=0))
case("rfft_static", "x: f64[8]", "(rfft(x), rfft(x, 5), rfft(x[..;-2], n = 6))", "f64[5, 2] f64[3, 2] f64[4, 2]",
     by_numpy(lambda x: [parts(z) for z in (FFT.rfft(x), FFT.rfft(x, 5), FFT.rfft(x[::-2], 6))]))
case("nan_stays_in_its_row", "x: f32[2, 4]", "let y = rfft(x);\n(sum(square(y), -1), irfft(y))", "f32[2, 3] f32[2, 4]",
     by_numpy(lambda x: (abs(FFT.rfft(x)) ** 2, FFT.irfft(FFT.rfft(x)))), Run(x=[[1, NAN, 3, 4], [1, 2, 3, 5]]))
case("irfft", "x: f64[B, N, 2]", "irfft(x)", "f64[?, ?]", by_numpy(lambda x: FFT.irfft(joined(x))), *LENGTHS[1:4], Run(B=0), Fails(N=1))
case("irfft_with_a_length", "x: f32[4, 2], n: i64[]", "(irfft(x, n), irfft(x, 7))", "f32[?] f32[7]",
     by_numpy(lambda x, n: (FFT.irfft(joined(x), int(n)), FFT.irfft(joined(x), 7))), *(Run(n=n) for n in (1, 3, 6, 7, 12)), Fails(n=0), Refused(n=2**60))
case("round_trip", "x: f64[N]", "irfft(rfft(x), N) - x", "f64[?]", by_numpy(lambda x: FFT.irfft(FFT.rfft(x), len(x)) - x), *LENGTHS)
case("stft", "x: f64[B, N], window: f64[4]", "stft(x, window, 3)", "f64[?, ?, 3, 2]", by_numpy(lambda x, w: stft(x, w, 3)), Run(N=4), Run(N=12), Run(N=13), Refused(N=3))
case("stft_hann", "x: f32[20]", "(stft(x, 8, 4), stft(x, 5, hop = 7, n = 8), stft(x, 1, 10))", "f32[4, 5, 2] f32[3, 5, 2] f32[2, 1, 2]",
     by_numpy(lambda x: [stft(x, scipy.signal.get_window("hann", w), *rest) for w, *rest in ((8, 4), (5, 7, 8), (1, 10))]))

case("fft_gradient", "x: f64[B, N, 2]", "grad(sum(sin(fft(x))) + sum(exp(ifft(x, 4))), x)", "f64[?, ?, 2]",
     torch_gradient(lambda x: real(torch.fft.fft(as_complex(x))).sin().sum() + real(torch.fft.ifft(as_complex(x), 4)).exp().sum(), 0), Run(N=1), Run(N=5))
case("rfft_gradient", "x: f64[N]", "let g = grad(sum(sin(rfft(x))), x);\n(g, grad(sum(square(g)), x))", "f64[?] f64[?]",
     by_torch(lambda x: (lambda g: (g, torch.autograd.grad(g.square().sum(), x)))(*torch.autograd.grad(real(torch.fft.rfft(x.requires_grad_())).sin().sum(), x, create_graph=True))), *LENGTHS[:4])
case("irfft_gradient", "x: f32[3, 2], n: i64[]", "grad(sum(exp(irfft(x, n))), x)", "f32[3, 2]",
     torch_gradient(lambda x, n: torch.fft.irfft(as_complex(x), int(n)).exp().sum(), 0), *(Run(n=n) for n in (1, 4, 5, 8)))
case("stft_gradient", "x: f64[B, N], window: f64[W]", "grad(sum(sin(stft(x, window, 2))), (x, window))", "f64[?, ?] f64[?]",
     torch_gradient(lambda x, w: real(torch.stft(x, len(w), 2, window=w, center=False, return_complex=True)).sin().sum(), 0, 1), Run(N=11, W=4), Run(N=9, W=5))

reject("fft_of_real_numbers", "x: f32[4, «17¦2»]", "fft(x)", "17", "rfft")
reject("ifft_of_a_vector", "x: f32[«N¦N, 2»]", "ifft(x)", "a last axis of 2")
reject("rfft_of_integers", "x: «i16¦f32»[N]", "rfft(x)", "i16")
reject("rfft_of_nothing", "x: f32[«0¦1»]", "rfft(x)", "at least 1")
reject("irfft_of_one_frequency", "x: f32[1, 2]", "irfft(x«¦, 1»)", "at least 2", "`n`")
reject("stft_long_window", "x: f32[17]", "stft(x, «19¦16», 4)", "17", "19")
reject("stft_without_a_hop", "x: f32[N]", "stft(x, 16, «0¦1»)", "`hop`", "at least 1")

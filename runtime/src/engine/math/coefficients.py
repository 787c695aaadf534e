"""Fits the polynomials of this folder, and prints their worst relative errors.

Run `python coefficients.py && cargo fmt` to rewrite coefficients.rs. It needs mpmath and NumPy.
"""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
from mpmath import mp, mpf  # type: ignore[import-untyped]

mp.dps = 90
Function = Callable[[mpf], mpf]
POINTS, ROUNDS = 100, 16


def fit(f: Function, unit: Function, low: mpf, high: mpf, above: int, below: int = 0) -> list[mpf]:
    """Coefficients of P, then of Q, that nearly minimise the largest |P / (1 + x Q) - f| / unit.

    This is Lawson's method: least squares, with weight moving to where the error is greatest.
    """
    nodes = [(1 - mp.cospi((i + mpf(0.5)) / POINTS)) / 2 for i in range(POINTS)]
    xs = [low + (high - low) * (node**2 if below else node) for node in nodes]
    ys, units = [f(x) for x in xs], [unit(x) for x in xs]
    columns = [[x**k for x in xs] for k in range(above)]
    columns += [[-y * x ** (k + 1) for x, y in zip(xs, ys)] for k in range(below)]
    weights, divisors = [mpf(1)] * POINTS, [mpf(1)] * POINTS
    for step in range(ROUNDS):
        scales = [w / (u * d) ** 2 for w, u, d in zip(weights, units, divisors)]
        scaled = [[s * v for s, v in zip(scales, column)] for column in columns]
        normal = [[mp.fdot(a, b) for b in columns] for a in scaled]
        c = list(mp.lu_solve(normal, [mp.fdot(a, ys) for a in scaled]))
        divisors = [mp.polyval([*c[above:][::-1], 1], x) for x in xs]
        values = [mp.polyval(c[:above][::-1], x) / d for x, d in zip(xs, divisors)]
        errors = [abs((v - y) / u) for v, y, u in zip(values, ys, units)]
        if step > 2:
            weights = [w * e / max(errors) for w, e in zip(weights, errors)]
    print(f"{above + below} terms: {mp.nstr(max(errors), 2)}")
    return c


def leading(x: mpf, bits: int) -> mpf:
    """`x` cut off that many bits after the point."""
    return mp.floor(x * 2**bits) / 2**bits


def constants(single: bool) -> dict[str, tuple[str, mpf | list[mpf]]]:
    """Each constant's meaning and value, for one float type."""
    exp, expm1, tanh, log, power, erf, erfc, atan, asin = (
        (5, 5, 2, 3, 3, 8, 5, 8, 5) if single else (11, 11, 6, 7, 7, 22, 11, 20, 12)
    )
    sin, cos, mills = (3, 3, 4) if single else (6, 6, 10)
    r, square = mp.ln2 / 2 * 1.001, (3 - mp.sqrt(8)) ** 2
    saturated, vanished = (mpf(4), mpf(10.1)) if single else (mpf(6), mpf(27.3))
    ln2, two_thirds = leading(mp.ln2, 16 if single else 42), mpf(2) / 3
    log10_2 = leading(mp.log10(2), 16 if single else 42)

    def log_series(z: mpf) -> mpf:
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z

    def atan_ratio(z: mpf) -> mpf:
        return mp.atan(mp.sqrt(z)) / mp.sqrt(z)

    def asin_ratio(z: mpf) -> mpf:
        return mp.asin(mp.sqrt(z)) / mp.sqrt(z)

    def tanh_ratio(z: mpf) -> mpf:
        return mp.tanh(mp.sqrt(z)) / mp.sqrt(z)

    def erfcx(x: mpf) -> mpf:
        return mp.erfc(x) * mp.exp(x * x)

    def erf_series(x: mpf) -> mpf:
        return mp.log(mp.erfc(x)) / x + 1

    def expm1_series(x: mpf) -> mpf:
        return (mp.expm1(x) - x) / x**2

    def erfc_slope(x: mpf) -> mpf:
        return (1 / erfcx(x) - 1) / x - 1.75

    def sin_ratio(z: mpf) -> mpf:
        return mp.sin(mp.sqrt(z)) / mp.sqrt(z)

    def cos_series(z: mpf) -> mpf:
        return (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2

    def scaled_tail(x: mpf) -> mpf:
        return erfcx(x / mp.sqrt(2)) / 2

    # Rounding `x²` already costs the normal distribution's tail an error that grows as `x²` does.
    tail = fit(scaled_tail, lambda x: scaled_tail(x) * (1 + x * x / 4), 0, vanished * 1.42, mills, mills)
    half_pi: list[mpf] = []
    for _ in range(3):
        half_pi.append(mpf(float((np.float32 if single else np.float64)(mp.pi / 2 - sum(half_pi)))))
    # Choosing a quadrant in floats can leave an angle a little over π/4.
    eighth = mpf(0.84 if single else 0.786) ** 2
    ratio = fit(erfc_slope, lambda x: 1 / erfcx(x) / x, 0, vanished, erfc, erfc - 1)
    return {
        "LN_2_HIGH": ("Enough of `ln 2` to multiply any exponent exactly", ln2),
        "LN_2_LOW": ("The rest of `ln 2`", mp.ln2 - ln2),
        "LOG10_2_HIGH": ("Enough of `log10(2)` to multiply any exponent exactly", log10_2),
        "LOG10_2_LOW": ("The rest of `log10(2)`", mp.log10(2) - log10_2),
        "TWO_THIRDS_LOW": (
            "What rounding takes from 2/3",
            two_thirds - float(np.float32(2 / 3) if single else 2 / 3),
        ),
        "ERF_SATURATED": ("Where `erf` has rounded to 1", saturated),
        "EXP": (
            "`exp(r)`, for `|r| <= ln 2 / 2`",
            [mpf(1), *fit(lambda x: mp.expm1(x) / x, lambda x: mp.exp(x) / x, -r, r, exp)],
        ),
        "EXPM1": (
            "`(exp(r) - 1 - r) / r²`, likewise",
            fit(expm1_series, lambda x: mp.expm1(x) / x**2, -r, r, expm1),
        ),
        "TANH": (
            "`(tanh(r) - r) / r³` in `r²`, for `|r| <= ln 2 / 4`",
            fit(lambda z: (tanh_ratio(z) - 1) / z, lambda z: 1 / z, 0, r * r / 4, tanh),
        ),
        "LOG": (
            "`(2 atanh(s) - 2s) / s³` in `s²`, for `|s| <= 3 - √8`",
            fit(log_series, lambda z: 2 / z, 0, square, log),
        ),
        "POW": (
            "`(LOG - 2/3) / s²`, likewise",
            fit(lambda z: (log_series(z) - two_thirds) / z, lambda z: 2 / z**2, 0, square, power),
        ),
        "ERF": (
            "`ln(erfc(x)) / x + 1`, as closely as `erf` needs it",
            fit(erf_series, lambda x: mp.erf(x) / mp.erfc(x) / x, 0, saturated, erf),
        ),
        "ERFC_ABOVE": ("`P` in `exp(-x²) / erfc(x) = 1 + 1.75 x + x P / Q`", ratio[:erfc]),
        "ERFC_BELOW": ("`Q`, from 0 until `erfc` underflows", [mpf(1), *ratio[erfc:]]),
        "NORMAL_ABOVE": ("`P` in `normal_cdf(-x) = exp(-x² / 2) P / Q`", tail[:mills]),
        "NORMAL_BELOW": ("`Q`, from 0 until that underflows", [mpf(1), *tail[mills:]]),
        "HALF_PI": ("`π / 2`, as a sum", half_pi),
        "SIN": (
            "`(sin(x) - x) / x³` in `x²`, for `|x|` up to a little over `π / 4`",
            fit(lambda z: (sin_ratio(z) - 1) / z, lambda z: sin_ratio(z) / z, 0, eighth, sin),
        ),
        "COS": (
            "`(cos(x) - 1 + x² / 2) / x⁴`, likewise",
            fit(cos_series, lambda z: mp.cos(mp.sqrt(z)) / z**2, 0, eighth, cos),
        ),
        "ATAN": (
            "`(atan(x) - x) / x³` in `x²`, for `|x| <= 1`",
            fit(lambda z: (atan_ratio(z) - 1) / z, lambda z: atan_ratio(z) / z, 0, 1, atan),
        ),
        "ASIN": (
            "`(asin(x) - x) / x³` in `x²`, for `|x| <= 1/2`",
            fit(lambda z: (asin_ratio(z) - 1) / z, lambda z: asin_ratio(z) / z, 0, 0.25, asin),
        ),
    }


def gamma_constants() -> dict[str, tuple[str, list[mpf]]]:
    """Each constant's meaning and value, for the gamma functions, which work in `f64`."""
    root, large = mp.findroot(mp.digamma, 1.5), 8

    def lgamma_divisor(z: mpf) -> mpf:
        return (z - 0.5) * (z - 1.5) / mp.loggamma(z + 0.5)

    def stirling(z: mpf) -> mpf:
        x = 1 / mp.sqrt(z)
        return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x

    def digamma_ratio(x: mpf) -> mpf:
        return mp.digamma(x) * x / (x - root)

    def digamma_series(z: mpf) -> mpf:
        x = 1 / mp.sqrt(z)
        return (mp.log(x) - 0.5 / x - mp.digamma(x)) / z

    def sine(z: mpf) -> mpf:
        return mp.sinpi(mp.sqrt(z)) / mp.sqrt(z) / mp.pi

    lgamma = fit(lambda z: lgamma_divisor(z) - 1.25, lgamma_divisor, 0, large - 0.5, 12, 11)
    digamma = fit(digamma_ratio, digamma_ratio, 0, large, 10, 9)
    return {
        "LGAMMA_ABOVE": ("`P` in `(x - 1) (x - 2) / lgamma(x) = 1.25 + P / Q`, in `x - 1/2`", lgamma[:12]),
        "LGAMMA_BELOW": ("`Q`, for `x` from 1/2 to 8", [mpf(1), *lgamma[12:]]),
        "STIRLING": (
            "`x` times what Stirling's formula lacks of `lgamma(x)`, in `1 / x²`, for `x >= 8`",
            fit(stirling, lambda z: 1 / z, 0, 1 / large**2, 5),
        ),
        "DIGAMMA_ROOT": ("The positive zero of `digamma`, as a sum", [mpf(float(root)), root - float(root)]),
        "DIGAMMA_ABOVE": ("`P` in `digamma(x) = (x - root) P / (x Q)`", digamma[:10]),
        "DIGAMMA_BELOW": ("`Q`, for `x` from 0 to 8", [mpf(1), *digamma[10:]]),
        "DIGAMMA_SERIES": (
            "`(ln x - 1 / 2x - digamma(x)) x²` in `1 / x²`, for `x >= 8`",
            fit(digamma_series, lambda z: 1 / z, 0, 1 / large**2, 6),
        ),
        "SINC": (
            "`sin(πx) / πx` in `x²`, for `|x| <= 1/2`",
            [mpf(1), *fit(lambda z: (sine(z) - 1) / z, lambda z: sine(z) / z, 0, 0.25, 8)],
        ),
        "EULER_MACLAURIN": (
            "`B(2k) / (2k)!` for the Bernoulli numbers, from `k = 1`",
            [mp.bernoulli(2 * k) / mp.factorial(2 * k) for k in range(1, 10)],
        ),
    }


def literal(value: mpf | list[mpf], single: bool = False) -> str:
    """The shortest Rust spelling of the nearest floats."""
    if isinstance(value, list):
        return f"[{', '.join(literal(item, single) for item in value)}]"
    return str(np.float32(float(value)) if single else float(value))


def main() -> None:
    """Writes coefficients.rs beside this file."""
    declarations, impls = {}, ""
    for name, single in [("f32", True), ("f64", False)]:
        impls += f"\nimpl Coefficients for {name} {{\n"
        for key, (meaning, value) in constants(single).items():
            kind, borrow = ("&'static [Self]", "&") if isinstance(value, list) else ("Self", "")
            declarations[key] = f"/// {meaning}.\nconst {key}: {kind};\n"
            impls += f"const {key}: {kind} = {borrow}{literal(value, single)};\n"
        impls += "}\n"

    def sine(z: mpf) -> mpf:
        return mp.sinpi(2 * mp.sqrt(z)) / mp.sqrt(z)

    def tangent(z: mpf) -> mpf:
        return (mp.tan(mp.sqrt(z)) / mp.sqrt(z) * (1 - 4 * z / mp.pi**2) - 1) / z

    def log2(z: mpf) -> mpf:
        return 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) / mp.ln2

    def exp2(x: mpf) -> mpf:
        return mp.expm1(x * mp.ln2) / x

    def turn_pieces(skipped: int) -> str:
        cuts = [*(leading(1 / (2 * mp.pi), skipped + 29 * k) for k in range(4)), 1 / (2 * mp.pi)]
        return literal([b - a for a, b in pairwise(cuts)])

    gamma = "".join(
        f"/// {meaning}.\npub const {key}: [f64; {len(value)}] = {literal(value)};\n\n"
        for key, (meaning, value) in gamma_constants().items()
    )
    Path(__file__).with_suffix(".rs").write_text(f"""\
//! Written by `coefficients.py`. Polynomials list their constant term first.

#![allow(clippy::approx_constant)]

/// `1 / 2π` as three pieces of 29 bits, and the rest.
pub const TURNS_PER_RADIAN: [f64; 4] = {turn_pieces(0)};

/// Likewise without the first 52 bits, which make whole turns of any `f32` from `2^75` on.
pub const TURNS_PER_HUGE_RADIAN: [f64; 4] = {turn_pieces(52)};

/// `sin(2πt) / t` in `t²`, for `|t| <= 1/4`, as closely as an `f32` needs it.
pub const SIN_OF_TURNS: [f64; 5] = {literal(fit(sine, sine, 0, 1 / 16, 5))};

/// `(tan(x) (1 - 4x² / π²) - x) / x³` in `x²`, for `|x| <= π/2`.
pub const TAN_WITHOUT_POLES: [f32; 4] = {literal(fit(tangent, lambda z: 1 / z, 0, mp.pi**2 / 4, 4), True)};

/// `2 atanh(s) / (s ln 2)` in `s²`, for `|s| <= 3 - √8`, as closely as a power of `f32` needs it.
pub const LOG2: [f64; 4] = {literal(fit(log2, log2, 0, (3 - mp.sqrt(8)) ** 2, 4))};

/// `2^r`, for `|r| <= 1/2`, likewise.
pub const EXP2: [f64; 7] = {literal([mpf(1), *fit(exp2, lambda x: 2**x / x, -0.5, 0.5, 6)])};

{gamma}/// The constants that depend on a float's precision.
pub trait Coefficients: Sized + 'static {{
{"".join(declarations.values())}}}
{impls}""")


if __name__ == "__main__":
    main()

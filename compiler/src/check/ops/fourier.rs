//! The operations of the feature `fft`. A complex number is a last axis of 2.

use super::{Call, operations};
use crate::check::advice::code;
use crate::check::expressions::operator::Domain::Floats;
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{DType, ErrorKind, MapFn, Node, Op, Routine, View, ViewAxis, message};
use crate::size::{Size, Verdict};

operations! {
    feature = "fft";
    "fft(x, n = none)" "The discrete Fourier transform of complex `[.., N, 2]`. Given `n`, the signal is first cut to that length, or padded with zeros."
        => |c| complex_transform(c, false);
    "ifft(x, n = none)" "The inverse of `fft`, which divides by the length."
        => |c| complex_transform(c, true);
    "rfft(x, n = none)" "The transform of real `[.., N]`, without the negative frequencies: `[.., N / 2 + 1, 2]`. `n` is as for `fft`."
        => |c| {
            let x = c.x("x", Floats)?;
            c.require_rank(x, 1..)?;
            Ok(signal(c, x, x.rank() - 1)?.rfft().into())
        };
    "irfft(x, n = none)" "The real `[.., n]` whose `rfft` is `[.., M, 2]`. Unless it is given, `n` is `2 * (M - 1)`." => irfft;
    "stft(x, window, hop, n = none)" "The `rfft` of each frame of `[.., N]`, times a window `[W]`: `[.., (N - W) / hop + 1, W / 2 + 1, 2]`. A size in place of the window is a periodic Hann window. The ends are not padded, and `n` is as for `rfft`."
        => stft;
}

fn complex<'g>(c: &mut Call<'_, 'g>) -> Result<Node<'g>> {
    let x = c.x("x", Floats)?;
    let name = code(&c.label(x)).to_string();
    let help = format!(
        "a complex number is a last axis of 2: make real numbers complex with \
         `stack([{name}, zeros_like({name})], -1)`, or transform them with `rfft`"
    );
    let checked =
        c.require_rank(x, 2..).and_then(|()| c.require_size((x, x.rank() - 1), &2.into()));
    checked.map_err(|error| error.help(help))?;
    Ok(x.assume(&[&x.shape()[..x.rank() - 1], &[2.into()]].concat()))
}

/// `x` with the length along `axis` that the argument `n` asks for, which is at least 1.
fn signal<'g>(c: &mut Call<'_, 'g>, x: Node<'g>, axis: usize) -> Result<Node<'g>> {
    if c.is("n", "none") {
        return c.require_at_least(&x.size(axis), 1, "the length of the signal").map(|()| x);
    }
    let n = c.count("n", 1)?;
    Ok(cut_or_padded(c, x, axis, n))
}

fn cut_or_padded<'g>(c: &mut Call<'_, 'g>, x: Node<'g>, axis: usize, len: Size) -> Node<'g> {
    let mut shape = x.shape().to_vec();
    let own = std::mem::replace(&mut shape[axis], len.clone());
    if c.facts.equal(&own, &len) == Verdict::Proved {
        return x.assume(&shape);
    }
    c.graph.perform(Op::RequireShape(x.dtype(), shape.clone().into()), &[]);
    let kept = c.lesser(&own, &len);
    let start = x.slice(axis, 0, &kept);
    if kept == len {
        return start;
    }
    shape[axis] = len - kept;
    c.graph.concat(&[start, c.graph.zeros(x.dtype(), &shape)], axis)
}

fn complex_transform<'g>(c: &mut Call<'_, 'g>, inverse: bool) -> Result<Val<'g>> {
    let x = complex(c)?;
    Ok(signal(c, x, x.rank() - 2)?.update(Op::Routine(Routine::Fft { inverse }), &[]).into())
}

fn irfft<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = complex(c)?;
    let (axis, bins) = (x.rank() - 2, x.size(x.rank() - 2));
    if c.is("n", "none") {
        c.require_at_least(&bins, 2, "the number of frequencies")
            .map_err(|error| error.help("give the length of the signal as `n`"))?;
        return Ok(x.irfft((bins - 1) * 2).into());
    }
    let n = c.count("n", 1)?;
    Ok(cut_or_padded(c, x, axis, n.floor_div(&2.into()) + 1).irfft(n).into())
}

fn stft<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let given = c.get("window").value;
    let [x, window] = if given.is_scalars() && given.parts().is_empty() {
        let (x, width) = (c.x("x", Floats)?, c.count("window", 1)?);
        [x, hann(c.graph.iota(width)).cast(x.dtype())]
    } else {
        c.xs(["x", "window"], Floats)?
    };
    c.require_rank(x, 1..)?;
    c.require_rank(window, 1..=1)?;
    let (source, hop) = (x.rank() - 1, c.count("hop", 1)?);
    let (len, width) = (x.size(source), window.size(0));
    c.require_at_least(&width, 1, "the length of the window")?;
    c.require_at_most((&width, &len), ErrorKind::Shape, |_| {
        message!["has a window of ", &width, ", but the signal has a length of only ", &len]
    })?;
    let count = c.named_if_long((&len - &width).floor_div(&hop) + 1);
    let mut frames = View::identity(source);
    frames.axes.push(ViewAxis::Walk { source, size: count, step: hop });
    frames.axes.push(ViewAxis::Walk { source, size: width, step: 1.into() });
    Ok(signal(c, x.view(frames) * window, source + 1)?.rfft().into())
}

/// The periodic Hann window at these positions. As in SciPy, a window of one element is 1.
fn hann(positions: Node) -> Node {
    let width = positions.graph.size_value(positions.size(0)).cast(DType::F64);
    let sine = (positions.cast(DType::F64) * std::f64::consts::PI / width).unary(MapFn::Sin);
    width.binary(MapFn::Gt, 1.0).select(sine * sine, 1.0)
}

//! Operators that sample a tensor between its elements.

use crate::error::{Result, refusal, require};
use crate::file::DType;
use crate::node::{NO_INPUT, Node};
use crate::operands::bind;
use crate::scalar::Scalar::{self, Float, Int, Size};
use crate::source::code::list;
use crate::value::Value;

const COORDINATES: [&str; 7] = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
];

/// How one axis changes.
struct Stretch {
    axis: usize,
    size: Scalar,
    /// An `f32` expression for the ratio of the new size to the old.
    scale: String,
    /// Whether that ratio is exactly `scale`, and not rounded down to whole elements.
    is_exact: bool,
    is_whole_multiple: bool,
}

struct Sampling {
    mode: &'static str,
    coordinates: &'static str,
    rounding: &'static str,
    cubic_a: String,
    excludes_outside: bool,
    antialiases: bool,
}

pub fn resize(n: &mut Node<'_, '_>) -> Result<Value> {
    let (mut x, is_old) = (n.input(0)?, n.opset < 11);
    let sampling = Sampling {
        mode: n.choice("mode", &["nearest", "linear", "cubic"])?,
        coordinates: if is_old {
            "asymmetric"
        } else {
            n.choice("coordinate_transformation_mode", &COORDINATES)?
        },
        rounding: if is_old {
            "by_direction"
        } else {
            n.choice("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?
        },
        cubic_a: n.float("cubic_coeff_a", -0.75),
        excludes_outside: n.flag("exclude_outside"),
        antialiases: n.flag("antialias"),
    };
    require!(
        x.dtype.is_float() || sampling.mode == "nearest",
        "integers can be resized only to the nearest element"
    );
    let (region, outside) = (n.optional(1), n.float("extrapolation_value", 0.0));
    let stretches = stretches(n, &x, if is_old { 1 } else { 2 })?;
    let (is_cropped, count) = (sampling.coordinates == "tf_crop_and_resize", stretches.len());
    let changes = |stretch: &Stretch| {
        is_cropped || !stretch.is_exact || stretch.size != x.shape[stretch.axis]
    };
    let changed =
        Vec::from_iter(stretches.iter().enumerate().filter(|(_, stretch)| changes(stretch)));
    let is_native =
        |stretch: &Stretch| match (sampling.mode, sampling.coordinates, sampling.rounding) {
            ("nearest", "asymmetric", "floor" | "by_direction") => stretch.is_whole_multiple,
            ("linear", "half_pixel", _) => stretch.is_exact && !sampling.antialiases,
            ("linear", "pytorch_half_pixel", _) => stretch.is_whole_multiple,
            _ => false,
        };
    if !changed.is_empty() && changed.iter().all(|(_, stretch)| is_native(stretch)) {
        let (sizes, axes): (Vec<_>, Vec<_>) =
            changed.iter().map(|(_, one)| (&one.size, one.axis)).unzip();
        let method = if sampling.mode == "nearest" { "nearest" } else { "bilinear" };
        return bind!(n, "resize({x}, {}, {}, {method})", list(sizes), list(axes));
    }
    for (at, stretch @ Stretch { axis, size, scale, .. }) in changed {
        let (old, new) =
            (format!("({} as f32)", x.shape[*axis].operand()), bind!(n, "range({size}) as f32")?);
        let length = if stretch.is_exact {
            format!("({} as f32)", size.operand())
        } else {
            format!("({old} * {scale})")
        };
        let gaps = format!("({} as f32)", (size.clone() - 1).operand());
        let centred = format!("({new} + 0.5) / {scale} - 0.5");
        let places = n.bind(match (sampling.coordinates, &region) {
            ("half_pixel", _) => centred,
            ("half_pixel_symmetric", _) => {
                format!("{old} / 2.0 * (1.0 - {} as f32 / {length}) + {centred}", size.operand())
            }
            ("pytorch_half_pixel", _) => format!("select({size} > 1, {centred}, 0.0)"),
            ("align_corners", _) => {
                format!("select({size} > 1, {new} * ({old} - 1.0) / {gaps}, 0.0)")
            }
            ("asymmetric", _) => format!("{new} / {scale}"),
            ("tf_half_pixel_for_nn", _) => format!("({new} + 0.5) / {scale}"),
            (_, None) => return Err(refusal!("`roi` is missing")),
            (_, Some(region)) => {
                let [start, end] = [at, count + at].map(|at| format!("({region}[{at}] as f32)"));
                let share = format!("select({size} > 1, {new} / ({length} - 1.0), 0.5)");
                format!("({start} + {share} * ({end} - {start})) * ({old} - 1.0)")
            }
        })?;
        x = sampled(n, &x, stretch, &places, &sampling)?;
        if is_cropped {
            let is_inside = bind!(n, "({places} >= 0.0) & ({places} <= {old} - 1.0)")?;
            x = bind!(n, "select({}, {x}, {outside})", n.along(&is_inside, *axis, x.rank())?)?;
        }
    }
    Ok(x)
}

fn stretches(n: &mut Node<'_, '_>, x: &Value, scales_at: usize) -> Result<Vec<Stretch>> {
    let axes = n.axes(NO_INPUT, x.rank(), true)?.unwrap_or_else(|| (0..x.rank()).collect());
    let policy = n.choice("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    let [scales, sizes] = [scales_at, 3]
        .map(|at| n.optional(at).filter(|given| !given.shape.iter().any(|size| size.is(0))));
    let float = |size: &Scalar| {
        size.int().map_or(format!("({} as f32)", size.operand()), |size| format!("{size}f32"))
    };
    let mut all = Vec::new();
    if sizes.is_some() {
        let sizes = n.entries(3)?;
        require!(sizes.len() == axes.len(), "it needs a size for each axis");
        let ratios = Vec::from_iter(
            axes.iter()
                .zip(&sizes)
                .map(|(&axis, size)| format!("({} / {})", float(size), float(&x.shape[axis]))),
        );
        for ((axis, size), ratio) in axes.into_iter().zip(sizes).zip(&ratios) {
            let (old, is_exact) = (&x.shape[axis], policy == "stretch");
            let scale = if is_exact {
                ratio.clone()
            } else {
                format!("{}({})", if policy == "not_larger" { "min" } else { "max" }, list(&ratios))
            };
            let size = if is_exact {
                size
            } else {
                Size(format!("floor({scale} * {} + 0.5) as i64", float(old)).into())
            };
            let is_whole_multiple =
                matches!((old, &size), (&Int(old @ 1..), &Int(new @ 1..)) if new % old == 0);
            all.push(Stretch { axis, size: n.size(size), scale, is_exact, is_whole_multiple });
        }
        return Ok(all);
    }
    let scales = scales.ok_or_else(|| refusal!("it has neither scales nor sizes"))?;
    require!(*scales.shape == [Int(axes.len() as i64)], "it needs a scale for each axis");
    for (at, axis) in axes.into_iter().enumerate() {
        let (old, known) = (&x.shape[axis], scales.floats().map(|all| all[at]));
        let scale = known.map_or(format!("{scales}[{at}]"), |scale| {
            Value::scalar(DType::F32, Float(scale)).to_string()
        });
        let multiple = known.filter(|scale| scale.fract() == 0.0 && (1.0..1e6).contains(scale));
        let size = match (multiple, known, old) {
            (Some(multiple), ..) => old.clone() * multiple as i64,
            (_, Some(scale), &Int(old)) => Int((old as f32 * scale as f32) as i64),
            _ => Size(format!("({} * {scale}) as i64", float(old)).into()),
        };
        all.push(Stretch {
            axis,
            size: n.size(size),
            scale,
            is_exact: multiple.is_some(),
            is_whole_multiple: multiple.is_some(),
        });
    }
    Ok(all)
}

/// `x` at each of `places` along one axis. Beyond its ends it goes on with their elements.
fn sampled(
    n: &mut Node<'_, '_>,
    x: &Value,
    Stretch { axis, scale, .. }: &Stretch,
    places: &Value,
    sampling: &Sampling,
) -> Result<Value> {
    let last = x.shape[*axis].clone() - 1;
    if sampling.mode == "nearest" {
        let ids = match sampling.rounding {
            "round_prefer_floor" => format!("ceil({places} - 0.5)"),
            "round_prefer_ceil" => format!("floor({places} + 0.5)"),
            // Before opset 11 it depends on whether the axis shrinks.
            "by_direction" => format!("select({scale} < 1.0, ceil({places}), floor({places}))"),
            function => format!("{function}({places})"),
        };
        return bind!(n, "gather({x}, clip({ids} as i64, 0, {last}), {axis})");
    }
    // Antialiasing widens the filter by as much as the axis shrinks.
    let reach = if sampling.mode == "linear" { 1 } else { 2 };
    let (narrowing, reach) = match sampling.antialiases {
        true => (
            format!(" * minimum({scale}, 1.0)"),
            n.size(Size(format!("ceil({reach}.0 / minimum({scale}, 1.0)) as i64").into())),
        ),
        false => (String::new(), Int(reach)),
    };
    let ids = bind!(
        n,
        "expand_dims(floor({places}) as i64, 1) + expand_dims(range({}) + {}, 0)",
        reach.clone() * 2,
        (Int(1) - reach).operand()
    )?;
    let distances = bind!(n, "abs(expand_dims({places}, 1) - {ids} as f32){narrowing}")?;
    let mut weights = bind!(n, "{}", filter(sampling.mode, &distances, &sampling.cubic_a))?;
    if sampling.excludes_outside {
        weights = bind!(n, "select(({ids} >= 0) & ({ids} <= {last}), {weights}, 0.0)")?;
    }
    if sampling.excludes_outside || sampling.antialiases {
        weights = bind!(n, "{weights} / sum({weights}, 1, true)")?;
    }
    let shape =
        [&vec![Int(1); *axis], &*weights.shape, &vec![Int(1); x.rank() - axis - 1]].concat();
    let weights = n.reshape(&weights, &shape)?;
    bind!(
        n,
        "sum(gather({x}, clip({ids}, 0, {last}), {axis}) * {}, {})",
        n.cast(&weights, x.dtype)?,
        axis + 1
    )
}

/// The weight of an element at the distance `d`. `a` is the slope of Keys's cubic at 1.
fn filter(mode: &str, d: &Value, a: &str) -> String {
    match mode {
        "cubic" => format!(
            "select({d} <= 1.0, (({a} + 2.0) * {d} - {a} - 3.0) * {d} * {d} + 1.0, \
             select({d} < 2.0, {a} * ((({d} - 5.0) * {d} + 8.0) * {d} - 4.0), 0.0))"
        ),
        _ => format!("maximum(1.0 - {d}, 0.0)"),
    }
}

/// Each axis gives ids and weights for a few taps, on an axis of their own. One gather reads all
/// their combinations.
pub fn grid_sample(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.ranked(0, 3..=5)?;
    let (grid, count) = (n.ranked(1, x.rank()..=x.rank())?, x.rank() - 2);
    let mode = n
        .choice("mode", &["linear", "bilinear", "nearest", "cubic", "bicubic"])?
        .trim_start_matches("bi");
    let (padding, aligns) =
        (n.choice("padding_mode", &["zeros", "border", "reflection"])?, n.flag("align_corners"));
    let (batch, points) = (&x.shape[0], &grid.shape[1..=count]);
    let grid = n.reshape(&grid, &[batch.clone(), Scalar::product(points), Int(count as i64)])?;
    let (mut flat, mut weight) = ("0".to_owned(), Vec::new());
    for (axis, size) in x.shape[2..].iter().enumerate() {
        let (own, last) = (
            format!("{grid}[.., .., {}]", count - 1 - axis),
            format!("({} as {})", (size.clone() - 1).operand(), grid.dtype),
        );
        let margin = if aligns { "0.0" } else { "0.5" };
        let extent = bind!(n, "{last} + 2.0 * {margin}")?;
        let inside = |place: &dyn std::fmt::Display| match padding {
            "reflection" => format!(
                "clip({extent} - abs(floor_mod({place} + {margin}, maximum(2.0 * {extent}, 1.0)) - {extent}) - {margin}, 0.0, {last})"
            ),
            _ => format!("clip({place}, 0.0, {last})"),
        };
        let mut place = bind!(n, "({own} + 1.0) / 2.0 * {extent} - {margin}")?;
        if padding != "zeros" && mode != "cubic" {
            place = n.bind(inside(&place))?;
        }
        let (first, offsets) = match mode {
            "nearest" => ("round", "[[[0.0]]]"),
            "linear" => ("floor", "[[[0.0, 1.0]]]"),
            _ => ("floor", "[[[-1.0, 0.0, 1.0, 2.0]]]"),
        };
        let taps = bind!(n, "expand_dims({first}({place}), 2) + {offsets}")?;
        let distances = bind!(n, "abs(expand_dims({place}, 2) - {taps})")?;
        let mut weights = n.bind(if mode == "nearest" {
            format!("ones_like({taps})")
        } else {
            filter(mode, &distances, "(-0.75)")
        })?;
        let ids = n.bind(inside(&taps))?;
        if padding == "zeros" {
            weights = bind!(n, "select({ids} == {taps}, {weights}, 0.0)")?;
        }
        let own_axis = |at: usize| if at == axis { taps.shape[2].clone() } else { Int(1) };
        let shape = Vec::from_iter(taps.shape[..2].iter().cloned().chain((0..count).map(own_axis)));
        flat = format!("({flat}) * {} + {} as i64", size.operand(), n.reshape(&ids, &shape)?);
        weight.push(n.reshape(&weights, &shape)?.to_string());
    }
    let (ids, weights) = (n.bind(flat)?, n.bind(weight.join(" * "))?);
    let (each, taps) = (&ids.shape[1], Scalar::product(&ids.shape[2..]));
    let planes =
        n.reshape(&x, &[batch.clone(), x.shape[1].clone(), Scalar::product(&x.shape[2..])])?;
    let read = bind!(
        n,
        "take_along_axis({planes}, reshape({ids}, [{batch}, 1, {}]), 2)",
        each.clone() * &taps
    )?;
    let read =
        n.reshape(&read, &[batch.clone(), x.shape[1].clone(), each.clone(), taps.clone()])?;
    let result = bind!(n, "sum({read} * reshape({weights}, [{batch}, 1, {each}, {taps}]), 3)")?;
    n.reshape(&result, &[&x.shape[..2], points].concat())
}

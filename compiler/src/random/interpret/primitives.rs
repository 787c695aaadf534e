//! The primitives that compute tensors, each as a plain loop.

use super::element::{integer, order, rounded};
use super::networks::quantised;
use super::tensor::{Tensor, positions};
use super::{Interpreter, Outcome, Stop, require};
use crate::ir::{
    Border, Convolution, Convolved, ErrorKind, MapFn, Number, Op, Reduction, Routine, Type, View,
    ViewAxis,
};
use std::cmp::Ordering;

impl Interpreter<'_> {
    /// `ty` is the type of the first of `count` outputs.
    pub(super) fn primitive(
        &mut self,
        op: &Op,
        x: &[&Tensor],
        ty: &Type,
        count: usize,
    ) -> Outcome<Vec<Tensor>> {
        if let Op::Routine(routine) = op
            && let Some(outputs) = self.sized_by_data(*routine, x[0], count)?
        {
            return Ok(outputs);
        }
        let (dtype, shape) = (ty.dtype().unwrap(), self.shape(ty.shape())?);
        self.spend(&shape)?;
        let len = shape.iter().product();
        let data = match *op {
            Op::Constant(ref numbers) => numbers.iter().map(|&x| rounded(x, dtype)).collect(),
            Op::Iota => Tensor::id_vector(0..len).data,
            Op::Routine(Routine::Quantise) => quantised(x[0], dtype),
            Op::Routine(Routine::Linear) => self.linear(x[0], x[1])?,
            Op::Routine(Routine::Attention { is_causal }) => self.attention(x, is_causal)?,
            Op::Reshape | Op::Routine(Routine::Dequantise) => x[0].data.clone(),
            Op::Map(function) => {
                let stretched: Vec<_> = x.iter().map(|x| x.stretched(&shape)).collect();
                let mut operands = Vec::new();
                let element = |i: usize| {
                    operands.clear();
                    operands.extend(x.iter().zip(&stretched).map(|(x, at)| x.data[at[i]]));
                    self.arithmetic.apply(function, &operands, dtype)
                };
                (0..len).map(element).collect()
            }
            Op::View(ref view) => x[0].pick(&*shape, &self.viewed(x[0], view)?).data,
            Op::Gather(axis) => x[0].pick(&*shape, &x[0].slices(axis, x[1])).data,
            Op::GatherAlong(axis) => x[0].pick(&*shape, &x[0].along(axis, x[1])).data,
            Op::Assign(ref view) => self.update(x, &self.viewed(x[0], view)?, false),
            Op::AddToView(ref view) => self.update(x, &self.viewed(x[0], view)?, true),
            Op::Scatter => self.update(x, &x[0].slices(0, x[2]), false),
            Op::ScatterAdd(axis) => self.update(x, &x[0].slices(axis, x[2]), true),
            Op::ScatterAddAlong(axis) => self.update(x, &x[0].along(axis, x[2]), true),
            Op::Reduce(reduction, axes) => {
                let lanes = x[0].lanes(|axis| axes.contains(axis));
                lanes.iter().map(|lane| self.reduce(reduction, x[0], lane)).collect()
            }
            Op::Scan(axis) => self.scan(MapFn::Add, x[0], axis),
            Op::Routine(Routine::Cumprod { axis }) => self.scan(MapFn::Mul, x[0], axis),
            Op::Routine(Routine::OrderStatistics) => order_statistics(x[0], x[1]),
            Op::Routine(Routine::SearchLeft) => places(x[0], x[1], Ordering::is_lt),
            Op::Routine(Routine::SearchRight) => places(x[0], x[1], Ordering::is_le),
            Op::Routine(Routine::Interp) => self.interp(x[0], x[1], x[2]),
            Op::Routine(Routine::Diagonal) => {
                let side = shape[shape.len() - 1];
                (0..len).map(|at| x[0].data[at * side + at % side]).collect()
            }
            Op::Routine(Routine::Pad { border }) => pad(x[0], x[1], border, &shape),
            Op::Routine(Routine::Histogram) => histogram(x[0], x[1]),
            Op::Concat(axis) => {
                let lanes: Vec<_> = x.iter().map(|x| x.lanes(|other| other >= axis)).collect();
                let parts =
                    (0..lanes[0].len()).flat_map(|i| x.iter().zip(&lanes).map(move |p| (i, p)));
                parts.flat_map(|(i, (x, lanes))| lanes[i].iter().map(|&at| x.data[at])).collect()
            }
            Op::Contract { batch, summed } => self.contract(x[0], x[1], batch, summed)?,
            Op::Convolve(ref convolution) if convolution.gives == Convolved::InputGradient => {
                self.convolve_transposed(x[0], x[1], convolution, &shape)?
            }
            Op::Convolve(ref convolution) => self.convolve(x[0], x[1], convolution, &shape)?,
            Op::Routine(Routine::Sort { axis, descending }) => {
                x[0].pick(&*shape, &x[0].along(axis, &argsort(x[0], axis, descending))).data
            }
            Op::Routine(Routine::Argsort { axis, descending }) => {
                argsort(x[0], axis, descending).data
            }
            Op::Routine(Routine::TopKIds) => {
                let (last, ids) = (shape.len() - 1, argsort(x[0], shape.len() - 1, true));
                let lanes = ids.lanes(|axis| axis == last);
                lanes.iter().flat_map(|lane| &lane[..shape[last]]).map(|&at| ids.data[at]).collect()
            }
            _ => unimplemented!("no random program has {op:?}"),
        };
        Ok(vec![Tensor::new(dtype, shape, data)])
    }

    /// The positions that a view shows.
    fn viewed(&self, x: &Tensor, view: &View) -> Outcome<Vec<usize>> {
        let (source, mut axes, mut start) = (x.axes(), Vec::new(), 0);
        let mut reach = vec![[0, 0]; source.len()];
        for (axis, first) in &view.starts {
            reach[*axis] = [self.size(first)?; 2];
            start += reach[*axis][0] * source[*axis].1;
        }
        for axis in &view.axes {
            let (size, step) = match axis {
                ViewAxis::Whole(axis) => (source[*axis].0 as i64, 1),
                ViewAxis::Walk { size, step, .. } => (self.size(size)?, self.size(step)?),
                ViewAxis::Repeat(size) => (self.size(size)?, 0),
            };
            if let Some(axis) = axis.source() {
                reach[axis][usize::from(step > 0)] += (size - 1) * step;
            }
            axes.push((size as usize, axis.source().map_or(0, |axis| source[axis].1 * step)));
        }
        let is_inside = |(&[low, high], &size): (&[i64; 2], _)| 0 <= low && high < size as i64;
        let is_empty = axes.iter().any(|&(size, _)| size == 0);
        assert!(is_empty || reach.iter().zip(&x.shape).all(is_inside), "{view:?} of {:?}", x.shape);
        Ok(positions(start, axes))
    }

    /// `x[0]` with the elements of `x[1]` put at these positions, or added there.
    fn update(&mut self, x: &[&Tensor], positions: &[usize], adds: bool) -> Vec<Number> {
        assert_eq!(positions.len(), x[1].data.len());
        let mut data = x[0].data.clone();
        for (&at, &new) in positions.iter().zip(&x[1].data) {
            data[at] = match adds {
                true => self.arithmetic.apply(MapFn::Add, &[data[at], new], x[0].dtype),
                false => new,
            };
        }
        data
    }

    fn reduce(&mut self, reduction: Reduction, x: &Tensor, lane: &[usize]) -> Number {
        self.arithmetic.reduce(reduction, &x.pick([lane.len()], lane).data, x.dtype)
    }

    fn scan(&mut self, function: MapFn, x: &Tensor, axis: usize) -> Vec<Number> {
        let mut data = x.data.clone();
        for lane in x.lanes(|other| other == axis) {
            for pair in lane.windows(2) {
                let operands = [data[pair[0]], data[pair[1]]];
                data[pair[1]] = self.arithmetic.apply(function, &operands, x.dtype);
            }
        }
        data
    }

    /// For finite points.
    fn interp(&mut self, xp: &Tensor, fp: &Tensor, x: &Tensor) -> Vec<Number> {
        let (knots, heights) = (rows(xp), rows(fp));
        let height = |(at, place): (usize, Number)| {
            let (row, place) = (at * knots.len() / x.data.len(), integer(place) as usize);
            let ends = [place.saturating_sub(1), place.min(knots[row].len() - 1)];
            let ([x0, x1], own) = (ends.map(|end| knots[row][end].as_f64()), x.data[at].as_f64());
            if !own.is_nan() && (ends[0] == ends[1] || own == x0) {
                return heights[row][ends[0]];
            }
            let (share, [f0, f1]) = ((own - x0) / (x1 - x0), ends.map(|end| heights[row][end]));
            let terms = [(f0, 1.0), (f1, share), (f0, -share)];
            self.arithmetic.dot(terms.map(|(f, by)| [f, Number::float(by)]).into_iter(), x.dtype)
        };
        places(xp, x, Ordering::is_le).into_iter().enumerate().map(height).collect()
    }

    fn contract(
        &mut self,
        a: &Tensor,
        b: &Tensor,
        batch: usize,
        summed: usize,
    ) -> Outcome<Vec<Number>> {
        let (first_summed, shared) = (a.shape.len() - summed, batch + summed);
        assert_eq!([&a.shape[..batch], &a.shape[first_summed..]].concat(), b.shape[..shared]);
        // A multiply-add is several times quicker here than an element of a map.
        self.spend(a.shape.iter().chain([&(b.shape[shared..].iter().product::<usize>() / 4)]))?;
        let rows = a.lanes(|axis| axis >= first_summed);
        let columns = b.lanes(|axis| (batch..shared).contains(&axis));
        let [m, n] =
            [&a.shape[batch..first_summed], &b.shape[shared..]].map(|s| s.iter().product());
        let (m, n): (usize, usize) = (m, n);
        let mut data = Vec::new();
        for (i, row) in rows.iter().enumerate() {
            for column in &columns[i / m * n..][..n] {
                let pairs = row.iter().zip(column).map(|(&i, &j)| [a.data[i], b.data[j]]);
                data.push(self.arithmetic.dot(pairs, a.dtype));
            }
        }
        Ok(data)
    }

    fn convolve(
        &mut self,
        x: &Tensor,
        w: &Tensor,
        convolution: &Convolution,
        shape: &[usize],
    ) -> Outcome<Vec<Number>> {
        self.spend(shape.iter().chain(&w.shape[1..]))?;
        let Convolution { stride, padding, dilation, groups, .. } = convolution;
        let (stride, padding, dilation) =
            (self.shape(stride)?, self.shape(padding)?, self.shape(dilation)?);
        let filters_in_group = shape[1] / self.size(groups)? as usize;
        let (taps, zero) = (w.shape[1..].iter().product::<usize>(), Number::float(0.0));
        let element = |at: usize| {
            let out = index(at, shape);
            let pair = |at: usize| {
                let tap = index(at, &w.shape);
                let [row, column] = [0, 1].map(|i| {
                    let padded = out[2 + i] * stride[i] + tap[2 + i] * dilation[i];
                    padded.checked_sub(padding[i]).filter(|&at| at < x.shape[2 + i])
                });
                let plane = out[0] * x.shape[1] + out[1] / filters_in_group * w.shape[1] + tap[1];
                let pixel = |(row, column)| (plane * x.shape[2] + row) * x.shape[3] + column;
                [row.zip(column).map(pixel).map_or(zero, |at: usize| x.data[at]), w.data[at]]
            };
            self.arithmetic.dot((out[1] * taps..(out[1] + 1) * taps).map(pair), x.dtype)
        };
        Ok((0..shape.iter().product()).map(element).collect())
    }

    /// Each pixel of `x` adds its multiple of each tap to one pixel of the result.
    fn convolve_transposed(
        &mut self,
        x: &Tensor,
        w: &Tensor,
        convolution: &Convolution,
        shape: &[usize],
    ) -> Outcome<Vec<Number>> {
        self.spend(x.shape.iter().chain(&w.shape[1..]))?;
        // How far such a weight reaches depends on which zeros a kernel multiplies by it.
        if w.data.iter().any(|weight| !weight.as_f64().is_finite()) {
            return Err(Stop::GaveUp);
        }
        let Convolution { stride, padding, dilation, groups, .. } = convolution;
        let (stride, padding, dilation) =
            (self.shape(stride)?, self.shape(padding)?, self.shape(dilation)?);
        let channels_in_group = x.shape[1] / self.size(groups)? as usize;
        let taps = w.shape[1..].iter().product::<usize>();
        let mut terms = vec![Vec::new(); shape.iter().product()];
        for (at, &value) in x.data.iter().enumerate() {
            let pixel = index(at, &x.shape);
            for at in pixel[1] * taps..(pixel[1] + 1) * taps {
                let tap = index(at, &w.shape);
                let [row, column] = [0, 1].map(|i| {
                    let padded = pixel[2 + i] * stride[i] + tap[2 + i] * dilation[i];
                    padded.checked_sub(padding[i]).filter(|&at| at < shape[2 + i])
                });
                let plane =
                    pixel[0] * shape[1] + pixel[1] / channels_in_group * w.shape[1] + tap[1];
                if let Some((row, column)) = row.zip(column) {
                    terms[(plane * shape[2] + row) * shape[3] + column].push([value, w.data[at]]);
                }
            }
        }
        Ok(terms.into_iter().map(|pairs| self.arithmetic.dot(pairs.into_iter(), x.dtype)).collect())
    }

    /// The outputs of a routine, if it is one that decides their sizes.
    fn sized_by_data(
        &mut self,
        routine: Routine,
        x: &Tensor,
        count: usize,
    ) -> Outcome<Option<Vec<Tensor>>> {
        let all = 0..x.data.len();
        let holding = |id: usize| {
            Tensor::id_vector(all.clone().filter(|&at| integer(x.data[at]) == id as i128))
        };
        Ok(Some(match routine {
            Routine::Nonzero => vec![holding(1)],
            Routine::PartitionIds => (0..count).map(holding).collect(),
            Routine::RepeatIds => {
                require(x.data.iter().all(|&count| integer(count) >= 0), ErrorKind::Value)?;
                let count = |at: usize| integer(x.data[at]) as usize;
                all.clone().try_for_each(|at| self.spend(&[count(at)]))?;
                vec![Tensor::id_vector(all.flat_map(|at| std::iter::repeat_n(at, count(at))))]
            }
            Routine::Unique => {
                let (mut seen, mut firsts) = (std::collections::HashMap::new(), Vec::new());
                let ids = Tensor::id_vector(all.map(|at| {
                    *seen.entry(integer(x.data[at])).or_insert_with(|| {
                        firsts.push(at);
                        firsts.len() - 1
                    })
                }));
                vec![x.pick([firsts.len()], &firsts), ids]
            }
            _ => return Ok(None),
        }))
    }
}

/// The index of the element at a position, along each of four axes.
fn index(at: usize, shape: &[usize]) -> [usize; 4] {
    std::array::from_fn(|i| at / shape[i + 1..].iter().product::<usize>() % shape[i])
}

pub(super) fn argsort(x: &Tensor, axis: usize, descending: bool) -> Tensor {
    let mut sorted = vec![0; x.data.len()];
    for lane in x.lanes(|other| other == axis) {
        let mut ids: Vec<_> = (0..lane.len()).collect();
        ids.sort_by(|&a, &b| {
            let ascending = order(x.data[lane[a]], x.data[lane[b]]);
            if descending { ascending.reverse() } else { ascending }
        });
        lane.iter().zip(ids).for_each(|(&at, id)| sorted[at] = id as i64);
    }
    Tensor::ids(&*x.shape, sorted)
}

/// The elements along the last axis, at each index of the others.
pub(super) fn rows(x: &Tensor) -> Vec<Vec<Number>> {
    let lanes = x.lanes(|axis| axis + 1 == x.shape.len());
    lanes.iter().map(|lane| x.pick([lane.len()], lane).data).collect()
}

fn order_statistics(x: &Tensor, ranks: &Tensor) -> Vec<Number> {
    let of_row = |mut row: Vec<Number>| {
        row.sort_by(|&a, &b| order(a, b));
        let nan = row.last().copied().filter(|last| last.as_f64().is_nan());
        ranks.data.iter().map(move |&rank| nan.unwrap_or(row[integer(rank) as usize]))
    };
    rows(x).into_iter().flat_map(of_row).collect()
}

/// For each value, how many entries of its table come before it.
fn places(sorted: &Tensor, values: &Tensor, is_before: fn(Ordering) -> bool) -> Vec<Number> {
    let tables = rows(sorted);
    let place = |(at, &value): (usize, &Number)| {
        let table = &tables[at * tables.len() / values.data.len()];
        Number::Integer(table.partition_point(|&entry| is_before(order(entry, value))) as i128)
    };
    values.data.iter().enumerate().map(place).collect()
}

fn histogram(x: &Tensor, edges: &Tensor) -> Vec<Number> {
    let edges: Vec<_> = edges.data.iter().map(|edge| edge.as_f64()).collect();
    let count = |row: &[Number], bin: usize| {
        let (start, end, is_last) = (edges[bin], edges[bin + 1], bin + 2 == edges.len());
        let is_in = |x: &f64| (start..end).contains(x) || (is_last && *x == end);
        Number::Integer(row.iter().map(|x| x.as_f64()).filter(is_in).count() as i128)
    };
    let bins = 0..edges.len() - 1;
    rows(x).iter().flat_map(|row| bins.clone().map(|bin| count(row, bin))).collect()
}

/// Each position outside an axis is moved towards it until it is inside.
fn pad(x: &Tensor, befores: &Tensor, border: Border, shape: &[usize]) -> Vec<Number> {
    let mut sources = vec![0];
    for ((&size, &before), &padded) in x.shape.iter().zip(&befores.data).zip(shape) {
        let last = size as i128 - 1;
        let inside = |position: usize| {
            let mut at = position as i128 - integer(before);
            while !(0..=last).contains(&at) {
                let (end, outwards) = if at < 0 { (0, -1) } else { (last, 1) };
                at = match border {
                    Border::Reflect if size > 1 => 2 * end - at,
                    Border::Edge | Border::Reflect => end,
                    Border::Symmetric => 2 * end + outwards - at,
                    Border::Wrap => at - outwards * size as i128,
                };
            }
            at as usize
        };
        let row = |outer: usize| (0..padded).map(move |position| outer * size + inside(position));
        sources = sources.into_iter().flat_map(row).collect();
    }
    x.pick(shape, &sources).data
}

//! The interpreter's tensors, and positions in them.

use crate::ir::{DType, Number};

#[derive(Clone, Debug)]
pub(in crate::random) struct Tensor {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// In row-major order.
    pub data: Vec<Number>,
    /// Whether it stands for a value that is never read, and so need not have its type's shape.
    pub is_placeholder: bool,
}

/// The size of an axis, and how far apart its elements are.
pub(super) type Axis = (usize, i64);

/// The position of each element that these axes reach from `start`, in row-major order.
pub(super) fn positions(start: i64, axes: impl IntoIterator<Item = Axis>) -> Vec<usize> {
    let reached = axes.into_iter().fold(vec![start], |outer, (size, stride)| {
        outer.iter().flat_map(|first| (0..size as i64).map(move |i| first + i * stride)).collect()
    });
    reached.into_iter().map(|position| position.try_into().unwrap()).collect()
}

impl Tensor {
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>, data: Vec<Number>) -> Self {
        let shape = shape.into();
        assert_eq!(data.len(), shape.iter().product::<usize>(), "the elements of {shape:?}");
        Self { dtype, shape, data, is_placeholder: false }
    }

    pub fn zeros(dtype: DType, shape: Vec<usize>) -> Self {
        let data = vec![Number::Integer(0).cast(dtype); shape.iter().product()];
        Self::new(dtype, shape, data)
    }

    pub fn ids(shape: impl Into<Vec<usize>>, ids: impl IntoIterator<Item = i64>) -> Self {
        Self::new(DType::I64, shape, ids.into_iter().map(|id| Number::Integer(id.into())).collect())
    }

    pub fn id_vector(ids: impl IntoIterator<Item = usize>) -> Self {
        let ids: Vec<_> = ids.into_iter().map(|id| id as i64).collect();
        Self::ids([ids.len()], ids)
    }

    /// The elements at these positions, under this shape.
    pub(super) fn pick(&self, shape: impl Into<Vec<usize>>, positions: &[usize]) -> Self {
        Self::new(self.dtype, shape, positions.iter().map(|&at| self.data[at]).collect())
    }

    pub(super) fn axes(&self) -> Vec<Axis> {
        let stride = |axis: usize| self.shape[axis + 1..].iter().product::<usize>() as i64;
        self.shape.iter().enumerate().map(|(axis, &size)| (size, stride(axis))).collect()
    }

    /// The positions that it has when stretched to `shape`.
    pub(super) fn stretched(&self, shape: &[usize]) -> Vec<usize> {
        let own = vec![(1, 0); shape.len() - self.shape.len()].into_iter().chain(self.axes());
        let axis = |((own, stride), &size): (Axis, &usize)| {
            assert!(own == size || own == 1, "{:?} cannot stretch to {shape:?}", self.shape);
            (size, if own == 1 { 0 } else { stride })
        };
        positions(0, own.zip(shape).map(axis))
    }

    /// For each index along the other axes, the positions along the chosen ones.
    pub(super) fn lanes(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<Vec<usize>> {
        let axes = |chosen: bool| {
            let all = self.axes().into_iter().enumerate();
            positions(0, all.filter(|(i, _)| is_chosen(*i) == chosen).map(|(_, axis)| axis))
        };
        let inner = axes(true);
        axes(false).iter().map(|start| inner.iter().map(|at| start + at).collect()).collect()
    }

    /// The positions of the slices at `ids` along an axis.
    pub(super) fn slices(&self, axis: usize, ids: &Tensor) -> Vec<usize> {
        let (axes, mut found) = (self.axes(), Vec::new());
        let (size, stride) = axes[axis];
        for start in positions(0, axes[..axis].iter().copied()) {
            for &id in &ids.data {
                let first = start + index(id, size) * stride as usize;
                found.extend(first..first + stride as usize);
            }
        }
        found
    }

    /// The positions that `ids` names, each of which gives the index along one axis.
    pub(super) fn along(&self, axis: usize, ids: &Tensor) -> Vec<usize> {
        let (size, stride) = self.axes()[axis];
        let others = self.axes().into_iter().zip(&ids.shape).enumerate();
        let starts = positions(0, others.map(|(i, ((_, by), &n))| (n, by * i64::from(i != axis))));
        let position = |(start, &id)| start + index(id, size) * stride as usize;
        starts.into_iter().zip(&ids.data).map(position).collect()
    }

    /// Whether another order of evaluation could make an element infinite.
    pub(super) fn is_near_overflow(&self) -> bool {
        let is_huge = |x: &Number| (1e25..f64::INFINITY).contains(&x.as_f64().abs());
        self.dtype.is_float() && self.data.iter().any(is_huge)
    }

    /// Whether no float is NaN or beyond the limit. Masks are made of negative infinity, so it passes.
    pub(super) fn is_within(&self, limit: f64) -> bool {
        let is_tame = |x: f64| x.abs() <= limit || x == f64::NEG_INFINITY;
        !self.dtype.is_float() || self.data.iter().all(|x| is_tame(x.as_f64()))
    }
}

fn index(id: Number, size: usize) -> usize {
    let id = usize::try_from(super::element::integer(id)).ok();
    id.filter(|&id| id < size).expect("an id that was checked")
}

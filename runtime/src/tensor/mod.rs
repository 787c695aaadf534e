//! The tensor that Rust code owns.

mod access;
mod compare;
mod convert;
mod elements;
mod nested;
mod operators;
mod print;
#[cfg(feature = "serde")]
mod serde;

#[cfg(any(feature = "datasets", feature = "nalgebra"))]
pub(crate) use nested::Length;
pub(crate) use nested::Nested;
pub(crate) use print::{debug_elements, display_elements};

use crate::element::BLOCK;
use crate::engine::memory::{admit, vec_with_capacity};
use crate::engine::{Array, DType, Error, ErrorKind, MAX_RANK, Result, Site, WeightCache};
use crate::shapes::{Sizes, element_count};
use crate::{Element, Number, Shape, StaticShape, Storage};
use arrayvec::ArrayVec;
use elements::Elements;
use ndarray::{ArrayView, ArrayViewMut, Dimension};

/// An owned array of `T`s in row-major order, whose type carries the static shape `S`.
///
/// ```
/// use shapewise::prelude::*;
///
/// let t: Tensor<f32, shape![?, 2]> = Tensor::from_vec([3, 2], vec![0.0; 6])?;
/// assert_eq!(t.get_shape().to_string(), "(?, 2)");
/// assert_eq!(t.shape(), [3, 2]);
/// # Ok::<(), shapewise::Error>(())
/// ```
///
/// It dereferences to ndarray's [`ArrayRef`](ndarray::ArrayRef), so `iter`, `get`, `sum`, `row`,
/// `slice` and the other methods that read an array work on it.
pub struct Tensor<T, S: Shape> {
    /// Row-major, covers the whole of its `Vec`, and has the stored sizes of a shape that `S` admits.
    array: Elements<T, S::Ix>,
    /// Holds nothing older than the last mutable access to `array`.
    cache: WeightCache,
}

impl<T: Storage, S: Shape> Tensor<T, S> {
    /// The sizes of `array` for a shape that is checked here. For constant sizes it folds away.
    #[inline]
    fn dimension(sizes: &[usize], site: &Site) -> Result<S::Ix> {
        const {
            let is_whole = match S::STATIC.0.last() {
                Some(Some(size)) => size.is_multiple_of(BLOCK),
                last => last.is_some(),
            };
            assert!(
                is_whole || !T::DTYPE.is_quantised(),
                "the last axis of a q8 or q4 tensor must be a multiple of 32"
            );
        };
        S::STATIC.require(sizes, site)?;
        let mut dimension = S::Ix::zeros(sizes.len());
        sizes.iter().enumerate().for_each(|(axis, &size)| dimension[axis] = size);
        if T::DTYPE.is_quantised() {
            let last = sizes.len() - 1;
            assert!(sizes[last].is_multiple_of(BLOCK), "a quantised array has whole blocks");
            dimension[last] = T::DTYPE.stored_size(sizes[last]);
        }
        Ok(dimension)
    }

    /// Zeros that take no memory until Rust code asks for their elements.
    pub(crate) fn blank(sizes: &[usize], site: &Site) -> Result<Self> {
        let dimension = Self::dimension(sizes, site)?;
        let len = element_count(T::DTYPE, dimension.slice());
        admit(len.ok_or_else(|| too_large(T::DTYPE, sizes, site))? * size_of::<T>(), site)?;
        Ok(Self { array: Elements::blank(dimension), cache: WeightCache::default() })
    }

    /// The view that kernels read, if it is blank.
    #[inline]
    pub(crate) fn as_blank(&self) -> Option<Array<'static>> {
        self.array.is_blank().then(|| blank_array(T::DTYPE, self.array.sizes()))
    }

    /// Every tensor that is not blank is made here.
    #[inline]
    pub(crate) fn checked(sizes: &[usize], elements: Vec<T>, site: &Site) -> Result<Self> {
        let dimension = Self::dimension(sizes, site)?;
        if element_count(T::DTYPE, dimension.slice()) != Some(elements.len()) {
            return Err(wrong_count(T::DTYPE, sizes, elements.len(), site));
        }
        // SAFETY: the sizes are addressable, and multiply to the number of elements.
        let array = unsafe { ndarray::Array::from_shape_vec_unchecked(dimension, elements) };
        Ok(Self { array: array.into(), cache: WeightCache::default() })
    }

    /// The size of each axis, as a `[usize; R]`.
    #[inline]
    pub fn shape(&self) -> S::Index {
        let mut shape = self.stored_shape();
        if let Some(last) = shape.as_mut().last_mut() {
            *last = T::DTYPE.logical_size(*last);
        }
        shape
    }

    /// The sizes of `array`.
    #[inline]
    fn stored_shape(&self) -> S::Index {
        let mut shape = S::Index::default();
        for (axis, size) in shape.as_mut().iter_mut().enumerate() {
            // Preferring the static size makes it a constant for the optimiser.
            let known = S::STATIC.0[axis].filter(|_| !T::DTYPE.is_quantised());
            *size = known.unwrap_or_else(|| self.array.sizes()[axis]);
        }
        shape
    }

    /// The elements, or the words of the blocks.
    #[inline]
    pub(crate) fn stored(&self) -> &[T] {
        let len = self.stored_shape().as_ref().iter().product();
        // SAFETY: the array is row-major, so it is `len` consecutive elements.
        unsafe { std::slice::from_raw_parts(self.array.as_ptr(), len) }
    }

    #[inline]
    pub(crate) fn stored_mut(&mut self) -> &mut [T] {
        self.cache.clear();
        let len = self.stored().len();
        // SAFETY: as in `stored`.
        unsafe { std::slice::from_raw_parts_mut(self.array.as_mut_ptr(), len) }
    }

    /// The static shape: what the type says about each axis.
    pub fn get_shape(&self) -> StaticShape {
        S::STATIC
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        S::STATIC.rank()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape().as_ref().iter().product()
    }

    /// Whether some axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The same tensor under another static shape, without a copy.
    ///
    /// # Errors
    /// If the tensor's rank or sizes contradict `To`.
    pub fn set_shape<To: Shape>(self) -> Result<Tensor<T, To>> {
        let (shape, elements) = (self.shape(), self.array.into_inner().into_raw_vec_and_offset().0);
        Tensor::checked(shape.as_ref(), elements, &Site::library("set_shape"))
    }

    /// The same tensor with every axis [`Dyn`](crate::Dyn), without a copy.
    pub fn into_dyn(self) -> Tensor<T, S::Dynamic> {
        Tensor { array: self.array, cache: self.cache }
    }

    /// Marks a graph function's result, whose memory can serve the next call when it is dropped.
    pub(crate) fn into_result(mut self) -> Self {
        self.array.is_result = true;
        self
    }

    /// The view that kernels read, with the slot for a packed copy.
    #[inline]
    pub(crate) fn borrowed(&self) -> Array<'_> {
        Array::from_slice(self.stored(), self.stored_shape().as_ref()).with_cache(&self.cache)
    }

    /// The view that kernels may write over.
    #[inline]
    pub(crate) fn lent(&mut self) -> Array<'_> {
        let shape = self.stored_shape();
        Array::lend(self.stored_mut(), shape.as_ref())
    }
}

impl<T: Element, S: Shape> Tensor<T, S> {
    /// A tensor of these elements, in row-major order.
    ///
    /// # Errors
    /// If `shape` contradicts `S`, or does not have as many elements.
    #[inline]
    pub fn from_vec(shape: S::Index, elements: Vec<T>) -> Result<Self> {
        Self::checked(shape.as_ref(), elements, &Site::library("from_vec"))
    }

    /// A tensor whose element at each index is `element(index)`, called in row-major order.
    ///
    /// # Errors
    /// If `shape` contradicts `S`, or is past the [allocation limit](crate::allocation_limit).
    pub fn from_fn<const R: usize>(
        shape: [usize; R],
        mut element: impl FnMut([usize; R]) -> T,
    ) -> Result<Self>
    where
        S: Shape<Index = [usize; R]>,
    {
        let mut index = [0; R];
        let next = || {
            let value = element(index);
            for (position, &size) in index.iter_mut().zip(&shape).rev() {
                *position += 1;
                if *position < size {
                    break;
                }
                *position = 0;
            }
            value
        };
        Self::generate(shape.as_ref(), next, &Site::library("from_fn"))
    }

    /// A tensor of zeros, or of `false`.
    ///
    /// # Errors
    /// As [`from_fn`](Self::from_fn).
    pub fn zeros(shape: S::Index) -> Result<Self> {
        Self::generate(shape.as_ref(), T::default, &Site::library("zeros"))
    }

    /// A tensor with `value` everywhere.
    ///
    /// # Errors
    /// As [`from_fn`](Self::from_fn).
    pub fn fill(shape: S::Index, value: T) -> Result<Self> {
        Self::generate(shape.as_ref(), || value, &Site::library("fill"))
    }

    /// A tensor of ones.
    ///
    /// # Errors
    /// As [`from_fn`](Self::from_fn).
    pub fn ones(shape: S::Index) -> Result<Self>
    where
        T: Number,
    {
        Self::generate(shape.as_ref(), || T::__ONE, &Site::library("ones"))
    }

    /// A copy of the elements under another shape, whose axes are [`Dyn`](crate::Dyn).
    ///
    /// # Errors
    /// Unless `shape` has as many elements.
    pub fn reshape<I: Sizes>(&self, shape: I) -> Result<Tensor<T, I::Shape>> {
        Tensor::checked(shape.as_ref(), self.to_vec(), &Site::library("reshape"))
    }

    /// The same elements under another shape and another static shape, without a copy.
    ///
    /// # Errors
    /// If `shape` contradicts `To`, or does not have as many elements.
    pub fn into_shape<To: Shape>(self, shape: To::Index) -> Result<Tensor<T, To>> {
        Tensor::checked(shape.as_ref(), self.into_vec(), &Site::library("into_shape"))
    }

    /// The tensor of the same shape whose elements are `function` of these.
    pub fn map<U: Element>(&self, function: impl FnMut(T) -> U) -> Tensor<U, S> {
        self.with_elements(self.as_slice().iter().copied().map(function).collect())
    }

    /// A tensor of the same shape. Panics unless there are as many elements.
    fn with_elements<U: Element>(&self, elements: Vec<U>) -> Tensor<U, S> {
        Tensor::from_vec(self.shape(), elements).expect("one element for each")
    }

    fn generate(sizes: &[usize], next: impl FnMut() -> T, site: &Site) -> Result<Self> {
        S::STATIC.require(sizes, site)?;
        let len = element_count(T::DTYPE, sizes).ok_or_else(|| too_large(T::DTYPE, sizes, site))?;
        let mut elements = vec_with_capacity(len, site)?;
        elements.resize_with(len, next);
        Self::checked(sizes, elements, site)
    }

    /// The elements in row-major order.
    #[inline]
    pub fn as_slice(&self) -> &[T] {
        self.stored()
    }

    /// The elements in row-major order, to change.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        self.stored_mut()
    }

    /// A copy of the elements in row-major order.
    pub fn to_vec(&self) -> Vec<T> {
        self.as_slice().to_vec()
    }

    /// The elements in row-major order, without a copy.
    pub fn into_vec(self) -> Vec<T> {
        self.array.into_inner().into_raw_vec_and_offset().0
    }

    /// The only element.
    ///
    /// # Panics
    /// Unless there is exactly one, as there always is at rank 0.
    #[track_caller]
    pub fn item(&self) -> T {
        match self.as_slice() {
            [item] => *item,
            _ => panic!("`item` needs one element, but the shape is {:?}", self.shape()),
        }
    }

    /// An ndarray view of the elements.
    pub fn view(&self) -> ArrayView<'_, T, S::Ix> {
        self.array.view()
    }

    /// An ndarray view of the elements, to change.
    pub fn view_mut(&mut self) -> ArrayViewMut<'_, T, S::Ix> {
        self.cache.clear();
        self.array.view_mut()
    }

    /// The ndarray array, without a copy.
    pub fn into_array(self) -> ndarray::Array<T, S::Ix> {
        self.array.into_inner()
    }
}

#[cold]
fn blank_array(dtype: DType, sizes: &[usize]) -> Array<'static> {
    let sizes: ArrayVec<_, MAX_RANK> = sizes.iter().map(|&size| size as i64).collect();
    Array::blank(dtype, &sizes)
}

#[cold]
fn too_large(dtype: DType, sizes: &[usize], site: &Site) -> Error {
    let predicate = format!("would make {}{sizes:?}, which is too large to address", dtype.name());
    Error::at(site, ErrorKind::Memory, predicate)
}

#[cold]
fn wrong_count(dtype: DType, sizes: &[usize], given: usize, site: &Site) -> Error {
    let Some(needed) = element_count(dtype, sizes) else { return too_large(dtype, sizes, site) };
    let predicate = format!("needs {needed} elements for the shape {sizes:?}, but has {given}");
    Error::at(site, ErrorKind::Shape, predicate)
}

impl<T: Storage, S: Shape> Clone for Tensor<T, S> {
    fn clone(&self) -> Self {
        Self { array: self.array.clone(), cache: WeightCache::default() }
    }
}

/// Zeros, with size 0 along each [`Dyn`](crate::Dyn) axis.
///
/// # Panics
/// If a static shape is past the [allocation limit](crate::allocation_limit).
impl<T: Element, S: Shape> Default for Tensor<T, S> {
    fn default() -> Self {
        let sizes: ArrayVec<_, MAX_RANK> =
            S::STATIC.0.iter().map(|size| size.unwrap_or(0)).collect();
        Self::generate(&sizes, T::default, &Site::library("default"))
            .unwrap_or_else(|error| panic!("{error}"))
    }
}

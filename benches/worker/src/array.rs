//! Inputs and outputs, in a form that belongs to no peer.

use anyhow::{Context, Result, ensure};
use safetensors::tensor::{Dtype, Metadata, TensorView};
use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

/// A type of element that workloads use.
pub trait Element: bytemuck::Pod {
    /// Its name in a safetensors file.
    const DTYPE: Dtype;
}

macro_rules! elements {
    ($($ty:ty => $dtype:ident),*) => {$(
        impl Element for $ty {
            const DTYPE: Dtype = Dtype::$dtype;
        }
    )*};
}
elements!(f32 => F32, f64 => F64, u8 => U8, i32 => I32, u32 => U32, i64 => I64);

/// Row-major elements and their shape.
pub struct Array<T> {
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The elements.
    pub data: Vec<T>,
}

impl<T: Element> Array<T> {
    /// Reads one tensor of a safetensors file. The rest stays on disk, out of the peak memory.
    pub fn read(path: &Path, name: &str) -> Result<Self> {
        let mut file = File::open(path).with_context(|| path.display().to_string())?;
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let mut header = vec![0; u64::from_le_bytes(length).try_into()?];
        file.read_exact(&mut header)?;
        let header: Metadata = serde_json::from_slice(&header)?;
        let info = header.info(name).with_context(|| format!("there is no input `{name}`"))?;
        ensure!(info.dtype == T::DTYPE, "`{name}` is {}, not {}", info.dtype, T::DTYPE);
        let mut data = bytemuck::zeroed_vec(info.shape.iter().product());
        file.seek_relative(info.data_offsets.0.try_into()?)?;
        file.read_exact(bytemuck::cast_slice_mut(&mut data))?;
        Ok(Self { shape: info.shape.clone(), data })
    }
}

/// One result, copied for checking.
pub struct Output {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Output {
    /// Copies row-major elements.
    pub fn new<T: Element>(shape: &[usize], data: &[T]) -> Self {
        Self { dtype: T::DTYPE, shape: shape.to_vec(), bytes: bytemuck::cast_slice(data).to_vec() }
    }
}

pub(crate) fn save(outputs: &[Output], path: &Path) -> Result<()> {
    let mut views = Vec::new();
    for (i, Output { dtype, shape, bytes }) in outputs.iter().enumerate() {
        views.push((i.to_string(), TensorView::new(*dtype, shape.clone(), bytes)?));
    }
    Ok(safetensors::serialize_to_file(views, None, path)?)
}

/// What a timed call may return: tensors, scalars, and tuples, arrays and `Vec`s of them.
///
/// `Peer` is any type of the peer's crate, which lets it implement this for a library's tensors.
pub trait Outputs<Peer> {
    /// Its tensors, in the reference's order.
    fn outputs(&self) -> Result<Vec<Output>>;
}

impl Outputs<()> for f32 {
    fn outputs(&self) -> Result<Vec<Output>> {
        Ok(vec![Output::new(&[], &[*self])])
    }
}

impl<T: Element> Outputs<()> for Array<T> {
    fn outputs(&self) -> Result<Vec<Output>> {
        Ok(vec![Output::new(&self.shape, &self.data)])
    }
}

fn flatten(parts: impl IntoIterator<Item = Result<Vec<Output>>>) -> Result<Vec<Output>> {
    Ok(parts.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

impl<P, T: Outputs<P>> Outputs<(P,)> for Vec<T> {
    fn outputs(&self) -> Result<Vec<Output>> {
        flatten(self.iter().map(T::outputs))
    }
}

impl<P, T: Outputs<P>, const N: usize> Outputs<(P,)> for [T; N] {
    fn outputs(&self) -> Result<Vec<Output>> {
        flatten(self.iter().map(T::outputs))
    }
}

macro_rules! tuples {
    ($(($($i:tt $part:ident $peer:ident),*))*) => {$(
        impl<$($peer, $part: Outputs<$peer>),*> Outputs<($($peer,)*)> for ($($part,)*) {
            fn outputs(&self) -> Result<Vec<Output>> {
                flatten([$(self.$i.outputs()),*])
            }
        }
    )*};
}
tuples! {
    (0 A P, 1 B Q)
    (0 A P, 1 B Q, 2 C R)
    (0 A P, 1 B Q, 2 C R, 3 D S)
    (0 A P, 1 B Q, 2 C R, 3 D S, 4 E T)
}

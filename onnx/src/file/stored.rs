//! A constant tensor's bytes, wherever the file keeps them.

use super::{DType, proto};
use crate::error::{Result, quoted, refusal, require};
use crate::scalar::Scalar;
use half::{bf16, f16};
use prost::bytes::Bytes;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path};

/// Little-endian elements in row-major order.
#[derive(Clone)]
pub struct Stored {
    pub dtype: DType,
    pub sizes: Vec<usize>,
    pub bytes: Bytes,
}

impl Stored {
    /// `folder` is the model's, in which its external data lies.
    pub fn read(tensor: &proto::Tensor, folder: &Path) -> Result<Self> {
        let dtype = DType::from_onnx(tensor.element.into())?;
        let sizes: Option<Vec<usize>> = tensor.sizes.iter().map(|&n| n.try_into().ok()).collect();
        let sizes = sizes.ok_or_else(|| refusal!("a tensor has a negative size"))?;
        // The other sizes of an empty tensor must multiply too, since its strides do.
        let spanned = sizes.iter().try_fold(dtype.width(), |all, &n| all.checked_mul(n.max(1)));
        require!(spanned.is_some_and(|n| n <= isize::MAX as usize), "a tensor is too large");
        let len = sizes.iter().product::<usize>() * dtype.width();
        let bytes = match tensor.is_external {
            true => read_external(tensor, folder, len)?,
            false if tensor.raw.is_empty() => listed_bytes(tensor, dtype).into(),
            false => tensor.raw.clone(),
        };
        let name = quoted(&tensor.name);
        require!(bytes.len() == len, "{name} has {} bytes, but its shape needs {len}", bytes.len());
        Ok(Self { dtype, sizes, bytes })
    }

    pub fn len(&self) -> usize {
        self.sizes.iter().product()
    }

    /// `None` unless they are floats of at most 32 bits.
    pub fn floats(&self) -> Option<Vec<f32>> {
        let halves = self.bytes.as_chunks().0.iter().copied();
        Some(match self.dtype {
            DType::F32 => {
                self.bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
            }
            DType::F16 => halves.map(|bytes| f16::from_le_bytes(bytes).into()).collect(),
            DType::BF16 => halves.map(|bytes| bf16::from_le_bytes(bytes).into()).collect(),
            _ => return None,
        })
    }

    /// `None` if one is a `u64` that no `i64` holds.
    pub fn elements(&self) -> Option<Vec<Scalar>> {
        let element = |bytes: &[u8]| {
            let mut word = [0; 8];
            word[..bytes.len()].copy_from_slice(bytes);
            let (bits, unused) = (u64::from_le_bytes(word), 64 - 8 * bytes.len());
            Some(match self.dtype {
                DType::F16 => Scalar::Float(f16::from_bits(bits as u16).into()),
                DType::BF16 => Scalar::Float(bf16::from_bits(bits as u16).into()),
                DType::F32 => Scalar::Float(f32::from_bits(bits as u32).into()),
                DType::F64 => Scalar::Float(f64::from_bits(bits)),
                DType::Bool => Scalar::Int((bits != 0).into()),
                dtype if dtype.is_signed() => Scalar::Int((bits << unused) as i64 >> unused),
                _ => Scalar::Int(bits.try_into().ok()?),
            })
        };
        self.bytes.chunks_exact(self.dtype.width()).map(element).collect()
    }
}

fn listed_bytes(tensor: &proto::Tensor, dtype: DType) -> Vec<u8> {
    let low_bytes = |bits: u64| bits.to_le_bytes().into_iter().take(dtype.width());
    match dtype {
        DType::F32 => tensor.floats.iter().flat_map(|x| x.to_le_bytes()).collect(),
        DType::F64 => tensor.doubles.iter().flat_map(|x| x.to_le_bytes()).collect(),
        DType::I64 => tensor.int64s.iter().flat_map(|x| x.to_le_bytes()).collect(),
        DType::U32 | DType::U64 => tensor.uint64s.iter().copied().flat_map(low_bytes).collect(),
        _ => tensor.int32s.iter().flat_map(|&x| low_bytes(x as u64)).collect(),
    }
}

fn read_external(tensor: &proto::Tensor, folder: &Path, len: usize) -> Result<Bytes> {
    let entry = |key: &str| tensor.external.iter().find(|e| e.key == key).map(|e| &*e.value);
    let location = entry("location").unwrap_or_default();
    let number = |key: &str, default: u64| {
        let parsed = entry(key).map_or(Ok(default), str::parse);
        parsed.map_err(|_| refusal!("the {key} in {} is not a number", quoted(location)))
    };
    let (offset, length) = (number("offset", 0)?, number("length", len as u64)?);
    let mut file = open_within(folder, location)
        .map_err(|cause| refusal!("the external data {}: {cause}", quoted(location)))?;
    let is_inside = offset.saturating_add(length) <= file.metadata()?.len();
    require!(is_inside, "the external data {} is cut short", quoted(location));
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// Opens a file in `folder` or below it. A link must not lead out of it either.
fn open_within(folder: &Path, location: &str) -> Result<File> {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    require!(Path::new(location).components().all(is_plain), "it is outside the model's folder");
    let (root, path) = (folder.join(".").canonicalize()?, folder.join(location).canonicalize()?);
    require!(
        path.starts_with(root),
        "it is a link that leaves the model's folder; copy both files into one folder"
    );
    require!(path.is_file(), "it is not a regular file");
    Ok(File::open(path)?)
}

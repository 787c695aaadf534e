//! The JSON of a header, checked against the format's rules.
//!
//! The `safetensors` crate has types for it, but they would add `serde_derive` to every clean build.
//! The importer writes its files with that crate, so its tests compare the two.

use crate::files::safetensors::DTYPES;
use serde_core::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

pub(super) const METADATA: &str = "__metadata__";

/// What a header says, which is consistent in itself.
#[derive(Default)]
pub(super) struct Header {
    pub metadata: BTreeMap<String, String>,
    pub tensors: Vec<(String, Declared)>,
    /// The tensors' data covers this many bytes, without a gap or an overlap.
    pub data_len: u64,
}

/// One tensor of a header.
#[derive(Default)]
pub(super) struct Declared {
    /// The format's name for its element type, which need not be one of ours.
    pub dtype: String,
    pub shape: Vec<usize>,
    /// Its first byte and its end, counted from the end of the header.
    pub offsets: [u64; 2],
}

impl Declared {
    /// Whether its offsets span as many bytes as its shape needs. A tensor whose type is not ours is
    /// never read, so any length will do.
    fn has_right_length(&self) -> bool {
        let Some(given) = self.offsets[1].checked_sub(self.offsets[0]) else { return false };
        DTYPES.iter().find(|(name, _)| *name == self.dtype).is_none_or(|(_, dtype)| {
            let times = |bytes: u64, &size: &usize| bytes.saturating_mul(size as u64);
            self.shape.iter().fold(dtype.width() as u64, times) == given
        })
    }
}

/// Reads the value of a field, which must not have had one.
fn read_once<'de, T: Deserialize<'de>, A: MapAccess<'de>>(
    map: &mut A,
    name: &'static str,
    field: &mut Option<T>,
) -> Result<(), A::Error> {
    field.replace(map.next_value()?).map_or(Ok(()), |_| Err(Error::duplicate_field(name)))
}

impl<'de> Visitor<'de> for Header {
    type Value = Self;

    fn expecting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut metadata = None::<Option<_>>;
        while let Some(key) = map.next_key::<String>()? {
            if key == METADATA {
                read_once(&mut map, METADATA, &mut metadata)?;
                continue;
            }
            let tensor: Declared = map
                .next_value()
                .map_err(|cause| Error::custom(format_args!("`{key}`: {cause}")))?;
            if !tensor.has_right_length() {
                let Declared { dtype, shape, offsets } = tensor;
                return Err(Error::custom(format_args!(
                    "`{key}` is {dtype}{shape:?}, which does not fit its offsets {offsets:?}"
                )));
            }
            self.tensors.push((key, tensor));
        }
        let tensors = self.tensors.iter();
        let mut extents =
            Vec::from_iter(tensors.map(|(key, own)| (own.offsets[0], own.offsets[1], key)));
        extents.sort_unstable();
        for (start, end, key) in extents {
            let due = std::mem::replace(&mut self.data_len, end);
            if start != due {
                return Err(Error::custom(format_args!(
                    "`{key}` is at offset {start}, and not {due}"
                )));
            }
        }
        Ok(Self { metadata: metadata.flatten().unwrap_or_default(), ..self })
    }
}

impl<'de> Visitor<'de> for Declared {
    type Value = Self;

    fn expecting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("an object with `dtype`, `shape` and `data_offsets`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let (mut dtype, mut shape, mut offsets) = (None, None, None);
        while let Some(name) = map.next_key::<String>()? {
            match &name[..] {
                "dtype" => read_once(&mut map, "dtype", &mut dtype)?,
                "shape" => read_once(&mut map, "shape", &mut shape)?,
                "data_offsets" => read_once(&mut map, "data_offsets", &mut offsets)?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(Self {
            dtype: dtype.ok_or_else(|| Error::missing_field("dtype"))?,
            shape: shape.ok_or_else(|| Error::missing_field("shape"))?,
            offsets: offsets.ok_or_else(|| Error::missing_field("data_offsets"))?,
        })
    }
}

impl<'de> Deserialize<'de> for Header {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Deserialize<'de> for Declared {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

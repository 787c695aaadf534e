//! A string of bytes.

use crate::{Dyn, Tensor};
use std::fmt;
use std::ops::{Deref, DerefMut};

/// A raw record, or one value of a `bytes_list`. A graph function takes `&Bytes` as a `u8[?]`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(Vec<u8>);

impl Bytes {
    /// The bytes.
    #[inline]
    pub fn as_slice(&self) -> &[u8] {
        &self.0
    }

    /// The bytes, without a copy.
    pub fn into_vec(self) -> Vec<u8> {
        self.0
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl AsRef<[u8]> for Bytes {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

macro_rules! from {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<$($generics)*> From<$ty> for Bytes {
            #[inline]
            fn from(bytes: $ty) -> Self {
                Self(bytes.into())
            }
        }
    )*};
}

from! {
    [] Vec<u8>, [] &[u8], [] String, [] &str, [const N: usize] [u8; N], [const N: usize] &[u8; N],
    [S: crate::Shape] Tensor<u8, S>
}

impl FromIterator<u8> for Bytes {
    fn from_iter<I: IntoIterator<Item = u8>>(bytes: I) -> Self {
        Self(Vec::from_iter(bytes))
    }
}

impl From<Bytes> for Vec<u8> {
    fn from(bytes: Bytes) -> Self {
        bytes.0
    }
}

impl From<Bytes> for Tensor<u8, (Dyn,)> {
    fn from(bytes: Bytes) -> Self {
        bytes.0.into()
    }
}

/// Prints as a byte string, abridged if it is long.
impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 64;
        write!(f, "b\"{}\"", self[..self.len().min(SHOWN)].escape_ascii())?;
        if self.len() > SHOWN { write!(f, "... ({} bytes)", self.len()) } else { Ok(()) }
    }
}

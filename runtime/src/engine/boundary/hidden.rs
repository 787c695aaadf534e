//! The sizes of a struct that are in no field's shape, such as a number of heads.
//!
//! A graph holds each of them as one more `dim<N>` field. In Rust they are in the field `_sizes`,
//! which is empty if all of them are static. Files have only what `_sizes` stores.

use super::containers::visit_size;
use super::field::Field;
use super::tree::{Supplier, Surveyor, Tree, Visitor};
use crate::engine::{Error, ErrorKind, Result};
use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;

/// The type of a `_sizes` field. Its bounds let users derive the usual traits.
pub trait HiddenSizes: Tree + Copy + Debug + Default + Ord + Hash + Send + Sync + Serde {
    /// One for each hidden size, or none if all are static.
    fn stored(&self) -> &[Option<usize>];
    /// The same, mutably.
    fn stored_mut(&mut self) -> &mut [Option<usize>];
}

/// What `serde` needs, if that feature is on.
#[cfg(feature = "serde")]
pub trait Serde: serde::Serialize + serde::de::DeserializeOwned {}
#[cfg(feature = "serde")]
impl<T: serde::Serialize + serde::de::DeserializeOwned> Serde for T {}
/// What `serde` needs, if that feature is on.
#[cfg(not(feature = "serde"))]
pub trait Serde {}
#[cfg(not(feature = "serde"))]
impl<T> Serde for T {}

impl<T: Send + Sync> HiddenSizes for PhantomData<T> {
    fn stored(&self) -> &[Option<usize>] {
        &[]
    }

    fn stored_mut(&mut self) -> &mut [Option<usize>] {
        &mut []
    }
}

impl<const N: usize> HiddenSizes for [Option<usize>; N]
where
    Self: Default + Serde,
{
    fn stored(&self) -> &[Option<usize>] {
        self
    }

    fn stored_mut(&mut self) -> &mut [Option<usize>] {
        self
    }
}

/// The `_sizes` field, with the traversals that [`Field`] has.
#[derive(Clone, Copy, Debug)]
pub struct HiddenField<const N: usize> {
    field: Field,
    /// The name of each size, and its value if it is static.
    sizes: [(&'static str, Option<usize>); N],
}

impl Field {
    /// Marks the field as the one that stands for these hidden sizes.
    #[inline]
    pub const fn hidden<const N: usize>(
        self,
        sizes: [(&'static str, Option<usize>); N],
    ) -> HiddenField<N> {
        HiddenField { field: self.size(), sizes }
    }
}

impl<const N: usize> HiddenField<N> {
    /// Passes the sizes to `visitor`.
    pub fn visit<'a, T: HiddenSizes>(
        self,
        value: &'a T,
        visitor: &mut dyn Visitor<'a>,
    ) -> Result<()> {
        if !visitor.is_call() {
            return self.field.visit(value, visitor);
        }
        self.field.open(visitor);
        for (position, (name, known)) in self.sizes.into_iter().enumerate() {
            let size = known.or_else(|| value.stored()[position]).ok_or_else(|| {
                let predicate = format!(
                    "needs the size `{name}`, which is `Dyn` and which no tensor shows: \
                     set `_sizes[{position}]` of its struct, or give it a static type"
                );
                Error::at(visitor.site(), ErrorKind::Shape, predicate)
            })?;
            visit_size(size, visitor)?;
        }
        self.field.close(visitor)
    }

    /// Sizes cross as copies, so this is `visit`.
    pub fn lend<'a, T: HiddenSizes>(
        self,
        value: &'a mut T,
        visitor: &mut dyn Visitor<'a>,
    ) -> Result<()> {
        self.visit(value, visitor)
    }

    /// Makes the field's value.
    pub fn build<T: HiddenSizes>(self, supplier: &mut dyn Supplier<'_>) -> Result<T> {
        let mut sizes = [None; N];
        if supplier.is_call() {
            for size in &mut sizes {
                *size = Some(usize::__build(supplier)?);
            }
        } else {
            sizes = self.field.build(supplier)?;
        }
        for ((name, known), found) in self.sizes.into_iter().zip(sizes) {
            if let Some((known, found)) = known.zip(found).filter(|(known, found)| known != found) {
                let predicate = format!("needs the size `{name}` to be {known}, but it is {found}");
                return Err(Error::at(supplier.site(), ErrorKind::Shape, predicate));
            }
        }
        let mut value = T::default();
        value.stored_mut().iter_mut().zip(sizes).for_each(|(stored, size)| *stored = size);
        Ok(value)
    }

    /// Replaces the field's value.
    pub fn store<T: HiddenSizes>(
        self,
        value: &mut T,
        supplier: &mut dyn Supplier<'_>,
    ) -> Result<()> {
        self.build(supplier).map(|built| *value = built)
    }

    /// Surveys the sizes that a file may have, even if they are static and so only compared.
    pub fn survey_at<Owner, T>(self, _: fn(&Owner) -> &T, surveyor: &mut dyn Surveyor) {
        self.field.survey::<[Option<usize>; N]>(surveyor);
    }
}

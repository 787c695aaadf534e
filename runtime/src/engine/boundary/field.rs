//! Traversing one field, and the macro that implements [`Tree`] for a struct.

use super::list::FieldRole;
use super::tree::{Rows, Step, Supplier, Surveyor, Tree, Visitor};
use crate::engine::Result;

/// A field of a struct, with a method for each of [`Tree`]'s traversals.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    step: Step,
    packed: bool,
}

impl Field {
    /// A whole argument or result, which may be [`packed`](Self::packed).
    #[inline]
    pub(super) const fn whole(packed: bool) -> Self {
        Self { step: Step::Index(0), packed }
    }

    /// A field with one of these names in files.
    #[inline]
    pub const fn new(keys: &'static [&'static str]) -> Self {
        Self { step: Step::Field { keys, role: FieldRole::Data }, packed: false }
    }

    /// An element of a tuple, array or `Vec`.
    #[inline]
    pub(super) const fn index(index: usize) -> Self {
        Self { step: Step::Index(index), packed: false }
    }

    /// Changes nothing. It lets the macro give every field at least one mode.
    #[inline]
    pub const fn plain(self) -> Self {
        self
    }

    /// Marks the field as a `#[buffer]`.
    #[inline]
    pub const fn buffer(self) -> Self {
        self.with_role(FieldRole::Buffer)
    }

    /// Marks the field as `#[frozen]`.
    #[inline]
    pub const fn frozen(self) -> Self {
        self.with_role(FieldRole::Frozen)
    }

    /// Marks the field as a `dim<N>`.
    #[inline]
    pub const fn size(self) -> Self {
        self.with_role(FieldRole::Size)
    }

    #[inline]
    const fn with_role(mut self, new: FieldRole) -> Self {
        if let Step::Field { role, .. } = &mut self.step {
            *role = new;
        }
        self
    }

    /// Makes the field cross as a list of one row, for code that does not know its type.
    #[inline]
    pub const fn packed(self) -> Self {
        Self { packed: true, ..self }
    }

    /// Passes the field's leaves to `visitor`.
    pub fn visit<'a, T: Tree>(self, value: &'a T, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        self.open(visitor);
        T::__visit(value, visitor)?;
        self.close(visitor)
    }

    /// Lends the field's leaves to `visitor`.
    pub fn lend<'a, T: Tree>(self, value: &'a mut T, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        self.open(visitor);
        T::__lend(value, visitor)?;
        self.close(visitor)
    }

    /// Makes the field's value. Inlined, nested structs would make one function that is slow to compile.
    #[inline(never)]
    pub fn build<T: Tree>(self, supplier: &mut dyn Supplier<'_>) -> Result<T> {
        self.unpack(supplier)?;
        let value = T::__build(supplier)?;
        supplier.leave(self.step);
        Ok(value)
    }

    /// Replaces the field's leaves.
    pub fn store<T: Tree>(self, value: &mut T, supplier: &mut dyn Supplier<'_>) -> Result<()> {
        self.unpack(supplier)?;
        T::__store(value, supplier)?;
        supplier.leave(self.step);
        Ok(())
    }

    /// Tells `surveyor` which leaves a field of type `T` needs.
    pub(super) fn survey<T: Tree>(self, surveyor: &mut dyn Surveyor) {
        surveyor.enter(self.step);
        T::__survey(surveyor);
        surveyor.leave(self.step);
    }

    /// As `survey`, with the type taken from an accessor, since the macro cannot name it.
    pub fn survey_at<Owner, T: Tree>(self, _: fn(&Owner) -> &T, surveyor: &mut dyn Surveyor) {
        self.survey::<T>(surveyor);
    }

    pub(super) fn open(self, visitor: &mut dyn Visitor<'_>) {
        visitor.enter(self.step);
        if self.packed {
            visitor.open_list(Rows::Exactly(1));
        }
    }

    pub(super) fn close(self, visitor: &mut dyn Visitor<'_>) -> Result<()> {
        if self.packed {
            visitor.close_list(1)?;
        }
        visitor.leave(self.step);
        Ok(())
    }

    fn unpack(self, supplier: &mut dyn Supplier<'_>) -> Result<()> {
        supplier.enter(self.step);
        if self.packed {
            supplier.rows(Rows::Exactly(1))?;
        }
        Ok(())
    }
}

/// Implements [`Tree`] for a graph struct. Each field has its keys, then one or more of the modes
/// `plain`, `buffer`, `frozen`, `size`, `packed` and `hidden(sizes)`.
#[doc(hidden)]
#[macro_export]
macro_rules! __tree {
    (impl[$($generics:tt)*] $name:ident[$($arguments:tt)*] {
        $($field:tt: $($key:literal)|+ $($mode:ident $(($sizes:expr))?)+),* $(,)?
    }) => {
        // The methods are `#[inline]` so that those a program never uses make no machine code.
        #[allow(deprecated, unused_variables)]
        impl<$($generics)*> $crate::Tree for $name<$($arguments)*> {
            #[inline]
            fn __visit<'__a>(
                __this: &'__a Self,
                __walk: &mut dyn $crate::engine::Visitor<'__a>,
            ) -> $crate::engine::Result<()> {
                $($crate::engine::Field::new(&[$($key),+])$(.$mode($($sizes)?))+.visit(&__this.$field, __walk)?;)*
                ::core::result::Result::Ok(())
            }

            #[inline]
            fn __lend<'__a>(
                __this: &'__a mut Self,
                __walk: &mut dyn $crate::engine::Visitor<'__a>,
            ) -> $crate::engine::Result<()> {
                $($crate::engine::Field::new(&[$($key),+])$(.$mode($($sizes)?))+.lend(&mut __this.$field, __walk)?;)*
                ::core::result::Result::Ok(())
            }

            #[inline]
            fn __build(__walk: &mut dyn $crate::engine::Supplier<'_>) -> $crate::engine::Result<Self> {
                ::core::result::Result::Ok(Self {
                    $($field: $crate::engine::Field::new(&[$($key),+])$(.$mode($($sizes)?))+.build(__walk)?,)*
                })
            }

            #[inline]
            fn __store(
                __this: &mut Self,
                __walk: &mut dyn $crate::engine::Supplier<'_>,
            ) -> $crate::engine::Result<()> {
                $($crate::engine::Field::new(&[$($key),+])$(.$mode($($sizes)?))+.store(&mut __this.$field, __walk)?;)*
                ::core::result::Result::Ok(())
            }

            #[inline]
            fn __survey(__walk: &mut dyn $crate::engine::Surveyor) {
                $($crate::engine::Field::new(&[$($key),+])$(.$mode($($sizes)?))+.survey_at(|__this: &Self| &__this.$field, __walk);)*
            }
        }
    };
}

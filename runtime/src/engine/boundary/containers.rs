//! [`Tree`] for tensors, scalars and Rust's own containers.

use super::field::Field;
use super::input_mut::BorrowedMut;
use super::results::{result, size_result, tensor};
use super::tree::{Rows, Supplier, Surveyor, Tree, Visitor};
use crate::engine::memory::{refusal, vec_with_capacity};
use crate::engine::{Array, Error, ErrorKind, Result};
use crate::{Element, Shape, Storage, Tensor};

const KEPT_ONLY_IF_LENT: &str = "only a leaf that was lent is kept";

impl<T: Storage, S: Shape> Tree for Tensor<T, S> {
    fn __visit<'a>(this: &'a Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        visitor.leaf(this.as_blank().unwrap_or_else(|| this.borrowed()))
    }

    fn __lend<'a>(this: &'a mut Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        visitor.leaf(this.lend())
    }

    fn __build(supplier: &mut dyn Supplier<'_>) -> Result<Self> {
        let array = supplier.leaf(T::DTYPE, S::STATIC)?.expect(KEPT_ONLY_IF_LENT);
        if supplier.is_call() {
            result(array, supplier.site())
        } else {
            tensor(array, supplier.site())
        }
    }

    fn __store(this: &mut Self, supplier: &mut dyn Supplier<'_>) -> Result<()> {
        let Some(array) = supplier.leaf(T::DTYPE, S::STATIC)? else { return Ok(()) };
        this.store(array, supplier.site())
    }

    fn __survey(surveyor: &mut dyn Surveyor) {
        surveyor.expect_leaf(T::DTYPE, S::STATIC);
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element> Tree for T {
    fn __visit<'a>(this: &'a Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        visitor.leaf(Array::scalar(this))
    }

    fn __lend<'a>(this: &'a mut Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        visitor.leaf(Array::lend(std::slice::from_mut(this), &[]))
    }

    fn __build(supplier: &mut dyn Supplier<'_>) -> Result<Self> {
        Ok(supplier.leaf(T::DTYPE, <()>::STATIC)?.expect(KEPT_ONLY_IF_LENT).item())
    }

    fn __store(this: &mut Self, supplier: &mut dyn Supplier<'_>) -> Result<()> {
        if let Some(array) = supplier.leaf(T::DTYPE, <()>::STATIC)? {
            *this = array.item();
        }
        Ok(())
    }

    fn __survey(surveyor: &mut dyn Surveyor) {
        surveyor.expect_leaf(T::DTYPE, <()>::STATIC);
    }
}

/// A `usize` crosses as a copy, since it is an `i64` inside graphs and files.
pub(super) fn visit_size(size: usize, visitor: &mut dyn Visitor<'_>) -> Result<()> {
    let site = visitor.site();
    let value = i64::try_from(size).map_err(|_| {
        let predicate = format!("needs a `usize` to fit an i64, but it is {size}");
        Error::at(site, ErrorKind::Value, predicate)
    })?;
    let copy = Array::scalar(&value).copied(site)?;
    visitor.leaf(copy)
}

impl Tree for usize {
    fn __visit<'a>(this: &'a Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        visit_size(*this, visitor)
    }

    fn __build(supplier: &mut dyn Supplier<'_>) -> Result<Self> {
        size_result(i64::__build(supplier)?, supplier.site())
    }

    fn __survey(surveyor: &mut dyn Surveyor) {
        i64::__survey(surveyor);
    }
}

/// The `_sizes` field of a struct whose hidden sizes are all static. It has no leaves.
impl<T> Tree for std::marker::PhantomData<T> {
    fn __visit<'a>(_: &'a Self, _: &mut dyn Visitor<'a>) -> Result<()> {
        Ok(())
    }

    fn __build(_: &mut dyn Supplier<'_>) -> Result<Self> {
        Ok(Self)
    }

    fn __survey(_: &mut dyn Surveyor) {}
}

impl<T: Tree> Tree for Option<T> {
    fn __visit<'a>(this: &'a Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        visit_rows(Rows::Optional, this, visitor, |_, value, visitor| T::__visit(value, visitor))
    }

    fn __lend<'a>(this: &'a mut Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        visit_rows(Rows::Optional, this, visitor, |_, value, visitor| T::__lend(value, visitor))
    }

    fn __build(supplier: &mut dyn Supplier<'_>) -> Result<Self> {
        (supplier.rows(Rows::Optional)? > 0).then(|| T::__build(supplier)).transpose()
    }

    fn __store(this: &mut Self, supplier: &mut dyn Supplier<'_>) -> Result<()> {
        match (supplier.rows(Rows::Optional)?, &mut *this) {
            (0, _) => *this = None,
            (_, Some(value)) => T::__store(value, supplier)?,
            (_, None) => *this = Some(T::__build(supplier)?),
        }
        Ok(())
    }

    fn __survey(surveyor: &mut dyn Surveyor) {
        if surveyor.expect_rows(Rows::Optional) > 0 {
            T::__survey(surveyor);
        }
    }
}

impl<T: Tree> Tree for Vec<T> {
    fn __visit<'a>(this: &'a Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        visit_rows(Rows::Any, this, visitor, Field::visit)
    }

    fn __lend<'a>(this: &'a mut Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        visit_rows(Rows::Any, this, visitor, Field::lend)
    }

    fn __build(supplier: &mut dyn Supplier<'_>) -> Result<Self> {
        build_all(Rows::Any, supplier)
    }

    fn __store(this: &mut Self, supplier: &mut dyn Supplier<'_>) -> Result<()> {
        let rows = supplier.rows(Rows::Any)?;
        this.truncate(rows);
        store_all(this, supplier)?;
        this.try_reserve(rows - this.len())
            .map_err(|_| refusal(rows.saturating_mul(size_of::<T>()), supplier.site()))?;
        extend(this, rows, supplier)
    }

    fn __survey(surveyor: &mut dyn Surveyor) {
        survey_all::<T>(Rows::Any, surveyor);
    }
}

impl<T: Tree, const N: usize> Tree for [T; N] {
    fn __visit<'a>(this: &'a Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        visit_rows(Rows::Exactly(N), this, visitor, Field::visit)
    }

    fn __lend<'a>(this: &'a mut Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        visit_rows(Rows::Exactly(N), this, visitor, Field::lend)
    }

    fn __build(supplier: &mut dyn Supplier<'_>) -> Result<Self> {
        let elements = build_all(Rows::Exactly(N), supplier)?;
        Ok(elements.try_into().ok().expect("the supplier checked the length"))
    }

    fn __store(this: &mut Self, supplier: &mut dyn Supplier<'_>) -> Result<()> {
        supplier.rows(Rows::Exactly(N))?;
        store_all(this, supplier)
    }

    fn __survey(surveyor: &mut dyn Surveyor) {
        survey_all::<T>(Rows::Exactly(N), surveyor);
    }
}

/// Visits a list, whose rows may be shared or mutable references.
fn visit_rows<'a, Row>(
    allowed: Rows,
    rows: impl IntoIterator<Item = Row, IntoIter: ExactSizeIterator>,
    visitor: &mut dyn Visitor<'a>,
    visit: impl Fn(Field, Row, &mut dyn Visitor<'a>) -> Result<()>,
) -> Result<()> {
    let rows = rows.into_iter();
    let count = rows.len();
    visitor.open_list(allowed);
    for (index, row) in rows.enumerate() {
        visit(Field::index(index), row, visitor)?;
    }
    visitor.close_list(count)
}

fn build_all<T: Tree>(allowed: Rows, supplier: &mut dyn Supplier<'_>) -> Result<Vec<T>> {
    let rows = supplier.rows(allowed)?;
    let mut elements = vec_with_capacity(rows, supplier.site())?;
    extend(&mut elements, rows, supplier)?;
    Ok(elements)
}

fn extend<T: Tree>(
    elements: &mut Vec<T>,
    rows: usize,
    supplier: &mut dyn Supplier<'_>,
) -> Result<()> {
    for index in elements.len()..rows {
        elements.push(Field::index(index).build(supplier)?);
    }
    Ok(())
}

fn store_all<T: Tree>(elements: &mut [T], supplier: &mut dyn Supplier<'_>) -> Result<()> {
    for (index, element) in elements.iter_mut().enumerate() {
        Field::index(index).store(element, supplier)?;
    }
    Ok(())
}

fn survey_all<T: Tree>(allowed: Rows, surveyor: &mut dyn Surveyor) {
    for index in 0..surveyor.expect_rows(allowed) {
        Field::index(index).survey::<T>(surveyor);
    }
}

/// Implements `Tree` for the tuple of the bracketed elements, then for each longer one.
macro_rules! tuples {
    ([$($T:ident $index:tt)*] $($Next:ident $next:tt $($rest:tt)*)?) => {
        #[allow(unused_variables)]
        impl<$($T: Tree),*> Tree for ($($T,)*) {
            fn __visit<'a>(this: &'a Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
                $(Field::index($index).visit(&this.$index, visitor)?;)*
                Ok(())
            }

            fn __lend<'a>(this: &'a mut Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
                $(Field::index($index).lend(&mut this.$index, visitor)?;)*
                Ok(())
            }

            fn __build(supplier: &mut dyn Supplier<'_>) -> Result<Self> {
                Ok(($(Field::index($index).build::<$T>(supplier)?,)*))
            }

            fn __store(this: &mut Self, supplier: &mut dyn Supplier<'_>) -> Result<()> {
                $(Field::index($index).store(&mut this.$index, supplier)?;)*
                Ok(())
            }

            fn __survey(surveyor: &mut dyn Surveyor) {
                $(Field::index($index).survey::<$T>(surveyor);)*
            }
        }

        tuples!(@longer [$($T $index)*] $($Next $next $($rest)*)?);
    };
    (@longer [$($done:tt)*]) => {};
    (@longer [$($done:tt)*] $Next:ident $next:tt $($rest:tt)*) => {
        tuples!([$($done)* $Next $next] $($rest)*);
    };
}

tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);

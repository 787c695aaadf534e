//! `&mut` arguments: lent to kernels for the call, and brought up to date after it.

use super::field::Field;
use super::items::{Items, Unpacker, collect};
use super::list::{Item, List, Value};
use super::queue::{Queue, Spares};
use super::tree::Tree;
use crate::engine::array::Layout;
use crate::engine::memory::vec_with_capacity;
use crate::engine::{Array, Result, Site};

thread_local! {
    static SPARES: Spares<Mark> = const { Spares::new(Vec::new()) };
}

/// Remembers which memory was lent at each position.
pub struct Loan(Queue<Mark>);

enum Mark {
    Memory {
        address: usize,
        layout: Layout,
    },
    List(Vec<Mark>),
    /// A copy was lent, as for a `usize`.
    Copy,
}

/// The final leaves of a lent value. It borrows nothing, so it can be stored into that value.
pub struct Update(Items<'static>);

/// The leaves of `value`, which kernels may overwrite.
pub fn lend<'a, T: Tree>(value: &'a mut T, site: &Site) -> Result<(Items<'a>, Loan)> {
    Loan::of(collect(site, |visitor| T::__lend(value, visitor))?, site)
}

/// As [`lend`], as one list of one row.
pub fn lend_packed<'a, T: Tree>(value: &'a mut T, site: &Site) -> Result<(Items<'a>, Loan)> {
    Loan::of(collect(site, |visitor| Field::PACKED.lend(value, visitor))?, site)
}

/// Brings a lent value up to date. After a failure some of its tensors may be new and others old.
pub fn store<T: Tree>(value: &mut T, update: Update, site: &Site) -> Result<()> {
    T::__store(value, &mut Unpacker { items: update.0, site })
}

/// As [`store`], after [`lend_packed`].
pub fn store_packed<T: Tree>(value: &mut T, update: Update, site: &Site) -> Result<()> {
    Field::PACKED.store(value, &mut Unpacker { items: update.0, site })
}

impl Loan {
    fn of<'a>(items: Items<'a>, site: &Site) -> Result<(Items<'a>, Self)> {
        let mut marks = Queue::new(&SPARES);
        marks.reserve(items.iter().len(), site)?;
        for item in items.iter() {
            marks.entries.push_back(Mark::of(item, site)?);
        }
        Ok((items, Self(marks)))
    }

    /// Ends the loan, given the value's leaves as the call left them.
    pub fn settle<const N: usize>(self, finals: [Item<'_>; N], site: &Site) -> Result<Update> {
        self.settle_all(&mut finals.into_iter(), site)
    }

    fn settle_all(self, finals: &mut dyn Iterator<Item = Item<'_>>, site: &Site) -> Result<Update> {
        let mut items = Items::new();
        for (position, item) in finals.enumerate() {
            items.push(detach(item, self.0.entries.get(position), site)?, site)?;
        }
        Ok(Update(items))
    }
}

impl Mark {
    fn of(item: &Item<'_>, site: &Site) -> Result<Self> {
        Ok(match &item.value {
            Value::Array(array) if array.is_lent() => {
                Self::Memory { address: array.data().addr().get(), layout: *array.layout() }
            }
            Value::List(list) => {
                let mut marks = vec_with_capacity(list.items().len(), site)?;
                for item in list.items() {
                    marks.push(Self::of(item, site)?);
                }
                Self::List(marks)
            }
            _ => Self::Copy,
        })
    }

    /// Whether `array` is just what was lent here, whatever has been written to it since.
    fn is(&self, array: &Array<'_>) -> bool {
        matches!(self, Self::Memory { address, layout } if *address == array.data().addr().get()
            && layout.sizes() == array.shape()
            && array.layout().is_row_major())
    }
}

/// Frees a final leaf from every borrow. Storing begins only when all are free, since one may be a
/// view of another's tensor.
fn detach(item: Item<'_>, mark: Option<&Mark>, site: &Site) -> Result<Item<'static>> {
    let value = match item.value {
        Value::Array(array) if !mark.is_some_and(|mark| mark.is(&array)) => {
            Value::Array(array.into_owned(site)?)
        }
        Value::Array(_) | Value::Kept => Value::Kept,
        Value::List(list) => {
            let marks = if let Some(Mark::List(marks)) = mark { &marks[..] } else { &[] };
            let rows = list.rows;
            let mut items = vec_with_capacity(list.items().len(), site)?;
            for (position, item) in list.into_items(site)?.into_iter().enumerate() {
                items.push(detach(item, marks.get(position), site)?);
            }
            Value::List(List::from_items(items, rows))
        }
    };
    Ok(value.into())
}

//! `&mut` arguments. Their memory is *lent* to the call, so that kernels can update it in place.
//! Afterwards, any new value that is not already in that memory is stored into the argument.

use super::field::Field;
use super::input_mut::InputMut;
use super::items::{Items, LeafSupplier, collect};
use super::leaves::blank_like;
use super::list::{Item, List, Value};
use super::queue::{Queue, Spares};
use super::tree::Tree;
use crate::engine::array::Layout;
use crate::engine::memory::vec_with_capacity;
use crate::engine::{Array, Result, Site};

thread_local! {
    static SPARES: Spares<LentLeaf> = const { Spares::new(Vec::new()) };
}

/// Records which memory was lent for each leaf.
pub struct Loan(Queue<LentLeaf>);

/// What was lent for one leaf.
enum LentLeaf {
    Memory {
        address: usize,
        layout: Layout,
    },
    List(Vec<LentLeaf>),
    /// A copy was lent, as for a `usize`.
    Copy,
}

/// The final leaves of a lent value. It borrows nothing, so it can be stored into that value.
pub struct FinalLeaves(Items<'static>);

/// The leaves of `value` as `flatten` gives them, which kernels may overwrite.
pub fn lend<'a, T: Tree>(value: &'a mut T, packed: bool, site: &Site) -> Result<(Items<'a>, Loan)> {
    let items = collect(site, |visitor| Field::whole(packed).lend(value, visitor))?;
    let mut lent = Queue::new(&SPARES);
    lent.reserve(items.iter().len(), site)?;
    for item in items.iter() {
        lent.entries.push_back(LentLeaf::of(item, site)?);
    }
    Ok((items, Loan(lent)))
}

/// Stores the final leaves into a lent value. After a failure some of its tensors may be new and
/// others old.
pub fn store<T: Tree>(value: &mut T, update: FinalLeaves, packed: bool, site: &Site) -> Result<()> {
    Field::whole(packed).store(value, &mut LeafSupplier { items: update.0, site })
}

/// As [`Loan`], for the one array of an [`InputMut`]. Passing that through [`Items`] would take
/// longer than a small call's arithmetic.
pub struct InputLoan(LentLeaf);

impl InputLoan {
    /// Records the memory of what [`InputMut::lend`] gave.
    #[inline]
    pub fn new(array: &Array<'_>) -> Self {
        Self(LentLeaf::of_array(array))
    }

    /// Ends the loan. It gives the final array, unless the argument holds that already.
    #[inline]
    pub fn settle(self, array: Array<'_>, site: &Site) -> Result<Option<Array<'static>>> {
        detach_array(array, Some(&self.0), site)
    }
}

/// As [`store`], for an [`InputMut`].
#[inline]
pub fn store_input<T, S>(
    input: &mut (impl InputMut<T, S> + ?Sized),
    update: Option<Array<'static>>,
    site: &Site,
) -> Result<()> {
    update.map_or(Ok(()), |array| InputMut::store(input, array, site))
}

impl Loan {
    /// Ends the loan, given the value's leaves as the call left them.
    pub fn settle<const N: usize>(self, finals: [Item<'_>; N], site: &Site) -> Result<FinalLeaves> {
        self.settle_all(&mut finals.into_iter(), site)
    }

    fn settle_all(
        self,
        finals: &mut dyn Iterator<Item = Item<'_>>,
        site: &Site,
    ) -> Result<FinalLeaves> {
        let mut items = Items::new();
        for (position, item) in finals.enumerate() {
            items.push(detach(item, self.0.entries.get(position), site)?, site)?;
        }
        Ok(FinalLeaves(items))
    }
}

impl LentLeaf {
    fn of(item: &Item<'_>, site: &Site) -> Result<Self> {
        Ok(match &item.value {
            Value::Array(array) => Self::of_array(array),
            Value::List(list) => {
                let mut lent = vec_with_capacity(list.items().len(), site)?;
                for item in list.items() {
                    lent.push(Self::of(item, site)?);
                }
                Self::List(lent)
            }
            Value::Kept => Self::Copy,
        })
    }

    #[inline]
    fn of_array(array: &Array<'_>) -> Self {
        match array.is_lent() {
            true => Self::Memory { address: array.data().addr().get(), layout: *array.layout() },
            false => Self::Copy,
        }
    }

    /// Whether `array` is exactly the memory that was lent here, with the same shape.
    fn is(&self, array: &Array<'_>) -> bool {
        matches!(self, Self::Memory { address, layout } if *address == array.data().addr().get()
            && layout.sizes() == array.shape()
            && array.layout().is_row_major())
    }
}

/// Copies a final leaf if it borrows anything other than its own lent memory. All leaves are
/// detached before any is stored, since one may be a view of a tensor that another overwrites.
fn detach(item: Item<'_>, leaf: Option<&LentLeaf>, site: &Site) -> Result<Item<'static>> {
    let value = match item.value {
        Value::Array(array) => detach_array(array, leaf, site)?.map_or(Value::Kept, Value::Array),
        Value::Kept => Value::Kept,
        Value::List(list) => {
            let lent = if let Some(LentLeaf::List(lent)) = leaf { &lent[..] } else { &[] };
            let rows = list.rows;
            let mut items = vec_with_capacity(list.items().len(), site)?;
            for (position, item) in list.into_items(site)?.into_iter().enumerate() {
                items.push(detach(item, lent.get(position), site)?);
            }
            Value::List(List::from_items(items, rows))
        }
    };
    Ok(value.into())
}

/// Likewise, or `None` if the array is its own lent memory.
fn detach_array(
    array: Array<'_>,
    leaf: Option<&LentLeaf>,
    site: &Site,
) -> Result<Option<Array<'static>>> {
    if array.is_blank() {
        return Ok(Some(blank_like(&array)));
    }
    (!leaf.is_some_and(|leaf| leaf.is(&array))).then(|| array.into_owned(site)).transpose()
}

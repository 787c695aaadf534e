//! Taking a value apart into its leaves, and making one from them.

use super::field::Field;
use super::list::{FieldRole, Item, List, Value};
use super::queue::{Queue, Spares};
use super::tree::{Rows, Step, Supplier, Tree, Visitor, Walk};
use crate::StaticShape;
use crate::engine::memory::vec_with_capacity;
use crate::engine::{Array, DType, Error, ErrorKind, Result, Site};
use std::marker::PhantomData;

thread_local! {
    static SPARES: Spares<Item<'static>> = const { Spares::new(Vec::new()) };
}

/// The leaves of a value, to be taken in order.
pub struct Items<'a> {
    /// The items in fact borrow for `'a`. Hiding that lets the queue's memory outlive the call, and
    /// ends the borrow at the last use of `Items`, not at the end of its scope.
    queue: Queue<Item<'static>>,
    /// Invariant, as items are put in as well as taken out.
    borrow: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> Items<'a> {
    pub(super) fn new() -> Self {
        Self { queue: Queue::new(&SPARES), borrow: PhantomData }
    }

    /// Takes the next leaf, which must be an array.
    pub fn array(&mut self) -> Array<'a> {
        self.pop().into_array()
    }

    /// Likewise, or `None` for a lent array whose memory holds its new value already.
    fn array_unless_kept(&mut self) -> Option<Array<'a>> {
        let item = self.pop();
        (!matches!(item.value, Value::Kept)).then(|| item.into_array())
    }

    /// Takes the next leaf, which must be a list.
    pub fn list(&mut self) -> List<'a> {
        self.pop().into_list()
    }

    fn pop(&mut self) -> Item<'a> {
        self.queue.entries.pop_front().expect("the compiler counted the leaves")
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Item<'a>> {
        self.queue.entries.iter().map(|item| -> &Item<'a> { item })
    }

    pub(super) fn push(&mut self, item: Item<'a>, site: &Site) -> Result<()> {
        self.queue.reserve(1, site)?;
        self.queue.entries.push_back(Self::erase_lifetime(item));
        Ok(())
    }

    fn erase_lifetime(item: Item<'a>) -> Item<'static> {
        // SAFETY: only the lifetime changes. Items leave the queue as `Item<'a>`, and dropping one
        // after `'a` touches nothing that it borrows.
        unsafe { std::mem::transmute(item) }
    }
}

/// The leaves of `value`, borrowed. If it is `packed`, they are the one row of one list.
pub fn flatten<'a, T: Tree>(value: &'a T, packed: bool, site: &Site) -> Result<Items<'a>> {
    collect(site, |visitor| Field::whole(packed).visit(value, visitor))
}

/// The inverse of [`flatten`].
pub fn build<T: Tree, const N: usize>(
    items: [Item<'_>; N],
    packed: bool,
    site: &Site,
) -> Result<T> {
    Field::whole(packed).build(&mut LeafSupplier::of(&mut items.into_iter(), site)?)
}

/// The leaves that `walk` passes to a visitor.
pub(super) fn collect<'a>(
    site: &Site,
    walk: impl FnOnce(&mut dyn Visitor<'a>) -> Result<()>,
) -> Result<Items<'a>> {
    let mut flattener =
        Flattener { items: Items::new(), starts: Vec::new(), open: [0; ROLES], site };
    walk(&mut flattener)?;
    Ok(flattener.items)
}

const ROLES: usize = FieldRole::Size as usize + 1;

struct Flattener<'a, 's> {
    items: Items<'a>,
    /// Where each open list begins in `items`, and what `open` was there.
    starts: Vec<(usize, [usize; ROLES])>,
    /// How many fields with each role are open, within the innermost list.
    open: [usize; ROLES],
    site: &'s Site,
}

impl<'a> Flattener<'a, '_> {
    fn push(&mut self, value: Value<'a>) -> Result<()> {
        let role = [FieldRole::Size, FieldRole::Frozen, FieldRole::Buffer]
            .into_iter()
            .find(|&role| self.open[role as usize] > 0);
        self.items.push(Item { value, role: role.unwrap_or(FieldRole::Data) }, self.site)
    }
}

impl Walk for Flattener<'_, '_> {
    fn enter(&mut self, step: Step) {
        if let Step::Field { role, .. } = step {
            self.open[role as usize] += 1;
        }
    }

    fn leave(&mut self, step: Step) {
        if let Step::Field { role, .. } = step {
            self.open[role as usize] -= 1;
        }
    }

    fn is_call(&self) -> bool {
        true
    }

    fn site(&self) -> &Site {
        self.site
    }
}

impl<'a> Visitor<'a> for Flattener<'a, '_> {
    fn leaf(&mut self, array: Array<'a>) -> Result<()> {
        self.push(Value::Array(array))
    }

    fn open_list(&mut self, _: Rows) {
        self.starts.push((self.items.queue.entries.len(), std::mem::take(&mut self.open)));
    }

    fn close_list(&mut self, rows: usize) -> Result<()> {
        let start;
        (start, self.open) = self.starts.pop().expect("an open list");
        let entries = &mut self.items.queue.entries;
        let mut items: Vec<Item<'a>> = vec_with_capacity(entries.len() - start, self.site)?;
        #[allow(clippy::map_identity, reason = "it shortens the items' lifetime")]
        items.extend(entries.drain(start..).map(|item| -> Item<'a> { item }));
        self.push(Value::List(List::from_items(items, rows)))
    }
}

/// Hands out leaves by value, so that an unshared array becomes a tensor without a copy.
pub(super) struct LeafSupplier<'a, 's> {
    pub items: Items<'a>,
    pub site: &'s Site,
}

impl<'a, 's> LeafSupplier<'a, 's> {
    fn of(leaves: &mut dyn Iterator<Item = Item<'a>>, site: &'s Site) -> Result<Self> {
        let mut items = Items::new();
        for item in leaves {
            items.push(item, site)?;
        }
        Ok(Self { items, site })
    }
}

impl Walk for LeafSupplier<'_, '_> {
    fn is_call(&self) -> bool {
        true
    }

    fn site(&self) -> &Site {
        self.site
    }
}

impl<'a> Supplier<'a> for LeafSupplier<'a, '_> {
    fn leaf(&mut self, _: DType, _: StaticShape) -> Result<Option<Array<'a>>> {
        Ok(self.items.array_unless_kept())
    }

    fn rows(&mut self, allowed: Rows) -> Result<usize> {
        let list = self.items.list();
        let rows = list.rows;
        let needed = match allowed {
            Rows::Exactly(needed) => needed,
            Rows::Optional => rows.min(1),
            Rows::Any => rows,
        };
        if rows != needed {
            let predicate = format!("needs a list of {needed} elements, but it has {rows}");
            return Err(Error::at(self.site, ErrorKind::Shape, predicate));
        }
        let items = list.into_items(self.site)?;
        self.items.queue.reserve(items.len(), self.site)?;
        for item in items.into_iter().rev() {
            self.items.queue.entries.push_front(Items::erase_lifetime(item));
        }
        Ok(rows)
    }
}

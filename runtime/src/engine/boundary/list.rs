//! Lists of run-time length, whose elements have their own sizes.

use super::sparse::Terms;
use crate::engine::memory::{admit, refusal, vec_with_capacity};
use crate::engine::{Array, Result, Site};
use std::sync::Arc;

/// One leaf of a flattened value.
#[derive(Clone)]
pub struct Item<'a> {
    pub(super) value: Value<'a>,
    pub(super) role: FieldRole,
}

/// The kind of field that an item is in, within its row. In nested fields, the greatest role applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FieldRole {
    /// An ordinary one.
    Data,
    /// A `#[buffer]`, which `leaves` skips.
    Buffer,
    /// A `#[frozen]` one. `leaves` skips it too, and its zeros are blank.
    Frozen,
    /// A `dim<N>`. It is part of the shape, so zeros and gradients keep it.
    Size,
}

#[derive(Clone)]
pub(super) enum Value<'a> {
    Array(Array<'a>),
    List(List<'a>),
    /// In `FinalLeaves`, a tensor that already holds its final value.
    Kept,
}

impl<'a> From<Value<'a>> for Item<'a> {
    #[inline]
    fn from(value: Value<'a>) -> Self {
        Self { value, role: FieldRole::Data }
    }
}

impl<'a> From<Array<'a>> for Item<'a> {
    #[inline]
    fn from(array: Array<'a>) -> Self {
        Value::Array(array).into()
    }
}

impl<'a> From<List<'a>> for Item<'a> {
    #[inline]
    fn from(list: List<'a>) -> Self {
        Value::List(list).into()
    }
}

impl<'a> Item<'a> {
    /// The same item, with this role if that is greater than its own.
    #[inline]
    pub fn with_role(self, role: FieldRole) -> Self {
        Self { role: self.role.max(role), ..self }
    }

    pub(super) fn into_array(self) -> Array<'a> {
        let Value::Array(array) = self.value else { panic!("the compiler expects an array here") };
        array
    }

    pub(super) fn into_list(self) -> List<'a> {
        let Value::List(list) = self.value else { panic!("the compiler expects a list here") };
        list
    }
}

/// Rows with equally many fields, each row the leaves of one element. It is cheap to clone, and
/// is copied only when one that is shared is changed.
#[derive(Clone, Default)]
pub struct List<'a> {
    /// Row after row. `None` saves an empty list its allocation.
    items: Option<Arc<Vec<Item<'a>>>>,
    /// Stored separately, because rows may have no fields.
    pub(super) rows: usize,
    /// What it holds instead of rows, if it is a gradient that is being summed.
    pub(super) terms: Option<Arc<Terms<'a>>>,
}

#[expect(clippy::len_without_is_empty, reason = "generated code compares lengths")]
impl<'a> List<'a> {
    /// A list of no rows.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn from_items(items: Vec<Item<'a>>, rows: usize) -> Self {
        Self { items: (!items.is_empty()).then(|| Arc::new(items)), rows, terms: None }
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> i64 {
        self.rows as i64
    }

    /// Appends a row.
    pub fn push<const N: usize>(mut self, row: [Item<'a>; N], site: &Site) -> Result<Self> {
        self.add_row(N, site)?.extend(row);
        Ok(self)
    }

    /// Counts a new row, and returns the items with room for its `fields`.
    fn add_row(&mut self, fields: usize, site: &Site) -> Result<&mut Vec<Item<'a>>> {
        assert_eq!(self.items().len(), self.rows * fields, "rows have equally many fields");
        self.rows += 1;
        let bytes = (self.rows * fields).saturating_mul(size_of::<Item<'_>>());
        admit(bytes, site)?;
        let items = self.unshared(site)?;
        items.try_reserve(fields).map_err(|_| refusal(bytes, site))?;
        Ok(items)
    }

    /// Replaces a row. Each field keeps its role.
    pub fn set<const N: usize>(mut self, index: i64, row: [Item<'a>; N]) -> Self {
        let old = self.row_mut(index);
        assert_eq!(old.len(), N, "rows have equally many fields");
        for (old, new) in old.iter_mut().zip(row) {
            *old = new.with_role(old.role);
        }
        self
    }

    /// One field of one row.
    pub fn array(&self, index: i64, field: usize) -> Array<'a> {
        self.items()[self.span(index)][field].clone().into_array()
    }

    /// One field of one row.
    pub fn list(&self, index: i64, field: usize) -> List<'a> {
        self.items()[self.span(index)][field].clone().into_list()
    }

    /// Drops a row's references until it is `set`, so that arrays read from it can change in place.
    pub fn vacate(mut self, index: i64) -> Self {
        for item in self.row_mut(index) {
            item.value = match &item.value {
                Value::Array(array) => Value::Array(super::leaves::zeros_like(array)),
                _ => Value::List(List::new()),
            };
        }
        self
    }

    /// The same rows, with a copy of each tensor that is in the memory of a `&mut` argument.
    pub fn unlent(mut self, site: &Site) -> Result<Self> {
        if self.holds_lent() {
            for item in self.unshared(site)? {
                item.value = match std::mem::replace(&mut item.value, Value::Kept) {
                    Value::Array(array) => Value::Array(array.unlent(site)?),
                    Value::List(list) => Value::List(list.unlent(site)?),
                    Value::Kept => Value::Kept,
                };
            }
        }
        Ok(self)
    }

    fn holds_lent(&self) -> bool {
        self.items().iter().any(|item| match &item.value {
            Value::Array(array) => array.is_lent(),
            Value::List(list) => list.holds_lent(),
            Value::Kept => false,
        })
    }

    pub(super) fn items(&self) -> &[Item<'a>] {
        self.items.as_deref().map_or(&[], Vec::as_slice)
    }

    pub(super) fn fields_per_row(&self) -> usize {
        self.items().len() / self.rows.max(1)
    }

    /// The items, mutably. They are copied first if another list shares them.
    pub(super) fn unshared(&mut self, site: &Site) -> Result<&mut Vec<Item<'a>>> {
        let items = self.items.get_or_insert_default();
        if Arc::get_mut(items).is_none() {
            let mut copy = vec_with_capacity(items.len(), site)?;
            copy.extend_from_slice(items);
            *items = Arc::new(copy);
        }
        Ok(Arc::make_mut(items))
    }

    pub(super) fn into_items(mut self, site: &Site) -> Result<Vec<Item<'a>>> {
        if self.items.is_none() { Ok(Vec::new()) } else { self.unshared(site).map(std::mem::take) }
    }

    fn row_mut(&mut self, index: i64) -> &mut [Item<'a>] {
        let span = self.span(index);
        &mut Arc::make_mut(self.items.get_or_insert_default())[span]
    }

    fn span(&self, index: i64) -> std::ops::Range<usize> {
        assert!((0..self.len()).contains(&index), "a checked index");
        let fields = self.fields_per_row();
        index as usize * fields..(index as usize + 1) * fields
    }
}

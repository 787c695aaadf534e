//! A list whose rows are scalars and small tensors, and that never leaves its function.

use crate::engine::memory::vec_with_capacity;
use crate::engine::{Result, Site};
use std::rc::Rc;

/// Each row is a tuple of its fields. Like a [`List`](super::List) it is cheap to clone, and is
/// copied only when one that is shared is changed.
#[derive(Clone)]
pub struct SmallList<Row>(Option<Rc<Vec<Row>>>);

#[expect(clippy::len_without_is_empty, reason = "generated code compares lengths")]
impl<Row: Copy> SmallList<Row> {
    /// A list of no rows.
    pub const EMPTY: Self = Self(None);

    /// The number of rows.
    #[inline(always)]
    pub fn len(&self) -> i64 {
        self.rows().len() as i64
    }

    /// One row. Panics if there is none at this index.
    #[inline(always)]
    pub fn row(&self, index: i64) -> &Row {
        &self.rows()[index as usize]
    }

    /// Appends a row.
    #[inline(always)]
    pub fn push(mut self, row: Row, site: &Site) -> Result<Self> {
        match self.0.as_mut().and_then(Rc::get_mut).filter(|rows| rows.len() < rows.capacity()) {
            Some(rows) => rows.push(row),
            None => return self.grown(row, site),
        }
        Ok(self)
    }

    /// Replaces a row. Panics if there is none at this index.
    #[inline(always)]
    pub fn set(mut self, index: i64, row: Row) -> Self {
        Rc::make_mut(self.0.get_or_insert_default())[index as usize] = row;
        self
    }

    #[inline(always)]
    fn rows(&self) -> &[Row] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }

    /// A copy with one more row, and room for as many again.
    #[cold]
    fn grown(self, row: Row, site: &Site) -> Result<Self> {
        let mut rows = vec_with_capacity(2 * self.rows().len() + 4, site)?;
        rows.extend_from_slice(self.rows());
        rows.push(row);
        Ok(Self(Some(Rc::new(rows))))
    }
}

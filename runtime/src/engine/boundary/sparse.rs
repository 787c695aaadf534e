//! The gradient of a list while it is being summed. It holds only the fields that are not zero, so
//! the backward pass of reading one row takes no longer in a long list.

use super::leaves::zeros_like;
use super::list::{FieldRole, Item, List, Value};
use crate::engine::memory::vec_with_capacity;
use crate::engine::{Array, Axis, DType, Destination, MAX_RANK, Out, Result, Site, add_to_view};
#[cfg(feature = "half")]
use half::{bf16, f16};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Floats, and the terms of nested lists, by row and field. Half-precision floats are held as
/// `f32`.
pub(super) type Terms<'a> = BTreeMap<(i64, usize), Value<'a>>;

impl<'a> List<'a> {
    /// Adds to one field.
    pub fn accumulate(
        mut self,
        row: i64,
        field: usize,
        term: Item<'a>,
        site: &Site,
    ) -> Result<Self> {
        let terms = self.terms_mut();
        let sum = match (terms.remove(&(row, field)), term.value) {
            (Some(Value::Array(sum)), Value::Array(term)) => Value::Array(add(sum, &term, site)?),
            (Some(Value::List(sum)), Value::List(term)) => Value::List(sum.merge(term, site)?),
            (_, term) => term,
        };
        terms.insert((row, field), sum);
        Ok(self)
    }

    /// Adds two gradients, in time that depends on the smaller.
    pub fn merge(self, other: Self, site: &Site) -> Result<Self> {
        let count = |list: &Self| list.terms.as_ref().map_or(0, |terms| terms.len());
        let (large, small) =
            if count(&self) < count(&other) { (other, self) } else { (self, other) };
        let mut terms = small.terms.into_iter().flat_map(Arc::unwrap_or_clone);
        terms.try_fold(large, |sum, ((row, field), term)| {
            sum.accumulate(row, field, term.into(), site)
        })
    }

    /// The gradient of a field that is an array, or `zeros` if it has none.
    pub fn peek_array(&self, row: i64, field: usize, zeros: Array<'a>) -> Array<'a> {
        self.term(row, field).map_or(zeros, Item::into_array)
    }

    /// The gradient of a field that is a list.
    pub fn peek_list(&self, row: i64, field: usize) -> Self {
        self.term(row, field).map(Item::into_list).unwrap_or_default()
    }

    /// Sets the gradient of one field to zero, or of a whole row if `field` is `None`.
    pub fn forget(mut self, row: i64, field: Option<usize>) -> Self {
        let fields = (row, field.unwrap_or(0))..=(row, field.unwrap_or(usize::MAX));
        let terms = self.terms_mut();
        while let Some((&key, _)) = terms.range(fields.clone()).next() {
            terms.remove(&key);
        }
        self
    }

    /// The gradient as an ordinary list, with the structure, types and shapes of `primal`.
    pub fn densify(&self, primal: &Self, site: &Site) -> Result<Self> {
        let mut items = vec_with_capacity(primal.items().len(), site)?;
        for ((row, field), item @ Item { value, role }) in primal.fields() {
            let value = match value {
                _ if *role >= FieldRole::Frozen => item.zeros(*role).value,
                Value::Array(like) => Value::Array(cast(
                    self.peek_array(row, field, zeros_like(like)),
                    like.dtype(),
                    site,
                )?),
                Value::List(like) => Value::List(self.peek_list(row, field).densify(like, site)?),
                Value::Kept => Value::Kept,
            };
            items.push(Item { value, role: *role });
        }
        Ok(Self::from_items(items, primal.rows))
    }

    /// The inverse of [`densify`](Self::densify).
    pub fn sparsify(&self, site: &Site) -> Result<Self> {
        let mut sparse = Self::new();
        for (key, item) in self.fields().filter(|(_, item)| item.role < FieldRole::Frozen) {
            let term = match &item.value {
                Value::Array(array) => Value::Array(match array.dtype() {
                    DType::F32 | DType::F64 => array.clone(),
                    DType::F16 | DType::BF16 => cast(array.clone(), DType::F32, site)?,
                    _ => continue,
                }),
                Value::List(list) => Value::List(list.sparsify(site)?),
                Value::Kept => continue,
            };
            sparse.terms_mut().insert(key, term);
        }
        Ok(sparse)
    }

    /// The items of an ordinary list, by row and field.
    fn fields(&self) -> impl Iterator<Item = ((i64, usize), &Item<'a>)> {
        let (width, items) = (self.fields_per_row(), self.items().iter().enumerate());
        items.map(move |(position, item)| (((position / width) as i64, position % width), item))
    }

    fn term(&self, row: i64, field: usize) -> Option<Item<'a>> {
        Some(self.terms.as_ref()?.get(&(row, field))?.clone().into())
    }

    fn terms_mut(&mut self) -> &mut Terms<'a> {
        Arc::make_mut(self.terms.get_or_insert_default())
    }
}

fn add<'a>(sum: Array<'a>, term: &Array<'_>, site: &Site) -> Result<Array<'a>> {
    let whole: [_; MAX_RANK] = std::array::from_fn(Axis::Whole);
    Ok(add_to_view(
        &[],
        &whole[..term.shape().len()],
        term,
        Out::over(sum, Destination::Temporary, site)?,
    ))
}

/// Converts between `f32` and a half-precision type. Any other array has the type already.
#[cfg_attr(not(feature = "half"), allow(unused_variables))]
fn cast<'a>(array: Array<'a>, to: DType, site: &Site) -> Result<Array<'a>> {
    match (array.dtype(), to) {
        #[cfg(feature = "half")]
        (DType::F32, DType::F16) => convert(&array, f16::from_f32, site),
        #[cfg(feature = "half")]
        (DType::F32, DType::BF16) => convert(&array, bf16::from_f32, site),
        #[cfg(feature = "half")]
        (DType::F16, DType::F32) => convert(&array, f16::to_f32, site),
        #[cfg(feature = "half")]
        (DType::BF16, DType::F32) => convert(&array, bf16::to_f32, site),
        _ => Ok(array),
    }
}

#[cfg(feature = "half")]
fn convert<A: crate::Element, B: crate::Element>(
    array: &Array<'_>,
    function: impl Fn(A) -> B,
    site: &Site,
) -> Result<Array<'static>> {
    let source = array.row_major(site)?;
    let mut converted = vec_with_capacity(source.layout().len(), site)?;
    converted.extend(source.as_slice().into_iter().flatten().copied().map(function));
    Array::from_slice(&converted, array.shape()).copied(site)
}

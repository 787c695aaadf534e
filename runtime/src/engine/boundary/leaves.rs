//! Operations on every array in a list, however deep, for code that does not know its structure.

use super::list::{FieldRole, Item, List, Value};
use crate::engine::array::Layout;
use crate::engine::{Array, DType, Error, ErrorKind, Result, Site};

impl<'a> List<'a> {
    /// Takes out every array of `dtype` that is not a buffer or frozen, depth first. Returns the skeleton,
    /// which has zeros of the same shapes in their place, and a list of the arrays, flattened.
    pub fn split_leaves(mut self, dtype: DType, site: &Site) -> Result<(Self, Self)> {
        let mut leaves = List::new();
        self.for_each_leaf(dtype, site, &mut |array| {
            let flat = array.reshape(&[array.layout().len() as i64], site)?;
            *array = zeros_like(array);
            leaves = std::mem::take(&mut leaves).push([flat.into()], site)?;
            Ok(())
        })?;
        Ok((self, leaves))
    }

    /// Puts back what [`split_leaves`](Self::split_leaves) took out.
    pub fn join_leaves(mut self, dtype: DType, leaves: Self, site: &Site) -> Result<Self> {
        let mut leaves = leaves.into_items(site)?.into_iter().map(Item::into_array);
        let unlike = |what| Error::at(site, ErrorKind::Shape, format!("cannot change {what}"));
        self.for_each_leaf(dtype, site, &mut |array| {
            let flat = leaves.next().ok_or_else(|| unlike("the number of tensors"))?;
            if flat.layout().len() != array.layout().len() {
                return Err(unlike("the size of a tensor"));
            }
            let shape = signed(array.layout());
            *array = flat.reshape(&shape[..array.shape().len()], site)?;
            Ok(())
        })?;
        if leaves.next().is_none() { Ok(self) } else { Err(unlike("the number of tensors")) }
    }

    /// The rank of each array that [`split_leaves`](Self::split_leaves) takes out, one to a row.
    pub fn leaf_ranks(&self, dtype: DType, site: &Site) -> Result<Self> {
        let mut ranks = List::new();
        self.clone().for_each_leaf(dtype, site, &mut |array| {
            let rank = Array::scalar(&(array.shape().len() as i64)).copied(site)?;
            ranks = std::mem::take(&mut ranks).push([rank.into()], site)?;
            Ok(())
        })?;
        Ok(ranks)
    }

    fn for_each_leaf(
        &mut self,
        dtype: DType,
        site: &Site,
        action: &mut dyn FnMut(&mut Array<'a>) -> Result<()>,
    ) -> Result<()> {
        for item in self.unshared(site)?.iter_mut().filter(|item| item.role == FieldRole::Data) {
            match &mut item.value {
                Value::Array(array) if array.dtype() == dtype => action(array)?,
                Value::List(list) => list.for_each_leaf(dtype, site, action)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// The same structure and shapes, holding zeros that take no memory. `role` is that of the
    /// field that holds the list.
    pub fn zeros_like(&self, role: FieldRole) -> Self {
        Self::from_items(self.items().iter().map(|item| item.zeros(role)).collect(), self.rows)
    }

    /// Fails unless `other` has the same lengths and shapes throughout.
    pub fn require_like(&self, other: &List<'_>, site: &Site) -> Result<()> {
        self.difference(other).map_or(Ok(()), |difference| {
            let predicate = format!("needs values that are alike, but they have {difference}");
            Err(Error::at(site, ErrorKind::Shape, predicate))
        })
    }

    /// The first difference, followed by its path, innermost field first.
    fn difference(&self, other: &List<'_>) -> Option<String> {
        if self.rows != other.rows {
            return Some(format!("{} and {} elements", self.rows, other.rows));
        }
        let fields = self.fields_per_row();
        if self.items().len() != other.items().len() {
            return Some(format!("{fields} and {} fields", other.fields_per_row()));
        }
        self.items().iter().zip(other.items()).enumerate().find_map(|(position, (a, b))| {
            let difference = match (&a.value, &b.value) {
                (Value::List(a), Value::List(b)) => a.difference(b)?,
                (Value::Array(a), Value::Array(b)) => {
                    let name = |x: &Array<'_>| format!("{}{:?}", x.dtype().name(), x.shape());
                    let alike = a.dtype() == b.dtype() && a.shape() == b.shape();
                    (!alike).then(|| format!("{} and {}", name(a), name(b)))?
                }
                _ => "a tensor and a list".into(),
            };
            let (row, field) = (position / fields, position % fields);
            Some(match self.rows {
                1 => format!("{difference}, in field {field}"),
                _ => format!("{difference}, in field {field} of element {row}"),
            })
        })
    }
}

impl Item<'_> {
    /// Its zeros, inside a field with the role `outer`.
    pub(super) fn zeros(&self, outer: FieldRole) -> Self {
        let value = match (&self.value, self.role.max(outer)) {
            (kept @ Value::Kept, _) | (kept, FieldRole::Size) => kept.clone(),
            (Value::List(list), role) => Value::List(list.zeros_like(role)),
            (Value::Array(array), FieldRole::Frozen) => Value::Array(blank_like(array)),
            (Value::Array(array), _) => Value::Array(zeros_like(array)),
        };
        Self { value, role: self.role }
    }
}

pub(super) fn blank_like(array: &Array<'_>) -> Array<'static> {
    Array::blank(array.dtype(), &signed(array.layout())[..array.shape().len()])
}

/// Those of a quantised type are blank, since nothing is ever added to them.
pub(super) fn zeros_like(array: &Array<'_>) -> Array<'static> {
    if array.dtype().is_quantised() {
        return blank_like(array);
    }
    Array::zeros(array.dtype(), &signed(array.layout())[..array.shape().len()])
}

/// The sizes as generated code writes them, padded with zeros.
fn signed(layout: &Layout) -> [i64; crate::engine::MAX_RANK] {
    std::array::from_fn(|axis| layout.sizes().get(axis).map_or(0, |&size| size as i64))
}

//! Formatting a graph's values, which are only arrays and lists by now, as Rust formats its own.

use crate::Element;
use crate::engine::{Array, Error, ErrorKind, Item, List, Result, Site};
use crate::tensor::{debug_elements, display_elements};
use ndarray::ArrayViewD;
use std::fmt::{self, Debug, Display, Formatter};

/// Formats a row-major array, as `Debug` if the flag is set and else as `Display`.
type ShowArray = fn(&Array<'_>, bool, &mut Formatter<'_>) -> fmt::Result;

/// How a value is made of its leaves.
pub enum Form {
    /// A string, which has no leaves.
    Text(&'static str),
    /// A tensor or a scalar, with [`show`] for its element type.
    Tensor(ShowArray),
    /// With the name before it, such as `Some`, or none.
    Tuple(&'static str, &'static [Form]),
    /// A list whose elements have leaves of their own.
    Items(&'static [Form]),
    /// A graph struct.
    Struct {
        /// Its name.
        name: &'static str,
        /// Its fields, with their names.
        fields: &'static [(&'static str, Form)],
        /// The number of leaves after the fields.
        hidden: usize,
    },
    /// A list that is one leaf, whose rows have the inner form.
    List(&'static Form),
    /// Likewise, with at most one row.
    Option(&'static Form),
    /// Likewise, with exactly one row.
    Packed(&'static Form),
}

/// Formats an array as a `Tensor`, or as a `T` if it has no axes. It is generic so that only a
/// program that prints compiles it.
pub fn show<T: Element>(array: &Array<'_>, is_debug: bool, f: &mut Formatter<'_>) -> fmt::Result {
    let elements = array.as_slice::<T>().expect("the array is row-major");
    let view = ArrayViewD::from_shape(array.shape(), elements).expect("it has so many elements");
    match (array.shape(), is_debug) {
        ([], true) => Debug::fmt(&elements[0], f),
        (_, true) => debug_elements(view, f),
        (_, false) => display_elements(view, f),
    }
}

/// A value that is ready to be formatted, which can no longer fail.
pub struct Shown<'a>(Part<'a>);

enum Part<'a> {
    Text(&'static str),
    Tensor(ShowArray, Box<Array<'a>>),
    Tuple(&'static str, Vec<Part<'a>>),
    List(Vec<Part<'a>>),
    Struct(&'static str, Vec<(&'static str, Part<'a>)>),
}

impl<'a> Shown<'a> {
    /// The value of this form that has these leaves.
    pub fn new<const N: usize>(form: &Form, leaves: [Item<'a>; N], site: &Site) -> Result<Self> {
        Row::read(&List::new().push(leaves, site)?, 0, form, site).map(Self)
    }
}

/// The leaves in one row of a list, which are taken in order.
struct Row<'r, 'a> {
    list: &'r List<'a>,
    index: i64,
    taken: usize,
    site: &'r Site,
}

impl<'r, 'a> Row<'r, 'a> {
    fn read(list: &'r List<'a>, index: i64, form: &Form, site: &'r Site) -> Result<Part<'a>> {
        Self { list, index, taken: 0, site }.part(form)
    }

    fn next_field(&mut self) -> usize {
        self.taken += 1;
        self.taken - 1
    }

    fn part(&mut self, form: &Form) -> Result<Part<'a>> {
        Ok(match *form {
            Form::Text(text) => Part::Text(text),
            Form::Tensor(show) => {
                let array = self.list.array(self.index, self.next_field());
                let is_row_major = array.layout().is_row_major();
                Part::Tensor(
                    show,
                    Box::new(if is_row_major { array } else { array.copied(self.site)? }),
                )
            }
            Form::Tuple(name, parts) => Part::Tuple(name, self.parts(parts)?),
            Form::Items(parts) => Part::List(self.parts(parts)?),
            Form::Struct { name, fields, hidden } => {
                let fields = fields.iter().map(|(name, form)| Ok((*name, self.part(form)?)));
                let fields = fields.collect::<Result<_>>()?;
                self.taken += hidden;
                Part::Struct(name, fields)
            }
            Form::List(row) => Part::List(self.rows(row)?),
            Form::Option(row) => {
                let rows = self.rows(row)?;
                Part::Tuple(if rows.is_empty() { "None" } else { "Some" }, rows)
            }
            Form::Packed(row) => self.rows(row)?.swap_remove(0),
        })
    }

    fn parts(&mut self, forms: &[Form]) -> Result<Vec<Part<'a>>> {
        forms.iter().map(|form| self.part(form)).collect()
    }

    /// The rows of the next leaf, which is a list.
    fn rows(&mut self, form: &Form) -> Result<Vec<Part<'a>>> {
        let list = self.list.list(self.index, self.next_field());
        (0..list.len()).map(|index| Row::read(&list, index, form, self.site)).collect()
    }
}

/// A part, and whether its tensors and strings are formatted as `Debug`. Rust's builders lay out
/// what is around them either way.
struct Styled<'p, 'a>(&'p Part<'a>, bool);

impl Debug for Styled<'_, '_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(part, is_debug) = *self;
        let styled = |part| Styled(part, is_debug);
        match part {
            Part::Text(text) if is_debug => Debug::fmt(text, f),
            Part::Text(text) => Display::fmt(text, f),
            Part::Tensor(show, array) => show(array, is_debug, f),
            Part::Tuple("", parts) if parts.is_empty() => Debug::fmt(&(), f),
            Part::Tuple(name, parts) => {
                let mut tuple = f.debug_tuple(name);
                parts.iter().fold(&mut tuple, |tuple, part| tuple.field(&styled(part))).finish()
            }
            Part::List(parts) => f.debug_list().entries(parts.iter().map(styled)).finish(),
            Part::Struct(name, fields) => {
                let mut all = f.debug_struct(name);
                fields
                    .iter()
                    .fold(&mut all, |all, (name, part)| all.field(name, &styled(part)))
                    .finish()
            }
        }
    }
}

impl Debug for Shown<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Styled(&self.0, true).fmt(f)
    }
}

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Styled(&self.0, false).fmt(f)
    }
}

/// The error of a failed assertion. The rows of a tensor in `predicate` are put on one line.
#[cold]
pub fn fail(kind: ErrorKind, predicate: &str, site: &Site) -> Result<()> {
    let lines = predicate.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    Err(Error::at(site, kind, lines.collect::<Vec<_>>().join(" ")))
}

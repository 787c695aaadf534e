//! Filling the blanks of a template.
//!
//! | Blank | Filled with |
//! |---|---|
//! | `$a $x $f $i $b` | A variable of any type, of numbers, of floats, of integers, of `bool` |
//! | `$e $m $j` | A variable of exact numbers, a mutable one, an `i64[]` |
//! | `$4 $w` | A variable of floats with four axes, one of the first's element type and fixed sizes |
//! | `$0 $= $~` | The first variable again, one of its element type, an exact one of that type |
//! | `$d $r $p $v` | The first variable's element type, one of its axes, a permutation, subscripts |
//! | `$k $n $l $y $t` | 0 to 3, 1 to 3, a literal, `true` or `false`, an element type |
//! | `$s $c` | A size, a condition |

use super::templates::{CONDITIONS, SIZES, SUBSCRIPTS};
use crate::ir::DType;
use fastrand::Rng;

#[derive(Clone)]
pub(super) struct Variable {
    /// A name, or a path to a part of an aggregate, such as `v03.layers[1].w`.
    pub name: String,
    pub dtype: DType,
    /// As a type shows them.
    pub sizes: Vec<String>,
    pub is_exact: bool,
    pub is_mutable: bool,
    pub origin: Origin,
    /// Where the statement that binds it ends in the function's body, or 0 for a parameter.
    pub bound_at: usize,
}

/// Where a variable's first value comes from.
#[derive(Clone, PartialEq)]
pub(super) enum Origin {
    /// An argument, or the result of an operation.
    Fresh,
    /// A plain copy of the variable with this name.
    Copy(String),
    /// A branch, a call or a list that may hand on another variable unchanged.
    PerhapsCopy,
}

impl Variable {
    /// The aggregates that it is a part of, outermost first, and then its own name.
    pub fn places(&self) -> Vec<&str> {
        let outer = self.name.match_indices(['.', '[']).map(|(end, _)| &self.name[..end]);
        outer.chain([&*self.name]).collect()
    }

    pub fn is_copy_of(&self, source: &Self) -> bool {
        matches!(&self.origin, Origin::Copy(name) if *name == source.name)
    }

    fn has_fixed_sizes(&self) -> bool {
        self.sizes.iter().all(|size| size.parse::<usize>().is_ok())
    }
}

pub(super) struct Filler<'a> {
    rng: &'a mut Rng,
    scope: &'a [Variable],
    first: Option<&'a Variable>,
    /// Whether every variable used so far is exact.
    pub is_exact: bool,
}

pub(super) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl<'a> Filler<'a> {
    pub fn new(rng: &'a mut Rng, scope: &'a [Variable]) -> Self {
        Self { rng, scope, first: None, is_exact: true }
    }

    /// `None` if no variable suits some blank.
    pub fn fill(&mut self, template: &str) -> Option<String> {
        let mut pieces = template.split('$');
        let mut text = pieces.next()?.to_string();
        for piece in pieces {
            text += &self.blank(piece.chars().next()?)?;
            text += &piece[1..];
        }
        Some(text)
    }

    fn fill_one_of(&mut self, templates: &[&str]) -> Option<String> {
        let template = pick(self.rng, templates);
        Filler::new(self.rng, self.scope).fill(template)
    }

    fn blank(&mut self, letter: char) -> Option<String> {
        let (first, rank) = (self.first, self.first.map_or(0, |first| first.sizes.len()));
        let is_alike = |x: &Variable| first.is_some_and(|first| first.dtype == x.dtype);
        Some(match letter {
            'a' => self.variable(|_| true)?,
            'x' => self.variable(|x| x.dtype != DType::Bool)?,
            'f' => self.variable(|x| x.dtype.is_float())?,
            'i' => self.variable(|x| x.dtype.is_integer())?,
            'b' => self.variable(|x| x.dtype == DType::Bool)?,
            'e' => self.variable(|x| x.is_exact && x.dtype != DType::Bool)?,
            'm' => self.variable(|x| x.is_mutable)?,
            'j' => self.variable(|x| x.dtype == DType::I64 && x.sizes.is_empty())?,
            '4' => self.variable(|x| x.dtype.is_float() && x.sizes.len() == 4)?,
            'w' => self.variable(|x| is_alike(x) && x.sizes.len() == 4 && x.has_fixed_sizes())?,
            '=' => self.variable(is_alike)?,
            '~' => self.variable(|x| is_alike(x) && x.is_exact)?,
            '0' => first?.name.clone(),
            'd' => first?.dtype.to_string(),
            'r' => self.rng.choice(-(rank as i32)..rank as i32)?.to_string(),
            'p' => {
                let mut order: Vec<_> = (0..rank).collect();
                self.rng.shuffle(&mut order);
                format!("{order:?}")
            }
            'v' => {
                let count = self.rng.choice(1..rank + 1)?;
                let subscripts = (0..count).map(|_| self.fill_one_of(SUBSCRIPTS));
                format!("[{}]", subscripts.collect::<Option<Vec<_>>>()?.join(", "))
            }
            'k' => self.rng.u8(0..=3).to_string(),
            'n' => self.rng.u8(1..=3).to_string(),
            'l' => pick(self.rng, &["0", "1", "2", "-1", "0.5", "-1.25"]).into(),
            'y' => self.rng.bool().to_string(),
            't' => pick(self.rng, &["f32", "f32", "f64", "i32", "i64", "u8", "i16", "u64"]).into(),
            's' => self.fill_one_of(SIZES)?,
            'c' => self.fill_one_of(CONDITIONS)?,
            _ => unreachable!("there is no blank `${letter}`"),
        })
    }

    /// Prefers recent variables that are not scalars, which makes chains that can be fused.
    fn variable(&mut self, suits: impl Fn(&Variable) -> bool) -> Option<String> {
        let suitable: Vec<_> = self.scope.iter().rev().filter(|x| suits(x)).collect();
        let among = if self.rng.bool() { suitable.len().min(2) } else { suitable.len() };
        let mut chosen = *self.rng.choice(&suitable[..among])?;
        if chosen.sizes.is_empty() {
            chosen = self.rng.choice(&suitable)?;
        }
        self.first.get_or_insert(chosen);
        self.is_exact &= chosen.is_exact;
        Some(chosen.name.clone())
    }
}

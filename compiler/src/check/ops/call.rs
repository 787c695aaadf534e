//! Reading the arguments of an operation as tensors, sizes, axes and options.

use crate::check::advice::advise_on_cast;
use crate::check::checker::Checker;
use crate::check::expressions::operator::Domain;
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::{Result, counted};
use crate::ir::{Axes, DType, Node, Op, message};
use crate::size::Size;
use std::ops::{Deref, DerefMut};

/// One use of an operation.
pub(in crate::check) struct Call<'a, 'g> {
    pub(super) checker: &'a mut Checker<'g>,
    /// By parameter. A parameter written `..name` has any number.
    pub(super) arguments: Vec<(&'static str, Argument<'g>)>,
}

impl<'g> Deref for Call<'_, 'g> {
    type Target = Checker<'g>;
    fn deref(&self) -> &Checker<'g> {
        self.checker
    }
}

impl<'g> DerefMut for Call<'_, 'g> {
    fn deref_mut(&mut self) -> &mut Checker<'g> {
        self.checker
    }
}

impl<'g> Call<'_, 'g> {
    /// The arguments for these parameters, in this order.
    pub fn all(&self, names: &[&str]) -> Vec<Argument<'g>> {
        let given = |name| self.arguments.iter().filter(move |(parameter, _)| parameter == name);
        names.iter().flat_map(given).map(|(_, argument)| argument.clone()).collect()
    }

    pub fn get(&self, name: &str) -> Argument<'g> {
        self.all(&[name]).swap_remove(0)
    }

    /// Whether the argument is this bare word.
    pub fn is(&self, name: &str, word: &str) -> bool {
        matches!(self.get(name).value, Val::Word(given) if *given == *word)
    }

    pub fn x(&mut self, name: &str, domain: Domain) -> Result<Node<'g>> {
        self.xs([name], domain).map(|[x]| x)
    }

    /// Tensors of one element type.
    pub fn xs<const N: usize>(
        &mut self,
        names: [&str; N],
        domain: Domain,
    ) -> Result<[Node<'g>; N]> {
        let arguments = self.all(&names);
        let nodes = self.alike(&arguments, domain.fallback())?;
        self.require_domain(nodes[0], domain)?;
        Ok(std::array::from_fn(|i| nodes[i]))
    }

    /// A tensor that must have this element type.
    pub fn typed(&mut self, name: &str, dtype: DType) -> Result<Node<'g>> {
        let argument = self.get(name);
        let node = self.tensor_as(&argument, dtype)?;
        if node.dtype() == dtype {
            return Ok(node);
        }
        let error = self.error_at(
            argument.loc,
            format!("needs {} to hold {dtype}, but it holds {}", argument.label, node.dtype()),
        );
        Err(error.help(advise_on_cast(node, dtype)))
    }

    pub fn scalar(&mut self, name: &str, dtype: DType) -> Result<Node<'g>> {
        let node = self.typed(name, dtype)?;
        self.require_rank(node, 0..=0).map(|()| node)
    }

    pub fn dtype(&self, name: &str) -> Result<DType> {
        match self.get(name) {
            Argument { value: Val::DType(dtype), .. } => Ok(dtype),
            Argument { value, loc, .. } => Err(self.error_at(
                loc,
                format!(
                    "needs `{name}` to be a type such as `f32`, but it is {}",
                    self.show(&value)
                ),
            )),
        }
    }

    pub fn switch(&self, name: &str) -> Result<bool> {
        self.flag(&self.get(name))
    }

    pub fn integer(&mut self, name: &str) -> Result<Size> {
        let argument = self.get(name);
        self.size(&argument)
    }

    /// An integer that is at least `least`.
    pub fn count(&mut self, name: &str, least: i64) -> Result<Size> {
        let argument = self.get(name);
        self.bounded(&argument, least)
    }

    pub fn bounded(&mut self, argument: &Argument<'g>, least: i64) -> Result<Size> {
        let size = self.size(argument)?;
        self.require_at_least(&size, least, &argument.label).map(|()| size)
    }

    pub fn list(&mut self, name: &str) -> Result<Vec<Argument<'g>>> {
        let argument = self.get(name);
        self.entries(&argument)
    }

    /// The elements of a list, or a single integer as a list of one.
    pub fn one_or_list(&mut self, name: &str) -> Result<Vec<Argument<'g>>> {
        let argument = self.get(name);
        let is_one = argument.value.is_scalars() && argument.value.parts().is_empty();
        if is_one { Ok(vec![argument]) } else { self.list(name) }
    }

    /// A list of sizes.
    pub fn sizes(&mut self, name: &str) -> Result<Vec<Size>> {
        self.list(name)?.iter().map(|entry| self.bounded(entry, 0)).collect()
    }

    /// A list of sizes for a new tensor.
    pub fn dims(&mut self, name: &str, dtype: DType) -> Result<Vec<Size>> {
        let shape = self.sizes(name)?;
        self.graph.perform(Op::RequireShape(dtype, shape.clone().into()), &[]);
        Ok(shape)
    }

    /// Requires a list to have one entry for each axis of `x`.
    pub fn one_for_each_axis(&self, name: &str, len: usize, x: Node<'g>) -> Result<()> {
        let (entries, axes) = (counted(len, "entry", "entries"), counted(x.rank(), "axis", "axes"));
        let error = || {
            self.error_at(
                self.get(name).loc,
                format!("has {entries} in `{name}`, but {} has {axes}", self.label(x)),
            )
        };
        (len == x.rank()).then_some(()).ok_or_else(error)
    }

    pub fn axis_of(&mut self, argument: &Argument<'g>, rank: usize) -> Result<usize> {
        let axis = self.constant(argument)?;
        let counted_up = if axis < 0 { axis + rank as i64 } else { axis };
        usize::try_from(counted_up).ok().filter(|&axis| axis < rank).ok_or_else(|| {
            let choice = if rank == 0 {
                "there is none".into()
            } else {
                format!("it must be from -{rank} to {}", rank - 1)
            };
            self.error_at(argument.loc, format!("has no axis {axis}: {choice}"))
        })
    }

    pub fn axis(&mut self, name: &str, rank: usize) -> Result<usize> {
        let argument = self.get(name);
        self.axis_of(&argument, rank)
    }

    /// One axis or a list of different ones, in the order given.
    pub fn axis_list(&mut self, name: &str, rank: usize) -> Result<Vec<usize>> {
        let mut axes = Vec::new();
        for entry in self.one_or_list(name)? {
            let axis = self.axis_of(&entry, rank)?;
            if axes.contains(&axis) {
                return Err(self.error_at(entry.loc, format!("names axis {axis} twice")));
            }
            axes.push(axis);
        }
        Ok(axes)
    }

    /// As `axis_list`, or the word `all`.
    pub fn axes(&mut self, name: &str, rank: usize) -> Result<Axes> {
        if self.is(name, "all") || self.is(name, "none") {
            return Ok((0..rank).collect());
        }
        Ok(self.axis_list(name, rank)?.into_iter().collect())
    }

    /// `total / divisor`, which must be exact. `subject` is what `total` is to the user.
    pub fn divided(&mut self, total: &Size, divisor: &Size, subject: &str) -> Result<Size> {
        let quotient = self.named_if_long(total.floor_div(divisor));
        let whole = &quotient * divisor;
        self.require_equal(&whole, total, |_| {
            message![
                format!("needs {subject} to be a multiple of "),
                divisor,
                ", but it is ",
                total
            ]
        })?;
        Ok(quotient)
    }
}

//! Reading the arguments of an operation as tensors, sizes, axes and options.

use crate::check::advice::advise_on_cast;
use crate::check::checker::Checker;
use crate::check::expressions::operator::Domain;
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::{Result, counted};
use crate::ir::{Axes, DType, ErrorKind, MapFn, Node, Op, message};
use crate::parse::ast::Name;
use crate::size::{Size, SymbolKind, Verdict};
use std::ops::{Deref, DerefMut};

/// One use of an operation.
pub(in crate::check) struct Call<'a, 'g> {
    pub(super) checker: &'a mut Checker<'g>,
    /// By parameter. A parameter written `..name` has any number.
    pub(super) arguments: Vec<(&'static str, Argument<'g>)>,
    /// The name of each argument of a parameter that is written `**name`.
    pub(super) other_names: Vec<&'g Name>,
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

    /// The meaning of an option, which is one of these strings, or the same as a bare word.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Argument { value, loc, .. } = self.get(name);
        let given = match &value {
            Val::Text(given) | Val::Word(given) => &**given,
            _ => "",
        };
        let chosen = choices.iter().find(|(word, _)| *word == given).map(|&(_, meaning)| meaning);
        chosen.ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| format!("{word:?}")).collect();
            let (last, others) = words.split_last().expect("a choice");
            self.error_at(loc, format!("needs `{name}` to be {} or {last}", others.join(", ")))
        })
    }

    /// A tensor, unless the argument is `none`.
    pub fn optional(&mut self, name: &str, dtype: DType) -> Result<Option<Node<'g>>> {
        (!self.is(name, "none")).then(|| self.typed(name, dtype)).transpose()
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
        if dtype.is_quantised() {
            self.require_whole_blocks(&shape, dtype)?;
        }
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

    /// The lesser or the greater of two sizes, for a result that is known not to be negative.
    pub fn extreme_size(&mut self, function: MapFn, a: &Size, b: &Size) -> Size {
        let is_proved =
            |&(low, high): &(&Size, &Size)| self.facts.at_most(low, high) == Verdict::Proved;
        match [(a, b), (b, a)].into_iter().find(is_proved) {
            Some((low, high)) => if function == MapFn::Minimum { low } else { high }.clone(),
            None => {
                let [a, b] = [a, b].map(|size| self.graph.size_value(size));
                self.read(a.binary(function, b), SymbolKind::Unknown)
            }
        }
    }

    /// `size`, or 0 if it is negative.
    pub fn at_least_zero(&mut self, size: &Size) -> Size {
        self.extreme_size(MapFn::Maximum, size, &0.into())
    }

    /// What is left of an axis without `cut` elements. It stops at 0, as in NumPy, unless it is
    /// made of declared names: `N - 1` is then kept for the type, and an `N` of 0 is an error.
    pub fn shortened(&mut self, (x, axis): (Node<'g>, usize), cut: &Size) -> Result<Size> {
        let (size, rest) = (x.size(axis), self.facts.resolve(&(x.size(axis) - cut)));
        if !rest.is_nameable() || rest.constant().is_some() {
            return Ok(self.at_least_zero(&rest));
        }
        self.require_at_most((cut, &size), ErrorKind::Shape, |c| {
            let needs = format!("needs axis {axis} of {} to be at least ", c.label(x));
            message![needs, cut, ", but it is ", &size]
        })?;
        Ok(rest)
    }

    /// Requires that an axis has an element, if `wanted` of them are to be made from it.
    pub fn require_source(&mut self, (x, axis): (Node<'g>, usize), wanted: &Size) -> Result<()> {
        let wanted = wanted.constant().map_or(wanted.clone(), |count| count.min(1).into());
        self.require_at_most((&wanted, &(&wanted * &x.size(axis))), ErrorKind::Shape, |c| {
            message![format!(
                "needs at least one element, but axis {axis} of {} is empty",
                c.label(x)
            )]
        })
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

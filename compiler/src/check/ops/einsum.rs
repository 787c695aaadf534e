//! Products written in index notation.

use super::diagonals::diagonal;
use super::einsum_order::{Order, Planner};
use super::integers::without_wrapping;
use super::{Call, operations};
use crate::check::expressions::operator::Domain::Numbers;
use crate::check::values::value::Val;
use crate::diagnostic::{Result, counted};
use crate::ir::{DType, MAX_RANK, MapFn, Node, Type};

operations! {
    "einsum(equation, ..operands)"
        "Sums products over the letters that the result lacks, as in `\"bij,bjk->bik\"`. `...` stands for further axes. Three or more operands are multiplied in an order that suits their sizes."
        => einsum;
}

/// A tensor with a letter for each axis. The axes of `...` are digits, counted from its end.
#[derive(Clone)]
struct Labelled<'g> {
    node: Node<'g>,
    letters: Vec<char>,
}

impl<'g> Labelled<'g> {
    fn axis(&self, letter: char) -> Option<usize> {
        self.letters.iter().position(|&other| other == letter)
    }

    fn arranged(&self, letters: &[char]) -> Node<'g> {
        self.node.permute(letters.iter().filter_map(|&letter| self.axis(letter)))
    }

    /// Keeps the diagonal of any two axes with one letter.
    fn without_repeats(self) -> Self {
        let Some(second) =
            (0..self.letters.len()).find(|&axis| self.axis(self.letters[axis]) != Some(axis))
        else {
            return self;
        };
        let first = self.axis(self.letters[second]).expect("an earlier axis");
        let mut order: Vec<_> =
            (0..self.letters.len()).filter(|&axis| axis != first && axis != second).collect();
        order.push(first);
        let matrices = self.node.permute(order.iter().copied().chain([second]));
        let node = diagonal(matrices, &[0.into(), 0.into()], self.node.size(first));
        Self { node, letters: order.iter().map(|&axis| self.letters[axis]).collect() }
            .without_repeats()
    }

    fn summed(self, is_needed: impl Fn(char) -> bool) -> Self {
        let axes = (0..self.letters.len()).filter(|&axis| !is_needed(self.letters[axis])).collect();
        Self {
            node: self.node.sum(axes, false),
            letters: self.letters.into_iter().filter(|&letter| is_needed(letter)).collect(),
        }
    }

    fn times(self, other: Self, is_needed: impl Fn(char) -> bool) -> Self {
        let a = self.summed(|letter| is_needed(letter) || other.axis(letter).is_some());
        let b = other.summed(|letter| is_needed(letter) || a.axis(letter).is_some());
        let (shared, rows): (Vec<_>, Vec<_>) =
            a.letters.iter().partition(|&&letter| b.axis(letter).is_some());
        let (batch, summed): (Vec<_>, Vec<_>) =
            shared.into_iter().partition(|&letter| is_needed(letter));
        let columns: Vec<_> =
            b.letters.iter().copied().filter(|&letter| a.axis(letter).is_none()).collect();
        let left = a.arranged(&[&batch[..], &rows, &summed].concat());
        let right = b.arranged(&[&batch[..], &summed, &columns].concat());
        Self {
            node: left.contract(right, batch.len(), summed.len()),
            letters: [batch, rows, columns].concat(),
        }
    }
}

fn expand(term: &str, extra: usize) -> Vec<char> {
    let digits: String =
        (0..extra.min(10) as u32).rev().filter_map(|digit| char::from_digit(digit, 10)).collect();
    term.replacen("...", &digits, 1).chars().collect()
}

fn einsum<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (equation, arguments) = (c.get("equation"), c.all(&["..operands"]));
    let mistake = |c: &Call, what: String| c.error_at(equation.loc, what);
    let Val::Text(text) = &equation.value else {
        return Err(mistake(c, "needs an equation first, such as \"ij,jk->ik\"".into()));
    };
    let text = text.replace(' ', "");
    let (inputs, output) =
        text.split_once("->").map_or((&*text, None), |(inputs, output)| (inputs, Some(output)));
    let terms: Vec<_> = inputs.split(',').collect();
    if terms
        .iter()
        .chain(&output)
        .any(|term| !term.replacen("...", "", 1).chars().all(|letter| letter.is_ascii_alphabetic()))
    {
        return Err(mistake(c, "needs an equation of letters, commas, `...` and one `->`".into()));
    }
    if terms.len() != arguments.len() {
        return Err(mistake(
            c,
            format!(
                "names {}, but has {}",
                counted(terms.len(), "operand", "operands"),
                arguments.len()
            ),
        ));
    }
    let mut operands = Vec::new();
    for (term, node) in terms.iter().zip(c.alike(&arguments, Numbers.fallback())?) {
        let named = expand(term, 0).len();
        if term.contains("...") {
            c.require_rank(node, named..)
        } else {
            c.require_rank(node, named..=named)
        }?;
        operands.push(Labelled {
            node: c.require_domain(node, Numbers)?,
            letters: expand(term, node.rank() - named),
        });
    }
    agree(c, &mut operands)?;

    let mut letters: Vec<char> =
        operands.iter().flat_map(|operand| operand.letters.clone()).collect();
    letters.sort_unstable();
    let extra = letters
        .iter()
        .filter_map(|letter| letter.to_digit(10))
        .max()
        .map_or(0, |last| last as usize + 1);
    let once = letters.chunk_by(char::eq).filter(|run| run.len() == 1 && run[0].is_alphabetic());
    let result = expand(
        &output.map_or_else(|| format!("...{}", once.flatten().collect::<String>()), String::from),
        extra,
    );
    let is_odd =
        |&(at, letter): &(usize, &char)| !letters.contains(letter) || result[..at].contains(letter);
    if let Some((_, letter)) = result.iter().enumerate().find(is_odd) {
        return Err(mistake(
            c,
            format!("needs `{letter}` to stand in an operand, and only once in the result"),
        ));
    }
    let operands: Vec<_> = operands.into_iter().map(Labelled::without_repeats).collect();
    if let [only] = &operands[..]
        && only.letters.len() == result.len()
    {
        return Ok(only.arranged(&result).into());
    }
    let axes = operands.iter().map(|Labelled { node, letters }| {
        letters.iter().copied().zip(node.shape().iter().map(|size| c.facts.resolve(size))).collect()
    });
    let planner = Planner::new(axes.collect(), &result);
    let product = without_wrapping(c, operands[0].node.dtype(), DType::I64, |wide| {
        let widen = |operand: Labelled<'g>| Labelled { node: operand.node.cast(wide), ..operand };
        let operands: Vec<_> = operands.into_iter().map(widen).collect();
        let orders = planner.orders();
        in_cheapest_order(&planner, &orders, &operands, &result)
    });
    Ok(product.into())
}

/// Chooses among the orders at run time, if there are several.
fn in_cheapest_order<'g>(
    planner: &Planner,
    orders: &[Order],
    operands: &[Labelled<'g>],
    result: &[char],
) -> Node<'g> {
    let (first, others) = orders.split_first().expect("there is an order");
    let cost = |order| planner.run_time_cost(operands[0].node.graph, order);
    let Some(least) = others.iter().map(cost).reduce(|a, b| a.binary(MapFn::Minimum, b)) else {
        return in_order(first, operands, result);
    };
    let [product] = cost(first).binary(MapFn::Le, least).branch(
        || [in_order(first, operands, result)],
        || [in_cheapest_order(planner, others, operands, result)],
    );
    product
}

fn in_order<'g>(order: &Order, operands: &[Labelled<'g>], result: &[char]) -> Node<'g> {
    let mut operands = operands.to_vec();
    for &[first, second] in order.iter().map(|step| &step.pair) {
        let (right, left) = (operands.remove(second), operands.remove(first));
        let product = left.times(right, |letter| {
            result.contains(&letter) || operands.iter().any(|other| other.axis(letter).is_some())
        });
        operands.insert(first, product);
    }
    operands.remove(0).summed(|letter| result.contains(&letter)).arranged(result)
}

/// Checks that each letter has one size, and stretches an axis of size 1 that stands in `...`.
fn agree<'g>(c: &mut Call<'_, 'g>, operands: &mut [Labelled<'g>]) -> Result<()> {
    // The axes of a leading `...` broadcast as those of a batch do. One more stands for the rest.
    let mut batches = Vec::new();
    for Labelled { node, letters } in &*operands {
        let leading = letters.iter().take_while(|letter| letter.is_numeric()).count();
        let shape = [&node.shape()[..leading.min(MAX_RANK - 1)], &[1.into()]].concat();
        let (batch, label) = (c.graph.declare(Type::tensor(node.dtype(), shape)), c.label(*node));
        c.labels.insert(batch.value, label);
        batches.push(batch);
    }
    c.refuse_stretched_columns(&batches, 1)?;
    let mut firsts: Vec<(char, (Node<'g>, usize))> = Vec::new();
    for operand in &*operands {
        for (axis, &letter) in operand.letters.iter().enumerate() {
            match firsts.iter().find(|(other, _)| *other == letter) {
                _ if letter.is_numeric() && operand.node.size(axis).is(1) => {}
                Some(&(_, first)) => c.same_size(first, (operand.node, axis))?,
                None => firsts.push((letter, (operand.node, axis))),
            }
        }
    }
    for Labelled { node, letters } in operands {
        let size = |letter: &char| {
            firsts
                .iter()
                .find(|(other, _)| other == letter)
                .map_or(1.into(), |(_, (x, axis))| x.size(*axis))
        };
        *node = node.broadcast(&letters.iter().map(size).collect::<Vec<_>>());
    }
    Ok(())
}

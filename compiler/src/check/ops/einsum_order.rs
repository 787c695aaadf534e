//! The order in which `einsum` multiplies its operands, two at a time.
//!
//! The best order depends on sizes that may be known only at run time. So it is sought under many
//! guesses of those, and the few orders that some guess needs are all compiled.

use crate::ir::{DType, Graph, MAX_RANK, Node};
use crate::size::Size;

/// Writing an element and reading it back takes about as long as this many multiplications.
const STORE_COST: f64 = 16.0;
/// The two guesses of a size that is not a known number.
const LARGE: f64 = 4096.0;
const SMALL: f64 = 8.0;
/// Enough for every combination of six unknown sizes.
const MOST_GUESSES: u64 = 64;
/// A further order is compiled if it is this many times cheaper under some guess.
const WORTHWHILE_GAIN: f64 = 4.0;
const MOST_ORDERS: usize = 6;
/// Five operands have 180 orders, which are all tried. With more, the cheapest step is taken.
const MOST_SEARCHED: usize = 5;
/// Beyond this many operands there is only one guess, which keeps compiling quick.
const MOST_GUESSED: usize = 12;

/// A set of letters, with a bit for each. An equation has at most 52, and 10 for `...`.
type Letters = u64;

#[derive(Clone, Copy)]
pub(super) struct Step {
    /// Two positions among the operands that are left, in rising order. The product takes the first.
    pub pair: [usize; 2],
    /// The letters of both operands, and those of their product.
    walked: Letters,
    kept: Letters,
}

pub(super) type Order = Vec<Step>;

pub(super) struct Planner {
    /// The size of each letter, by its bit.
    sizes: Vec<Size>,
    operands: Vec<Letters>,
    result: Letters,
}

impl Planner {
    /// `operands` has the letter and the size of each of their axes.
    pub fn new(operands: Vec<Vec<(char, Size)>>, result: &[char]) -> Self {
        let mut axes = operands.concat();
        axes.sort_by_key(|(letter, size)| (*letter, size.vagueness()));
        axes.dedup_by_key(|(letter, _)| *letter);
        let bit = |letter: char| 1 << axes.partition_point(|(other, _)| *other < letter);
        let set = |own: &Vec<(char, Size)>| own.iter().map(|(letter, _)| bit(*letter)).sum();
        let result: Letters = result.iter().map(|&letter| bit(letter)).sum();
        let operands: Vec<Letters> = operands.iter().map(set).collect();
        // A letter that only one operand has is summed before any product.
        let needed = result | held_by_several(&operands)[0];
        Self {
            operands: operands.iter().map(|letters| letters & needed).collect(),
            sizes: axes.into_iter().map(|(_, size)| size).collect(),
            result,
        }
    }

    /// At least one order, and others where unknown sizes could make them much cheaper.
    pub fn orders(&self) -> Vec<Order> {
        let guesses = self.guesses();
        let best: Vec<_> = guesses.iter().map(|sizes| self.search(&self.operands, sizes)).collect();
        let mut orders = vec![best[0].1.clone()];
        while orders.len() < MOST_ORDERS {
            let gains = guesses.iter().zip(&best).map(|(sizes, (least, order))| {
                let cost = |order: &Order| order.iter().map(|step| step.cost(sizes)).sum::<f64>();
                (orders.iter().map(cost).fold(f64::INFINITY, f64::min) / least, order)
            });
            let worthwhile = gains.filter(|(gain, _)| *gain > WORTHWHILE_GAIN);
            let Some((_, order)) = worthwhile.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            orders.push(order.clone());
        }
        orders
    }

    /// The cost of an order with the true sizes, as an `f64[]`.
    pub fn run_time_cost<'g>(&self, graph: &'g Graph, order: &Order) -> Node<'g> {
        let len = |letters: Letters| {
            let sizes = members(letters).map(|bit| graph.size_value(&self.sizes[bit]));
            sizes.fold(graph.float(DType::F64, 1.0), |len, size| len * size.cast(DType::F64))
        };
        let costs = order.iter().map(|step| len(step.walked) + len(step.kept) * STORE_COST);
        costs.fold(graph.float(DType::F64, 0.0), |total, cost| total + cost)
    }

    /// Each has a number for every letter. In the first, all unknown sizes are large.
    fn guesses(&self) -> Vec<Vec<f64>> {
        // An odd multiplier runs through every pattern of the low bits, and scatters the high ones.
        const SCATTER: u64 = 0x9E37_79B9_7F4A_7C15;
        let mut unknown: Vec<_> =
            self.sizes.iter().filter(|size| size.constant().is_none()).collect();
        unknown.sort();
        unknown.dedup();
        let count = match self.operands.len() {
            3..=MOST_GUESSED => MOST_GUESSES.min(1 << unknown.len()),
            _ => 1,
        };
        let guess = |small: u64| {
            let number = |size: &Size| match size.constant() {
                Some(number) => number as f64,
                None if small >> unknown.partition_point(|other| *other < size) & 1 == 1 => SMALL,
                None => LARGE,
            };
            self.sizes.iter().map(number).collect()
        };
        (0..count).map(|index| guess(index.wrapping_mul(SCATTER))).collect()
    }

    /// The cheapest order found and its cost. Of equal ones, it is the nearest to left to right.
    fn search(&self, operands: &[Letters], sizes: &[f64]) -> (f64, Order) {
        let [by_two, by_three] = held_by_several(operands);
        let mut steps = Vec::new();
        for (second, &b) in operands.iter().enumerate() {
            for (first, &a) in operands[..second].iter().enumerate() {
                let kept = (a | b) & (self.result | by_three) | (a ^ b) & by_two;
                let step = Step { pair: [first, second], walked: a | b, kept };
                steps.push((step.cost(sizes), step));
            }
        }
        if operands.len() > MOST_SEARCHED {
            steps = steps.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).into_iter().collect();
        }
        let orders = steps.into_iter().map(|(cost, step)| {
            let mut left = operands.to_vec();
            left[step.pair[0]] = step.kept;
            left.remove(step.pair[1]);
            let (later_cost, mut order) = self.search(&left, sizes);
            order.insert(0, step);
            (cost + later_cost, order)
        });
        orders.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
    }
}

impl Step {
    fn cost(&self, sizes: &[f64]) -> f64 {
        if self.kept.count_ones() as usize > MAX_RANK {
            return f64::INFINITY;
        }
        let len = |letters| members(letters).map(|bit| sizes[bit]).product::<f64>();
        len(self.walked) + len(self.kept) * STORE_COST
    }
}

/// The letters that at least two operands have, and those that at least three have.
fn held_by_several(operands: &[Letters]) -> [Letters; 2] {
    let (mut by_one, mut by_two, mut by_three) = (0, 0, 0);
    for letters in operands {
        by_three |= by_two & letters;
        by_two |= by_one & letters;
        by_one |= letters;
    }
    [by_two, by_three]
}

fn members(letters: Letters) -> impl Iterator<Item = usize> {
    (0..(Letters::BITS - letters.leading_zeros()) as usize)
        .filter(move |bit| letters >> bit & 1 == 1)
}

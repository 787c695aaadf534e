//! `RNN`, `GRU` and `LSTM`. The inputs of all steps are projected at once, before the loop.

use crate::error::{Result, quoted, refusal, require};
use crate::node::Node;
use crate::operands::bind;
use crate::scalar::Scalar::Int;
use crate::source::code::{indented, list, tuple};
use crate::value::Value;

pub fn recurrent(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    n.ignore(&["hidden_size"]);
    require!(!n.flag("input_forget"), "`input_forget` is not supported");
    let direction = n.choice("direction", &["forward", "reverse", "bidirectional"])?;
    let (is_batch_first, count) =
        (n.flag("layout"), if direction == "bidirectional" { 2 } else { 1 });
    let x = n.move_axis(&n.ranked(0, 3..=3)?, is_batch_first.into(), 0)?;
    let mut outputs = vec![Vec::new(); if n.is("LSTM") { 3 } else { 2 }];
    for side in 0..count {
        let results = one_direction(n, &x, side, count, direction == "reverse" || side == 1)?;
        outputs.iter_mut().zip(results).for_each(|(all, result)| all.push(result));
    }
    let mut results = Vec::new();
    for (at, sides) in outputs.into_iter().enumerate() {
        let batch_axis = if at == 0 { 2 } else { 1 };
        let joined = bind!(n, "stack({}, {})", list(sides), batch_axis - 1)?;
        results.push(if is_batch_first { n.move_axis(&joined, batch_axis, 0)? } else { joined });
    }
    Ok(results)
}

/// The node's activations for one direction, each as the start of a call.
fn activations(n: &Node<'_, '_>, side: usize, sides: usize) -> Result<Vec<&'static str>> {
    let defaults: &[_] = match &*n.proto.operator {
        "LSTM" => &["sigmoid", "tanh", "tanh"],
        "GRU" => &["sigmoid", "tanh"],
        _ => &["tanh"],
    };
    let Some(given) = n.attribute("activations") else { return Ok(defaults.to_vec()) };
    require!(given.texts.len() >= sides * defaults.len(), "`activations` is too short");
    let function = |name: &String| {
        let found = ["sigmoid", "tanh", "relu", "softplus"]
            .into_iter()
            .find(|own| name.eq_ignore_ascii_case(own));
        found.ok_or_else(|| refusal!("the activation {} is not supported", quoted(name)))
    };
    given.texts[side * defaults.len()..][..defaults.len()].iter().map(function).collect()
}

/// Gives the hidden state of every step, and then the last of each state.
fn one_direction(
    n: &mut Node<'_, '_>,
    x: &Value,
    side: usize,
    sides: usize,
    is_backward: bool,
) -> Result<Vec<Value>> {
    let (w, r) = (
        bind!(n, "{}[{side}]", n.ranked(1, 3..=3)?)?,
        bind!(n, "{}[{side}]", n.ranked(2, 3..=3)?)?,
    );
    let (steps, state_shape) = (&x.shape[0], [x.shape[1].clone(), r.shape[1].clone()]);
    let biases = match n.optional(3) {
        Some(both) => n.bind_all(format!("split({both}[{side}], 2)"))?,
        None => vec![bind!(n, "fill([{}], {})", r.shape[0], x.number(0.0))?; 2],
    };
    let x = n.agreeing(x, &[None, None, Some(&w.shape[1])])?;
    let projected = bind!(n, "linear({x}, {w}, {})", biases[0])?;
    let [h, c, all, t, own, step] = n.locals(["h", "c", "outputs", "t", "recurrent", "is_running"]);
    let states = if n.is("LSTM") { vec![h.clone(), c.clone()] } else { vec![h.clone()] };
    let mut lines = Vec::new();
    for (at, state) in states.iter().enumerate() {
        let first = match n.optional(5 + at) {
            Some(first) if n.flag("layout") => format!("{first}[.., {side}]"),
            Some(first) => format!("{first}[{side}]"),
            None => x.number(0.0).to_string(),
        };
        lines.push(format!("let mut {state} = broadcast_to({first}, {});", list(&state_shape)));
    }
    lines.push(format!(
        "let mut {all} = fill({}, {});",
        list([steps].into_iter().chain(&state_shape)),
        x.number(0.0)
    ));

    let (functions, limit) =
        (activations(n, side, sides)?, n.attribute("clip").map(|_| n.float("clip", 0.0)));
    let apply = |at: usize, sum: String| match &limit {
        Some(limit) => format!("{}(clip({sum}, -{limit}, {limit}))", functions[at]),
        None => format!("{}({sum})", functions[at]),
    };
    let mut pass = vec![format!("let {own} = linear({h}, {r}, {});", biases[1])];
    let next = if n.is("LSTM") {
        let [i, o, f, g, cell] =
            n.locals(["input_gate", "output_gate", "forget_gate", "candidate", "cell"]);
        let (holes, width) = (n.optional(7), &state_shape[1]);
        let peek = |at: i64, cell: &str| {
            let range = [at, at + 1].map(|at| (width.clone() * at).operand()).join("..");
            holes
                .as_ref()
                .map_or(String::new(), |holes| format!(" + {holes}[{side}, {range}] * {cell}"))
        };
        pass.push(format!("let ({i}, {o}, {f}, {g}) = split({projected}[{t}] + {own}, 4, 1);"));
        let (kept, added) =
            (apply(0, format!("{f}{}", peek(2, &c))), apply(0, format!("{i}{}", peek(0, &c))));
        pass.push(format!("let {cell} = {kept} * {c} + {added} * {};", apply(1, g.to_string())));
        vec![
            format!("{} * {}({cell})", apply(0, format!("{o}{}", peek(1, &cell))), functions[2]),
            cell.to_string(),
        ]
    } else if n.is("GRU") {
        let [z, reset, g, own_z, own_reset, own_g] =
            n.locals(["update", "reset", "candidate", "update", "reset", "candidate"]);
        let (is_reset_last, last) =
            (n.flag("linear_before_reset"), (state_shape[1].clone() * Int(2)).operand());
        pass.push(format!("let ({z}, {reset}, {g}) = split({projected}[{t}], 3, 1);"));
        pass.push(format!(
            "let ({own_z}, {own_reset}, {}) = split({own}, 3, 1);",
            if is_reset_last { &own_g } else { "_" }
        ));
        pass.push(format!("let {z} = {};", apply(0, format!("{z} + {own_z}"))));
        let reset = apply(0, format!("{reset} + {own_reset}"));
        let sum = match is_reset_last {
            true => format!("{g} + {reset} * {own_g}"),
            false => format!("{g} + linear({reset} * {h}, {r}[{last}..], {}[{last}..])", biases[1]),
        };
        vec![format!("(1.0 - {z}) * {} + {z} * {h}", apply(1, sum))]
    } else {
        vec![apply(0, format!("{projected}[{t}] + {own}"))]
    };
    if let Some(lengths) = n.optional(4) {
        let lengths = n.agreeing(&lengths, &[Some(&state_shape[0])])?;
        let kept = Vec::from_iter(
            next.iter()
                .zip(&states)
                .map(|(next, state)| format!("select({step}, {next}, {state})")),
        );
        pass.push(format!("let {step} = expand_dims({t} < {lengths} as i64, 1);"));
        pass.push(format!(
            "{} = {};\n{all}[{t}] = select({step}, {h}, 0.0);",
            tuple(&states),
            tuple(&kept)
        ));
    } else {
        pass.push(format!("{} = {};\n{all}[{t}] = {h};", tuple(&states), tuple(&next)));
    }
    let order = if is_backward {
        format!("rev(0..{})", steps.operand())
    } else {
        format!("0..{}", steps.operand())
    };
    lines.push(format!("for {t} in {order} {{\n{}\n}}", indented(&pass.join("\n"))));
    lines.push(tuple(&[&[all], &states[..]].concat()));
    n.bind_all(format!("{{\n{}\n}}", indented(&lines.join("\n"))))
}

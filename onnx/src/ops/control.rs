//! `If`, `Loop` and `Scan`, and the branches for axes that are known only at run time.

use super::Lowering;
use crate::error::{Fault, RANK_DEPENDS, Result, refusal, require};
use crate::file::DType;
use crate::node::{self, Node};
use crate::operands::{bind, integer};
use crate::scalar::Scalar;
use crate::source::code::{Statement, block, list, mentions, tuple};
use crate::value::Value;
use std::rc::Rc;

/// Each choice of axes is compiled, so there may be only so many.
const MOST_CHOICES: usize = 64;

/// Runs `lower` in a block of its own, and gives that block's statements too.
fn nested<'w, 'm, T>(
    n: &mut Node<'w, 'm>,
    lower: impl FnOnce(&mut Node<'w, 'm>) -> Result<T>,
) -> Result<(Vec<Statement>, T)> {
    let outer = n.walker.builder.open_block();
    let lowered = lower(n);
    let statements = n.walker.builder.close_block(outer);
    Ok((statements, lowered?))
}

pub fn branch(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    let (condition, graphs) =
        (n.only(&n.input(0)?)?, [n.subgraph("then_branch")?, n.subgraph("else_branch")?]);
    if let Some(truth) = condition.constant() {
        return n.walker.graph(graphs[usize::from(truth == 0.0)], Vec::new());
    }
    let [then, otherwise] = graphs.map(|graph| nested(n, |n| n.walker.graph(graph, Vec::new())));
    let arms = [then?, otherwise?];
    let [first, second] = arms.each_ref().map(|(_, values)| values.iter().map(Value::rank));
    require!(first.eq(second), "its branches differ, so {RANK_DEPENDS}");
    let [then, otherwise] = arms.map(|(statements, values)| block(statements, &tuple(&values)));
    n.bind_all(format!("if {condition} {then} else {otherwise}"))
}

/// Lowers a node once for each list of axes that its input could hold, in a chain of `if`s.
pub fn for_each_choice_of_axes(
    n: &mut Node<'_, '_>,
    lowering: &Lowering,
    input: usize,
    rank: usize,
    is_ordered: bool,
) -> Result<Vec<Value>> {
    let (given, mut choices) = (n.input(input)?, vec![Vec::<usize>::new()]);
    let count = node::entries(&given)?.len();
    for _ in 0..count {
        let longer = |chosen: &Vec<usize>| {
            let is_next = |axis: &usize| {
                if is_ordered { !chosen.contains(axis) } else { chosen.last() < Some(axis) }
            };
            Vec::from_iter((0..rank).filter(is_next).map(|axis| [chosen, &[axis][..]].concat()))
        };
        choices = choices.iter().flat_map(longer).collect();
        require!(
            choices.len() <= MOST_CHOICES,
            "its axes are known only at run time, and could be too many lists"
        );
    }
    let flat = n.reshape(&given, &[Scalar::Int(count as i64)])?;
    let axes = n.wrapped(&flat, &integer(rank as i64))?;
    let axes = if is_ordered || count == 1 { axes } else { bind!(n, "sort({axes})")? };
    let (mut code, mut refused) = (String::new(), Fault::UnknownAxes { input, rank, is_ordered });
    for choice in choices {
        n.walker.count_node()?;
        let chosen = Value::vector(
            DType::I64,
            choice.iter().map(|&axis| Scalar::Int(axis as i64)).collect(),
        );
        n.inputs[input].0 = Some(chosen.clone());
        // A choice that the shapes rule out is an error when the model runs.
        match nested(n, |n| lowering.apply(n)) {
            Ok((statements, values)) => {
                code += &format!(
                    "if all({axes} == {chosen}) {} else ",
                    block(statements, &tuple(&values))
                )
            }
            Err(cause) => refused = cause,
        }
    }
    if code.is_empty() {
        return Err(refused);
    }
    n.bind_all(format!(
        "{code}{{\n    panic!(\"`{}` cannot take these axes\")\n}}",
        n.proto.operator
    ))
}

/// The parts of a loop that `Loop` and `Scan` differ in.
struct Passes {
    counter: Rc<str>,
    count: String,
    /// Whether the first carried value tells if the loop goes on.
    is_conditional: bool,
}

pub fn repeat(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    let [counter] = n.locals(["pass"]);
    let count =
        if n.optional(0).is_some() { n.entry(0)?.max(0).operand() } else { "i64::MAX".into() };
    let condition = n.optional(1).map(|condition| n.only(&condition)).transpose()?;
    let passes = Passes { counter: counter.clone(), count, is_conditional: condition.is_some() };
    let mut first = vec![condition.unwrap_or(Value::scalar(DType::Bool, Scalar::Int(1)))];
    first.extend((2..n.inputs.len()).map(|at| n.input(at)).collect::<Result<Vec<_>>>()?);
    let arguments = |_: &mut Node<'_, '_>, carried: &[Value]| {
        Ok([&[Value::new(&counter, DType::I64, [].into())], carried].concat())
    };
    Ok(run(n, &passes, &first, &arguments)?.split_off(1))
}

pub fn scan(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    require!(n.opset >= 9, "the form of opset 8 is not supported");
    let (inputs, scanned) = (n.all(0)?, n.count("num_scan_inputs", 0)? as usize);
    let states = inputs
        .len()
        .checked_sub(scanned)
        .ok_or_else(|| refusal!("`num_scan_inputs` is too great"))?;
    let setting = |n: &Node<'_, '_>, name: &str, at: usize| {
        n.ints(name).and_then(|all| all.get(at).copied()).unwrap_or(0)
    };
    let mut sequences = Vec::<Value>::new();
    for (at, x) in inputs[states..].iter().enumerate() {
        let mut x = n.move_axis(x, node::axis(setting(n, "scan_input_axes", at), x.rank())?, 0)?;
        if setting(n, "scan_input_directions", at) != 0 {
            x = bind!(n, "reverse({x}, 0)")?;
        }
        let length = sequences.first().map(|first| &first.shape[0]);
        sequences.push(n.agreeing(
            &x,
            &Vec::from_iter((0..x.rank()).map(|axis| length.filter(|_| axis == 0))),
        )?);
    }
    let [counter] = n.locals(["pass"]);
    let passes = Passes {
        counter: counter.clone(),
        count: sequences[0].shape[0].operand(),
        is_conditional: false,
    };
    let arguments = |n: &mut Node<'_, '_>, carried: &[Value]| {
        let rows = sequences.iter().map(|x| bind!(n, "{x}[{counter}]"));
        carried.iter().cloned().map(Ok).chain(rows).collect()
    };
    let mut results = run(n, &passes, &inputs[..states], &arguments)?;
    n.ignore(&["scan_output_axes", "scan_output_directions"]);
    for (at, result) in results[states..].iter_mut().enumerate() {
        if setting(n, "scan_output_directions", at) != 0 {
            *result = bind!(n, "reverse({result}, 0)")?;
        }
        *result =
            n.move_axis(result, 0, node::axis(setting(n, "scan_output_axes", at), result.rank())?)?;
    }
    Ok(results)
}

type Arguments<'a> = dyn Fn(&mut Node<'_, '_>, &[Value]) -> Result<Vec<Value>> + 'a;

/// Gives the last carried values, and then each further output of the body, stacked over the passes.
fn run(
    n: &mut Node<'_, '_>,
    passes: &Passes,
    first: &[Value],
    arguments: &Arguments<'_>,
) -> Result<Vec<Value>> {
    let Passes { counter, count, is_conditional, .. } = passes;
    let variables = Vec::from_iter(first.iter().map(|_| n.walker.builder.names.fresh("carried")));
    // A carried axis keeps its size until the body is seen to change it.
    let mut types =
        Vec::from_iter(first.iter().map(|x| Vec::from_iter(x.shape.iter().map(Scalar::to_string))));
    let (mut pass, outputs) = loop {
        let (statements, (carried, outputs)) =
            nested(n, |n| one_pass(n, passes, (&variables, first, &types), arguments))?;
        variables.iter().chain([counter]).for_each(|name| n.walker.builder.forget(name));
        let before = types.clone();
        for ((sizes, old), new) in types.iter_mut().zip(&carried).zip(&outputs) {
            require!(old.rank() == new.rank(), "a carried value changes its rank");
            (0..old.rank())
                .filter(|&axis| old.shape[axis] != new.shape[axis])
                .for_each(|axis| sizes[axis] = "?".into());
        }
        if types == before {
            break (statements, outputs);
        }
    };
    let declare = |((name, x), sizes): ((&Rc<str>, &Value), &Vec<String>)| match sizes
        .contains(&"?".into())
    {
        true => format!(
            "let mut {name}: {}{} = {x};",
            x.dtype,
            list(sizes.iter().map(|size| if size.parse::<i64>().is_ok() { size } else { "?" }))
        ),
        false if x.known.is_some() => format!("let mut {name} = {x} as {};", x.dtype),
        false => format!("let mut {name} = {x};"),
    };
    let mut lines = Vec::from_iter(variables.iter().zip(first).zip(&types).map(declare));
    let mut results = Vec::from_iter(variables.iter().map(Rc::to_string));
    for output in &outputs[first.len()..] {
        let [rows] = n.locals(["rows"]);
        lines.push(format!("let mut {rows} = Vec::new();"));
        pass.push(Statement::whole(format!("{rows}.push({output});")));
        results.push(format!("stack({rows})"));
    }
    if *is_conditional {
        pass.insert(0, Statement::whole(format!("if !{} {{\n    break;\n}}", variables[0])));
    }
    let update = if first.is_empty() {
        String::new()
    } else {
        format!("{} = {};", tuple(&variables), tuple(&outputs[..first.len()]))
    };
    let pass = block(pass, &update);
    let counter = mentions(&pass).find(|&name| name == &**counter).unwrap_or("_");
    lines.push(format!("for {counter} in 0..{count} {pass}"));
    n.bind_all(block(lines.into_iter().map(Statement::whole).collect(), &tuple(&results)))
}

/// Lowers the body for carried variables of these sizes. Gives them, and its outputs.
fn one_pass(
    n: &mut Node<'_, '_>,
    Passes { counter, .. }: &Passes,
    (variables, first, types): (&[Rc<str>], &[Value], &[Vec<String>]),
    arguments: &Arguments<'_>,
) -> Result<(Vec<Value>, Vec<Value>)> {
    let graph = n.subgraph("body")?;
    let builder = &mut n.walker.builder;
    builder.declare(counter, DType::I64, [].into());
    let mut carried = Vec::new();
    for ((name, x), sizes) in variables.iter().zip(first).zip(types) {
        let size = |(axis, text): (usize, &String)| {
            if text == "?" {
                builder.size_of(name, axis, "?".into())
            } else {
                x.shape[axis].clone()
            }
        };
        let shape = sizes.iter().enumerate().map(size).collect();
        carried.push(Value { half: x.half, ..builder.declare(name, x.dtype, shape) });
    }
    let given = arguments(n, &carried)?;
    require!(
        given.len() == graph.inputs.len(),
        "its body takes {} inputs, but is given {}",
        graph.inputs.len(),
        given.len()
    );
    let named = graph.inputs.iter().zip(given).map(|(input, value)| (&*input.name, Some(value)));
    let mut outputs = n.walker.graph(graph, named.collect())?;
    require!(outputs.len() >= first.len(), "its body gives too few outputs");
    if n.is("Loop") {
        outputs[0] = n.only(&outputs[0])?;
    }
    Ok((carried, outputs))
}

//! One instruction, as a call to the runtime.

use super::body::Body;
use super::kernel;
use super::text::{self, Form, joined};
use crate::ir::{
    Convolution, Convolved, Instruction, Kernel, Op, Piece, Requirement, Routine, Term, Type, Value,
};

impl Body<'_, '_> {
    pub fn instruction(&mut self, instruction: &Instruction) {
        let Instruction { op, inputs, outputs, .. } = instruction;
        let site = self.site.clone();
        match op {
            Op::If => self.branch(instruction),
            Op::Loop => self.repetition(instruction),
            Op::Sweep(sweep) => self.sweep(sweep, instruction),
            Op::Rows(rows) => self.rows(rows, instruction),
            Op::Call(callee, sizes) => {
                self.call(*callee, joined(sizes.iter().map(text::size)), instruction)
            }
            Op::Measure(symbol, axis) => {
                self.line(format!("let s{} = {}.extent({axis})", symbol.id, self.name(inputs[0])))
            }
            Op::Read(symbol) => {
                self.line(format!("let s{}: i64 = {}", symbol.id, self.name(inputs[0])))
            }
            Op::Let(symbol, size) => {
                self.line(format!("let s{} = {}", symbol.id, text::size(size)))
            }
            Op::Require(requirement) => self.require(requirement),
            Op::RequireShape(dtype, shape) => self.line(format!(
                "rt::require_shape({}, {}, {site})?",
                text::dtype(*dtype),
                text::shape(shape)
            )),
            Op::RequireIds(limit) => self.line(format!(
                "rt::require_ids({}, {}, {site})?",
                self.array(inputs[0]),
                text::size(limit)
            )),
            Op::List(op) => self.list(op, inputs, outputs),
            Op::Routine(Routine::Key) => {
                self.line(format!("let {} = {}.key()", self.name(outputs[0]), self.name(inputs[0])))
            }
            Op::Routine(Routine::Unique) => self.line(format!(
                "let (values, ids) = rt::unique::<{}>({}, {site})?; {}",
                self.element(inputs[0]),
                self.array(inputs[0]),
                self.bindings(outputs, ["values", "ids"])
            )),
            Op::Routine(Routine::PartitionIds) => self.line(format!(
                "let [{}] = rt::{}({} {site})?",
                self.names(outputs),
                match inputs.len() {
                    1 => "partition_ids".into(),
                    _ => format!("partition::<{}, _>", self.element(inputs[0])),
                },
                joined(inputs.iter().map(|&input| self.array(input)))
            )),
            Op::Alias => {
                let value = self.converted(inputs[0], &self.graph.type_of(outputs[0]));
                self.line(format!("let {} = {value}", self.name(outputs[0])));
            }
            Op::Unlend => {
                let value = self.owned(inputs[0]);
                self.line(format!("let {} = {value}.unlent({site})?", self.name(outputs[0])));
            }
            Op::Gradient(_) | Op::Map(_) | Op::Reduce(..) => {
                unreachable!("earlier stages replace these")
            }
            _ => {
                let array = self.computed(op, inputs, outputs[0]);
                self.line(self.bindings(outputs, [&array]));
            }
        }
    }

    /// Names each array's value, in the form that its type has.
    pub fn bindings(
        &self,
        outputs: &[Value],
        arrays: impl IntoIterator<Item: AsRef<str>>,
    ) -> String {
        let bindings = outputs.iter().zip(arrays).map(|(&output, array)| {
            let value = text::from_array(array.as_ref(), &self.graph.type_of(output));
            format!("let {} = {value}", self.name(output))
        });
        bindings.collect::<Vec<_>>().join(";")
    }

    /// The array that an instruction gives.
    fn computed(&mut self, op: &Op, inputs: &[Value], output: Value) -> String {
        let (site, node) = (self.site.clone(), self.graph.node(output));
        let arrays: Vec<_> = inputs.iter().map(|&input| self.array(input)).collect();
        let (all, shape) = (joined(&arrays), text::shape(&node.shape()));
        let is_packed = inputs.iter().any(|input| self.packed.contains(input));
        let mut filled = |function: &str, arguments: String| {
            format!("rt::{function}({arguments} {}, {site})?", self.out(output))
        };
        match op {
            Op::Constant(numbers) => {
                let numbers =
                    joined(numbers.iter().map(|&number| text::literal(number, node.dtype())));
                format!(
                    "rt::Array::from_slice::<{}>(const {{ &[{numbers}] }}, {})",
                    text::element(node.dtype()),
                    text::numbers(&node.shape())
                )
            }
            Op::Placeholder if node.ty() == Type::List => "rt::List::new()".into(),
            Op::Placeholder => format!("rt::Array::zeros({}, {shape})", text::dtype(node.dtype())),
            Op::Contract { batch, summed } if !is_packed => {
                format!("rt::contract({all} {batch}, {summed}, {}, {site})?", self.out(output))
            }
            Op::Contract { .. } => format!(
                "rt::contract_with({}, &{}, {}, {site})?",
                arrays[0],
                self.name(inputs[1]),
                self.out(output)
            ),
            Op::Iota => format!("rt::iota(0, 1, {})", self.out(output)),
            Op::Scan(axis) => format!("rt::scan({all} {axis}, {})", self.out(output)),
            Op::Concat(axis) => format!("rt::concat(&[{all}], {axis}, {})", self.out(output)),
            Op::Kernel(kernel) => self.kernel(kernel, inputs, output),
            Op::View(view) => {
                format!("{}.view({})", self.viewed(inputs[0], output), text::view(view))
            }
            Op::Reshape => {
                let is_result = self.returned.contains(&output) && self.form(output) == Form::Array;
                let method = if is_result { "reshape_result" } else { "reshape" };
                format!("{}.{method}({shape}, {site})?", self.viewed(inputs[0], output))
            }
            Op::Gather(axis) => filled("gather", format!("{all} {axis},")),
            Op::GatherAlong(axis) => filled(
                &format!("gather_along::<{}>", text::element(node.dtype())),
                format!("{all} {axis},"),
            ),
            Op::Convolve(convolution) => {
                let Convolution { gives, stride, padding, dilation, groups } = &**convolution;
                let [stride, padding, dilation] =
                    [stride, padding, dilation].map(|pair| text::shape(pair));
                let geometry = format!(
                    "stride: *{stride}, padding: *{padding}, dilation: *{dilation}, groups: {}",
                    text::size(groups)
                );
                let function = match gives {
                    Convolved::Output => "convolve",
                    Convolved::InputGradient => "convolve_input_gradient",
                    Convolved::WeightGradient => "convolve_weight_gradient",
                };
                filled(function, format!("{all} rt::Convolution {{ {geometry} }},"))
            }
            Op::Routine(routine) => self.routine(*routine, inputs, output),
            _ => self.update(op, inputs, output),
        }
    }

    /// An array to take a view of. It must own its elements unless the view is copied at once.
    fn viewed(&mut self, source: Value, view: Value) -> String {
        if self.form(source).is_on_stack() && !self.form(view).is_on_stack() {
            self.owned(source)
        } else {
            format!("({})", self.array(source))
        }
    }

    fn routine(&mut self, routine: Routine, inputs: &[Value], output: Value) -> String {
        let site = self.site.clone();
        let (arrays, names) =
            (joined(inputs.iter().map(|&input| self.array(input))), self.names(inputs));
        let (function, arguments) = match routine {
            Routine::TrueIds | Routine::RepeatIds => {
                return format!("rt::{}({arrays} {site})?", kernel::snake_case(routine));
            }
            Routine::NonMaxSuppression => {
                return format!(
                    "rt::non_max_suppression::<{}, {}>({}, {}, {} {site})?",
                    self.element(inputs[0]),
                    self.element(inputs[1]),
                    self.array(inputs[0]),
                    self.array(inputs[1]),
                    self.names(&inputs[2..])
                );
            }
            Routine::Sort { axis, descending } => {
                ("sort".into(), format!("{arrays} {axis}, {descending},"))
            }
            Routine::Argsort { axis, descending } => {
                ("argsort".into(), format!("{arrays} {axis}, {descending},"))
            }
            Routine::Uniform | Routine::Normal => {
                (format!("random_{}", kernel::snake_case(routine)), format!("{names} 0,"))
            }
            Routine::Gamma => ("random_gamma".into(), names),
            Routine::Permutation => ("permutation".into(), names),
            _ => (kernel::snake_case(routine), arrays),
        };
        let element = match routine {
            Routine::Permutation | Routine::DecodeRaw | Routine::Solve | Routine::Cholesky => {
                String::new()
            }
            Routine::Argsort { .. } | Routine::TopIds => self.element(inputs[0]),
            _ => self.element(output),
        };
        format!("rt::{function}::<{element}>({arguments} {}, {site})?", self.out(output))
    }

    /// The element type of a tensor, for a kernel that is compiled only for the types in use.
    fn element(&self, value: Value) -> String {
        text::element(self.graph.node(value).dtype())
    }

    /// An instruction that changes some elements of its first input, in place if it can.
    fn update(&mut self, op: &Op, inputs: &[Value], output: Value) -> String {
        let site = self.site.clone();
        let mut others: Vec<_> = inputs[1..].iter().map(|&input| self.array(input)).collect();
        // A view of the target would keep it shared, and so have all of it copied.
        if self.form(inputs[1]) == Form::Array
            && self.viewed_root(inputs[1]) == inputs[0]
            && self.can_move(inputs[1])
        {
            self.line(format!(
                "let part = ({}).copied({site})?; drop({})",
                others[0],
                self.name(inputs[1])
            ));
            self.dying.remove(&inputs[1]);
            others[0] = "&part".into();
        }
        let destination = self.destination(inputs[0], output);
        let (others, target) = (joined(others), self.owned(inputs[0]));
        let out = format!("rt::Out::over({target}, {destination}, {site})?");
        let element = self.element(output);
        match op {
            Op::Assign(view) => format!("rt::assign({}, {others} {out})", text::view(view)),
            Op::AddToView(view) => format!("rt::add_to_view({}, {others} {out})", text::view(view)),
            Op::ScatterAdd(axis) => {
                format!("rt::scatter_add::<{element}>({others} {axis}, {out}, {site})?")
            }
            Op::ScatterAddAlong(axis) => {
                format!("rt::scatter_add_along::<{element}>({others} {axis}, {out}, {site})?")
            }
            _ => format!("rt::scatter::<{element}>({others} {out}, {site})?"),
        }
    }

    fn viewed_root(&self, value: Value) -> Value {
        match self.graph.node(value).producer() {
            Some((Op::View(_) | Op::Reshape, source)) => self.viewed_root(source[0].value),
            _ => value,
        }
    }

    fn kernel(&mut self, kernel: &Kernel, inputs: &[Value], output: Value) -> String {
        let (mut kernel, mut inputs) = (kernel.clone(), inputs.to_vec());
        let overwritten = (0..inputs.len())
            .filter(|&at| kernel.reduction.is_none() && self.can_overwrite(inputs[at], output))
            .min_by_key(|&at| (!self.succeeds(inputs[at], output), self.is_computed(inputs[at])));
        if let Some(position) = overwritten {
            inputs.swap(0, position);
            for (term, _) in &mut kernel.terms {
                if let Term::Input(index) = term
                    && (*index == 0 || *index == position)
                {
                    *index = position - *index;
                }
            }
        }
        let arrays: Vec<_> = inputs.iter().map(|&input| self.array(input)).collect();
        if let (Some((reduction, axes)), 1) = (kernel.reduction, kernel.terms.len()) {
            return format!(
                "rt::reduce(rt::Reduction::{reduction:?}, {}, {}, {})",
                arrays[0],
                axes.0,
                self.out(output)
            );
        }
        let (code, sums) = kernel::function(&kernel, &self.graph.nodes(&inputs));
        let (function, all, shape) =
            (self.module.kernel("Tile", code), joined(&arrays), text::shape(&kernel.shape));
        match kernel.reduction {
            Some((_, axes)) if sums => format!(
                "rt::broadcast_sum({function}, {shape}, &[{all}], {}, {})",
                axes.0,
                self.out(output)
            ),
            Some((reduction, axes)) => {
                format!(
                    "rt::map_reduce(rt::Reduction::{reduction:?}, {function}, {shape}, &[{all}], {}, {})",
                    axes.0,
                    self.out(output)
                )
            }
            None if overwritten.is_some() => {
                let destination = self.destination(inputs[0], output);
                format!(
                    "rt::map_over({function}, {}, &[{}], {destination}, {})?",
                    self.owned(inputs[0]),
                    joined(&arrays[1..]),
                    self.site
                )
            }
            None => format!("rt::map({function}, &[{all}], {})", self.out(output)),
        }
    }

    fn require(&mut self, Requirement { left, relation, right, kind, message }: &Requirement) {
        let (mut words, mut shown) = (vec![String::new()], Vec::new());
        for piece in &message.0 {
            match piece {
                Piece::Text(text) => *words.last_mut().expect("a word") += text,
                Piece::Size(size) => {
                    shown.push(size.clone());
                    words.push(String::new());
                }
            }
        }
        let (words, shown) =
            (joined(words.iter().map(|word| format!("{word:?}"))), text::shape(&shown));
        let claim =
            format!("({}, rt::Relation::{relation:?}, {})", text::size(left), text::size(right));
        self.line(format!(
            "rt::require({claim}, rt::ErrorKind::{kind:?}, &[{words}], {shown}, {})?",
            self.site
        ));
    }

    fn call(
        &mut self,
        callee: crate::ir::FunctionId,
        sizes: String,
        Instruction { inputs, outputs, .. }: &Instruction,
    ) {
        let (parameters, results) = self.module.callee(callee);
        let argument = |(&input, ty): (&Value, &Type)| {
            format!(
                "{}{}",
                if matches!(Form::of(ty), Form::Small(_)) { "&" } else { "" },
                self.converted(input, ty)
            )
        };
        let arguments = joined(inputs.iter().zip(&parameters).map(argument).collect::<Vec<_>>());
        let names = joined((0..outputs.len()).map(|index| format!("r{index}")));
        self.line(format!("let ({names}) = f{}({sizes} {arguments})?", callee.0));
        for (index, (&output, ty)) in outputs.iter().zip(&results).enumerate() {
            let (name, wanted) = (format!("r{index}"), self.graph.type_of(output));
            let value = match (Form::of(ty), Form::of(&wanted)) {
                (given, wanted) if given == wanted => name,
                (_, Form::Array) => {
                    format!("{}.copied({})?", text::lent_array(&name, ty), self.site)
                }
                _ => text::from_array(&text::lent_array(&name, ty), &wanted),
            };
            self.line(format!("let {} = {value}", self.name(output)));
        }
    }
}

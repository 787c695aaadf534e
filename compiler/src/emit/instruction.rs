//! One instruction, as a call to the runtime.

use super::body::Body;
use super::kernel;
use super::text::{self, joined};
use crate::ir::{
    BLOCK, Convolution, Convolved, DType, Instruction, Kernel, Op, Piece, Reduction, Requirement,
    Results, Routine, Storage, Type, TypeArgument, Value,
};
use crate::plan::{InPlace, LastUses};

/// Whether it does no work on elements of its own.
fn is_bookkeeping(op: &Op) -> bool {
    let is_check = matches!(op, Op::Require(_) | Op::RequireShape(..) | Op::DebugAssertions);
    let is_view = matches!(op, Op::Alias | Op::View(_) | Op::Reshape | Op::Constant(_));
    let is_plain = matches!(op, Op::Store(_) | Op::DrawKey | Op::Fail(..));
    is_check
        || is_view
        || is_plain
        || op.defined_symbol().is_some()
        || matches!(op, Op::If | Op::Loop)
}

impl Body<'_, '_> {
    pub fn instruction(&mut self, instruction: &Instruction, uses: &LastUses) {
        let Instruction { op, inputs, outputs, .. } = instruction;
        let plain = match *op {
            Op::Routine(routine) => self.small_factorisation(routine, inputs),
            _ => self.small_list(instruction),
        };
        if let Some(value) = plain {
            return self.line(format!("let {} = {value}", self.name(outputs[0])));
        }
        let is_on_stack = matches!(op, Op::Exclusive | Op::RequireIds(_))
            && self.storage(inputs[0]).is_on_stack();
        self.calls_kernels |= !is_bookkeeping(op) && !is_on_stack;
        match op {
            Op::If => self.branch(instruction, uses),
            Op::Loop => self.repetition(instruction, uses),
            Op::Sweep(sweep) => self.sweep(sweep, instruction),
            Op::Rows(rows) => self.rows(rows, instruction, &uses.regions[0]),
            Op::Call(callee, sizes) => {
                self.call(*callee, joined(sizes.iter().map(text::size)), instruction)
            }
            Op::Measure(symbol, axis) => {
                let x = self.graph.node(inputs[0]);
                let words = x.dtype().block_words().filter(|_| axis + 1 == x.rank());
                let logical = words.map(|words| format!("/ {words} * {BLOCK}")).unwrap_or_default();
                self.line(format!(
                    "let s{} = {}.extent({axis}) {logical}",
                    symbol.id,
                    self.name(x.value)
                ))
            }
            Op::Read(symbol) => {
                self.line(format!("let s{}: i64 = {}", symbol.id, self.name(inputs[0])))
            }
            Op::Let(symbol, size) => {
                self.line(format!("let s{} = {}", symbol.id, text::size(size)))
            }
            Op::Require(requirement) => self.require(requirement),
            Op::RequireShape(dtype, shape) => {
                let arguments = joined([text::dtype(*dtype), text::shape(shape)]);
                self.line(self.fallible("rt::require_shape", arguments))
            }
            Op::RequireIds(limit) => {
                let arguments = joined([self.array(inputs[0]), text::size(limit)]);
                let (check, ids) =
                    (self.fallible("rt::require_ids", arguments), self.graph.node(inputs[0]));
                self.line(match self.storage(ids.value).is_on_stack() {
                    true => format!(
                        "if !rt::small::are_below({}, {}) {{ {check} }}",
                        self.slice(ids),
                        text::size(limit)
                    ),
                    false => check,
                })
            }
            Op::RequireFinite => {
                let operands = joined(inputs[1..].iter().map(|&operand| self.array(operand)));
                let is_backward = instruction.site.derivative > 0;
                let arguments = format!("{}, &[{operands}], {is_backward},", self.array(inputs[0]));
                self.line(self.fallible("rt::require_finite", arguments))
            }
            Op::Print(stream, template) => self.print(*stream, template, inputs),
            Op::Fail(kind, template) => self.fail(*kind, template, inputs),
            Op::DebugAssertions => {
                self.line(format!("let {} = ::core::cfg!(debug_assertions)", self.name(outputs[0])))
            }
            Op::List(op) => self.list(op, inputs, outputs),
            Op::DrawKey => {
                self.line(format!("let {} = {}.key()", self.name(outputs[0]), self.name(inputs[0])))
            }
            Op::RecordKeys => self.line(format!("{}.record()", self.name(inputs[0]))),
            Op::RecordedKeys => {
                let keys = self.fallible(format!("{}.recorded", self.name(inputs[0])), "");
                self.line(format!("let {} = {keys}", self.name(outputs[0])))
            }
            Op::ReplayKeys => {
                let (generator, keys) = (self.name(outputs[0]), self.name(inputs[0]));
                self.line(format!("let {generator} = &mut rt::Generator::replaying(&{keys})"))
            }
            Op::Routine(routine) => self.routine(*routine, inputs, outputs),
            Op::Alias => {
                let value = self.converted(inputs[0], &self.graph.type_of(outputs[0]));
                self.line(format!("let {} = {value}", self.name(outputs[0])));
            }
            Op::Exclusive => self.exclusive(inputs[0], outputs[0]),
            Op::Store(update) => self.store(update, inputs),
            Op::Unlend => {
                let value = self.owned(inputs[0]);
                let value = self.fallible(format!("{value}.unlent"), "");
                self.line(format!("let {} = {value}", self.name(outputs[0])));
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

    /// Names the outputs, given an expression for a Rust array of their `Array`s.
    pub fn bind_each(&mut self, outputs: &[Value], arrays: &str) {
        let names: Vec<_> = (0..outputs.len()).map(|index| format!("r{index}")).collect();
        self.line(format!("let [{}] = {arrays}", joined(&names)));
        self.line(self.bindings(outputs, names));
    }

    /// The array that an instruction gives.
    fn computed(&mut self, op: &Op, inputs: &[Value], output: Value) -> String {
        let node = self.graph.node(output);
        let arrays: Vec<_> = inputs.iter().map(|&input| self.array(input)).collect();
        let (all, shape) = (joined(&arrays), text::shape(&node.ty().stored_shape()));
        let is_packed = inputs.iter().any(|input| self.packed.contains(input));
        let mut filled = |function: &str, arguments: String| {
            let out = self.out(output);
            self.fallible(format!("rt::{function}"), format!("{arguments} {out},"))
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
            Op::Placeholder => format!("rt::Array::blank({}, {shape})", text::dtype(node.dtype())),
            Op::Contract { .. } if is_packed => {
                filled("matmul_prepacked", format!("{}, &v{}, block,", arrays[0], inputs[1].0))
            }
            Op::Contract { batch, summed } => {
                let types = [0, 1].map(|at| node.graph.node(inputs[at]).dtype());
                let function = match types.iter().position(|&dtype| dtype != node.dtype()) {
                    Some(at) => {
                        format!("matmul_widening::<{}, {}>", text::element(types[at]), at == 0)
                    }
                    None => "matmul".into(),
                };
                filled(&function, format!("{all} {batch}, {summed},"))
            }
            Op::Iota => format!("rt::iota({})", self.out(output)),
            Op::Scan(axis) => filled("scan", format!("{all} {axis},")),
            Op::Concat(axis) => format!("rt::concat(&[{all}], {axis}, {})", self.out(output)),
            Op::Kernel(kernel) => self.kernel(kernel, inputs, output),
            Op::View(view) => {
                format!("{}.view({})", self.viewed(inputs[0], output), text::view(view))
            }
            Op::Reshape => {
                let method =
                    if self.buffers.is_result(output) { "reshape_result" } else { "reshape" };
                let source = self.viewed(inputs[0], output);
                self.fallible(format!("{source}.{method}"), format!("{shape},"))
            }
            Op::Gather(axis) => filled("gather", format!("{all} {axis},")),
            Op::GatherAlong(axis) => filled(
                &format!("gather_along::<{}>", text::element(node.dtype())),
                format!("{all} {axis},"),
            ),
            Op::Convolve(convolution) => self.convolution(convolution, inputs, output),
            _ => self.update(op, inputs, output),
        }
    }

    fn convolution(
        &mut self,
        convolution: &Convolution,
        inputs: &[Value],
        output: Value,
    ) -> String {
        let Convolution { gives, stride, padding, dilation, groups, is_channels_last, epilogue } =
            convolution;
        let [stride, padding, dilation] = [stride, padding, dilation].map(|pair| text::shape(pair));
        let groups = text::size(groups);
        let (x, mut w) = (self.array(inputs[0]), self.array(inputs[1]));
        if *gives != Convolved::WeightGradient {
            w = match self.element(inputs[1]) {
                stored if stored == self.element(output) => format!("rt::Filters::plain({w})"),
                stored => format!("rt::Filters::narrow::<{stored}>({w})"),
            };
        }
        let mut arguments = format!(
            "{x}, {w}, rt::Convolution {{ stride: *{stride}, padding: *{padding}, dilation: *{dilation}, groups: {groups} }},"
        );
        if *is_channels_last {
            let epilogue = epilogue.as_ref().map_or("None".into(), |kernel| {
                let read = self.graph.nodes(&[&[output], &inputs[2..]].concat());
                let function = self.module.kernel("Tile", kernel::function(kernel, &read));
                let operands = joined(inputs[2..].iter().map(|&operand| self.array(operand)));
                format!("Some(rt::Epilogue {{ kernel: {function}, operands: &[{operands}] }})")
            });
            arguments += &format!("{}, {epilogue},", *gives == Convolved::InputGradient);
        }
        let function = match gives {
            _ if *is_channels_last => "rt::conv2d_channels_last",
            Convolved::Output => "rt::conv2d",
            Convolved::InputGradient => "rt::conv2d_input_gradient",
            Convolved::WeightGradient => "rt::conv2d_weight_gradient",
        };
        let out = self.out(output);
        self.fallible(function, format!("{arguments} {out},"))
    }

    /// An array to take a view of. It must own its elements unless the view is copied at once.
    fn viewed(&mut self, source: Value, view: Value) -> String {
        if self.storage(source).is_on_stack() && !self.storage(view).is_on_stack() {
            self.owned(source)
        } else {
            format!("({})", self.array(source))
        }
    }

    fn routine(&mut self, routine: Routine, inputs: &[Value], outputs: &[Value]) {
        let call = routine.call();
        let types = joined(call.types.iter().map(|argument| match *argument {
            TypeArgument::Input(position) => self.element(inputs[position]),
            TypeArgument::Output(position) => self.element(outputs[position]),
            TypeArgument::OutputCount => outputs.len().to_string(),
        }));
        let (arrays, scalars) = inputs.split_at(call.first_scalar.min(inputs.len()));
        let listed = |items: String| if call.takes_lists { format!("[{items}],") } else { items };
        let (first, others) = arrays.split_at(arrays.len().min(1));
        let [first, others] =
            [first, others].map(|part| joined(part.iter().map(|&x| self.array(x))));
        let mut arguments = first + &listed(others);
        arguments += &(self.names(scalars) + &joined(routine.attributes()));
        if call.results == Results::SizedByCaller {
            arguments += &listed(joined(outputs.iter().map(|&output| self.out(output))));
        }
        let value = self.fallible(format!("rt::{}::<{types}>", call.function), arguments);
        if outputs.len() == 1 && !call.types.contains(&TypeArgument::OutputCount) {
            self.line(self.bindings(outputs, [value]));
        } else {
            self.bind_each(outputs, &value);
        }
    }

    /// The element type of a tensor, for a kernel that is compiled only for the types in use.
    fn element(&self, value: Value) -> String {
        text::element(self.graph.node(value).dtype())
    }

    /// The input that a kernel overwrites and the runtime's name for its destination, as arguments.
    pub fn overwritten(&mut self, input: Value, InPlace { destination, .. }: InPlace) -> String {
        format!("{}, rt::Destination::{destination:?},", self.owned(input))
    }

    /// An instruction that changes some elements of its first input, in place if it can.
    fn update(&mut self, op: &Op, inputs: &[Value], output: Value) -> String {
        let mut others: Vec<_> = inputs[1..].iter().map(|&input| self.array(input)).collect();
        if self.buffers.copies_operand_first(output) {
            let copy = self.fallible(format!("({}).copied", others[0]), "");
            self.line(format!("let part = {copy}; drop({})", self.name(inputs[1])));
            self.dying.remove(&inputs[1]);
            others[0] = "&part".into();
        }
        let in_place = self.buffers.in_place(output).expect("planning places every update");
        let (others, target) = (joined(others), self.overwritten(inputs[0], in_place));
        let (out, element) = (self.fallible("rt::Out::over", target), self.element(output));
        let scatter = |function: &str, axis: String| {
            self.fallible(format!("rt::{function}::<{element}>"), format!("{others} {axis} {out},"))
        };
        match op {
            Op::Assign(view) => format!("rt::assign({}, {others} {out})", text::view(view)),
            Op::AddToView(view) => format!("rt::add_to_view({}, {others} {out})", text::view(view)),
            Op::ScatterAdd(axis) => scatter("scatter_add", joined([axis])),
            Op::ScatterAddAlong(axis) => scatter("scatter_add_along", joined([axis])),
            Op::Scatter => scatter("scatter", String::new()),
            _ => unreachable!("{op:?} is no update"),
        }
    }

    fn kernel(&mut self, kernel: &Kernel, inputs: &[Value], output: Value) -> String {
        let (mut kernel, mut inputs) = (kernel.clone(), inputs.to_vec());
        let mut in_place = self.buffers.in_place(output);
        let unread = in_place.take_if(|_| kernel.leaves_last_unread(&inputs));
        let memory = unread.and_then(|in_place| Some(self.overwritten(inputs.pop()?, in_place)));
        // The runtime overwrites the first input.
        if let Some(InPlace { input: position, .. }) = in_place {
            kernel.move_to_front(&mut inputs, position);
        }
        let arrays: Vec<_> = inputs.iter().map(|&input| self.array(input)).collect();
        let folder = |reduction: Reduction| {
            let (_, dtype) = *kernel.terms.last().expect("a kernel has a value");
            let element = text::element(if dtype == DType::Bool { DType::U8 } else { dtype });
            format!("rt::Folder::new::<{element}, {{ rt::Reduction::{reduction:?} as u8 }}>()")
        };
        if let (Some((reduction, axes)), 1) = (kernel.reduction, kernel.terms.len()) {
            return format!(
                "rt::reduce({}, {}, {}, {})",
                folder(reduction),
                arrays[0],
                axes.0,
                self.out(output)
            );
        }
        let code = kernel::function(&kernel, &self.graph.nodes(&inputs));
        let (function, all, shape) =
            (self.module.kernel("Tile", code), joined(&arrays), text::shape(&kernel.shape));
        match kernel.reduction {
            Some((reduction, axes)) => {
                format!(
                    "rt::map_reduce({}, {function}, {shape}, &[{all}], {}, {})",
                    folder(reduction),
                    axes.0,
                    self.out(output)
                )
            }
            None => match in_place {
                Some(InPlace { destination, .. }) => {
                    let (old, others) = (self.owned(inputs[0]), joined(&arrays[1..]));
                    let destination = format!("rt::Destination::{destination:?}");
                    self.fallible(
                        "rt::map_over",
                        format!("{function}, {old}, &[{others}], {destination},"),
                    )
                }
                None => {
                    let out = match memory {
                        Some(memory) => {
                            let shape = text::shape(&self.graph.node(output).shape());
                            self.fallible("rt::Out::instead_of", format!("{memory} {shape},"))
                        }
                        None => self.out(output),
                    };
                    format!("rt::map({function}, &[{all}], {out})")
                }
            },
        }
    }

    fn require(&mut self, Requirement { left, relation, right, kind, message, .. }: &Requirement) {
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
        let holds = format!(
            "rt::size::{}({}, {})",
            kernel::snake_case(relation),
            text::size(left),
            text::size(right)
        );
        let error = format!(
            "rt::unmet(rt::ErrorKind::{kind:?}, &[{words}], {shown}, {})",
            self.module.site(&self.site)
        );
        self.can_fail.set(true);
        self.line(format!("if !{holds} {{ return Err({error}); }}"));
    }

    fn call(
        &mut self,
        callee: crate::ir::FunctionId,
        sizes: String,
        Instruction { inputs, outputs, site, .. }: &Instruction,
    ) {
        let (parameters, results) = self.module.callee(callee);
        let argument = |(&input, ty): (&Value, &Type)| {
            format!(
                "{}{}",
                if matches!(Storage::of(ty), Storage::Small(_)) { "&" } else { "" },
                self.converted(input, ty)
            )
        };
        let arguments = joined(inputs.iter().zip(&parameters).map(argument).collect::<Vec<_>>());
        let names = joined((0..outputs.len()).map(|index| format!("r{index}")));
        let (id, site) = (callee.0, self.module.call_site(site));
        self.can_fail.set(true);
        self.line(format!("let ({names}) = rt::called(f{id}({sizes} {arguments}), {site})?"));
        for (index, (&output, ty)) in outputs.iter().zip(&results).enumerate() {
            let (name, wanted) = (format!("r{index}"), self.graph.type_of(output));
            let value = match (Storage::of(ty), Storage::of(&wanted)) {
                (given, wanted) if given == wanted => name,
                (_, Storage::Array) => {
                    self.fallible(format!("{}.copied", text::borrowed_array(&name, ty)), "")
                }
                _ => text::from_array(&text::borrowed_array(&name, ty), &wanted),
            };
            self.line(format!("let {} = {value}", self.name(output)));
        }
    }
}

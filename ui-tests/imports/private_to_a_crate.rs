shapewise::graph! {
    use graph_library::LeakyGate;

    fn private_field(gate: &LeakyGate<3>) -> f32 { gate.gain }

    fn crate_field(gate: &LeakyGate<3>) -> i64 { gate.calls }

    fn crate_method(gate: &mut LeakyGate<3>) { gate.count(); }

    fn helper(x: f32[2]) -> f32[2] { leak(x) }
}

fn main() {}

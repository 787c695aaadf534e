use super::*;

#[test]
fn all_that_is_unsupported_is_listed_at_once() {
    let mut slanted = node("Relu", &["x"], "c");
    slanted.attributes.push(proto::Attribute { name: "slant".into(), ..Default::default() });
    let unknown = [node("Det", &["x"], "a"), node("Det", &["a"], "b"), node("Wobble", &["b"], "d")];
    let others = [slanted, node("Neg", &["x", "x"], "e"), node("Sum", &["c", "d", "e"], "y")];
    assert_eq!(
        refusal(&model(unknown.into_iter().chain(others).collect())),
        "these parts are refused:
  `Det`: the operator is not supported (at `a`, `b`)
  `Neg`: input 1 is not supported (at `e`)
  `Relu`: the attribute `slant` is not supported (at `c`)
  `Wobble`: the operator is not supported (at `d`)"
    );
}

#[test]
fn a_broken_graph_is_named() {
    let cycle = model(vec![node("Relu", &["y"], "a"), node("Relu", &["a"], "y")]);
    assert_eq!(refusal(&cycle), "it has a cycle through `y`");
    assert!(refusal(&model(vec![node("Relu", &["z"], "y")])).contains("nothing makes `z`"));
    assert!(
        refusal(&model(vec![node("MatMul", &["x", "x"], "y"), node("Relu", &["x"], "y")]))
            .contains("two nodes make `y`")
    );
    let mut future = model(vec![node("Relu", &["x"], "y")]);
    future.opsets[0].version = 99;
    assert!(refusal(&future).contains("opset 99 is not supported"));
}

#[test]
fn nodes_may_come_in_any_order() {
    let imported =
        import(&model(vec![node("Exp", &["a"], "y"), node("Relu", &["x"], "a")])).unwrap();
    assert!(imported.source.contains("exp(relu(x))"));
}

#[test]
fn a_function_that_calls_itself_meets_a_limit() {
    for (calls, limit) in [(1, "nest at most 16 deep"), (8, "at most 100000 nodes")] {
        let outputs = Vec::from_iter((0..calls).map(|at| format!("call{at}")));
        let mut nodes = Vec::from_iter(outputs.iter().map(|output| node("Again", &["x"], output)));
        nodes.push(node("Sum", &Vec::from_iter(outputs.iter().map(String::as_str)), "y"));
        let (inputs, outputs) = (vec!["x".into()], vec!["y".into()]);
        let mut model = model(vec![node("Again", &["x"], "y")]);
        model.functions.push(proto::Function {
            name: "Again".into(),
            inputs,
            outputs,
            nodes,
            ..Default::default()
        });
        assert!(refusal(&model).contains(limit), "{}", refusal(&model));
    }
}

#[test]
fn names_stay_text() {
    let names = [
        "} fn evil() {\n/*",
        "self",
        "fn",
        "matmul",
        "rng",
        "f32",
        "9",
        "é\"\\",
        "Self",
        "layer",
        "a_1",
    ];
    for name in names {
        let mut model = model(vec![node("Add", &[name, &format!("{name} ")], "y")]);
        let weight = proto::Tensor {
            name: format!("{name} "),
            element: 1,
            sizes: vec![2],
            floats: vec![1.0; 2],
            ..Default::default()
        };
        graph(&mut model).nodes[0].name = format!("/{name}/{name}");
        graph(&mut model).inputs = vec![value(name, &[&format!("{name}?"), "2"])];
        graph(&mut model).initializers.push(weight);
        let source = import(&model).unwrap_or_else(|error| panic!("{name}: {error}")).source;
        assert!(
            source.is_ascii() && !source.contains(['"', '*']) && source.matches("fn ").count() == 1,
            "{source}"
        );
    }
    assert!(refusal(&model(vec![node("\u{1b}[2J\n", &["x"], "y")])).contains(r"`\u{1b}[2J\n`"));
}

#[test]
fn a_size_is_fixed_or_renamed() {
    let mut model = model(vec![node("Add", &["x", "z"], "y")]);
    graph(&mut model).inputs.push(value("z", &["?", "2"]));
    let (folder, bytes) = (tempfile::tempdir().unwrap(), model.encode_to_vec());
    let signature =
        |sizes| import_in(folder.path(), &bytes, sizes).map(|imported| imported.signature);
    assert_eq!(
        signature(&[]).unwrap(),
        "pub fn forward<Batch>(&self, x: f32[Batch, 2], z: f32[?, 2]) -> f32[?, 2]"
    );
    assert_eq!(
        signature(&[("batch", "rows"), ("z:0", "rows")]).unwrap(),
        "pub fn forward<Rows>(&self, x: f32[Rows, 2], z: f32[Rows, 2]) -> f32[Rows, 2]"
    );
    assert!(signature(&[("batch", "7")]).unwrap().ends_with("-> f32[7, 2]"));
    assert_eq!(
        signature(&[("bach", "1")]).unwrap_err(),
        "its inputs have no dimension `bach`; those that can be set are: `batch`, `z:0`"
    );
    assert!(
        signature(&[("batch", "-1")]).unwrap_err().contains("`-1` is neither a size nor a name")
    );
}

#[test]
fn a_named_size_that_must_be_a_number_is_checked_at_run_time() {
    let mut model =
        model(vec![node("Reshape", &["x", "sizes"], "row"), node("Add", &["row", "z"], "y")]);
    let sizes = proto::Tensor {
        name: "sizes".into(),
        element: 7,
        sizes: vec![2],
        int64s: vec![1, 2],
        ..Default::default()
    };
    graph(&mut model).initializers.push(sizes);
    graph(&mut model).inputs.push(value("z", &["rows", "2"]));
    let signature = "pub fn forward<Rows>(&self, x: f32[?, 2], z: f32[Rows, 2]) -> f32[Rows, 2]";
    assert_eq!(import(&model).unwrap().signature, signature);
}

#[test]
fn a_rank_that_depends_on_a_size_says_how_to_fix_that() {
    assert!(
        refusal(&model(vec![node("Squeeze", &["x"], "y")]))
            .ends_with("`--size NAME=NUMBER`, where the name is one of `batch`")
    );
}

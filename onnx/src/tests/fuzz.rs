//! Damages sound models, in their bytes and in their structure. Each must import or be refused.

use super::*;
use crate::Precision;
use fastrand::Rng;
use std::path::PathBuf;

const NUMBERS: [i64; 14] = [0, 1, 2, 3, 4, 7, -1, -2, -5, 64, 1 << 20, 1 << 31, i64::MAX, i64::MIN];

fn pick<'a, T>(rng: &mut Rng, all: &'a mut [T]) -> Option<&'a mut T> {
    rng.choice(0..all.len()).map(|at| &mut all[at])
}

fn change_list(rng: &mut Rng, list: &mut Vec<i64>) {
    let number = NUMBERS[rng.usize(..NUMBERS.len())];
    match (rng.u8(..4), pick(rng, list)) {
        (0, _) => _ = list.pop(),
        (1, _) | (_, None) => list.push(number),
        (_, Some(entry)) => *entry = number,
    }
}

fn change_tensor(rng: &mut Rng, tensor: &mut proto::Tensor) {
    match rng.u8(..4) {
        0 => change_list(rng, &mut tensor.sizes),
        1 => tensor.element = rng.i32(..17).rem_euclid(17),
        _ => {
            let words = tensor.raw.as_chunks().0.iter().map(|&word| i64::from_le_bytes(word));
            tensor.int64s.extend(words);
            change_list(rng, &mut tensor.int64s);
            let rank = tensor.sizes.len().min(1);
            (tensor.raw, tensor.element) = (Default::default(), 7);
            tensor.sizes = vec![tensor.int64s.len() as i64; rank];
        }
    }
}

fn change_graph(rng: &mut Rng, graph: &mut proto::Graph) -> Option<()> {
    let made = graph.nodes.iter().flat_map(|node| node.outputs.clone());
    let names = Vec::from_iter(
        made.chain(graph.inputs.iter().map(|input| input.name.clone())).chain([String::new()]),
    );
    let (name, node) = (rng.choice(names)?, pick(rng, &mut graph.nodes)?);
    match rng.u8(..12) {
        0 => {
            (node.domain, node.operator) = rng
                .choice(Vec::from_iter(crate::ops::operators()))
                .map(|(a, b)| (a.into(), b.into()))?
        }
        1 => *pick(rng, &mut node.inputs)? = name,
        2 => _ = if rng.bool() { node.inputs.pop() } else { node.outputs.pop() },
        3 => node.inputs.push(name),
        4 => _ = node.attributes.remove(rng.choice(0..node.attributes.len())?),
        5..=7 => match pick(rng, &mut node.attributes)? {
            proto::Attribute { graph: Some(inner), .. } => change_graph(rng, inner)?,
            proto::Attribute { tensor: Some(tensor), .. } => change_tensor(rng, tensor),
            attribute => {
                (attribute.int, attribute.float) =
                    (rng.choice(NUMBERS)?, f32::from_bits(rng.u32(..)));
                change_list(rng, &mut attribute.ints);
            }
        },
        8 => {
            let tensor = pick(rng, &mut graph.initializers)?;
            change_tensor(rng, tensor);
        }
        9 => {
            // An input becomes a constant, which takes other paths than a value of run time.
            let name = pick(rng, &mut graph.inputs)?.name.clone();
            let int64s = Vec::from_iter((0..rng.usize(..6)).filter_map(|_| rng.choice(NUMBERS)));
            let sizes = vec![int64s.len() as i64; usize::from(int64s.len() != 1 || rng.bool())];
            graph.initializers.push(proto::Tensor {
                name,
                element: 7,
                sizes,
                int64s,
                ..Default::default()
            });
        }
        _ => {
            let ty = pick(rng, &mut graph.inputs)?.ty.as_mut()?.tensor.as_mut()?;
            let dimensions = &mut ty.shape.as_mut()?.dimensions;
            let mut sizes =
                Vec::from_iter(dimensions.iter().map(|dimension| dimension.size.unwrap_or(-1)));
            change_list(rng, &mut sizes);
            *dimensions = sizes
                .into_iter()
                .map(|size| proto::Dimension { size: Some(size), name: String::new() })
                .collect();
        }
    }
    Some(())
}

/// `ONNX_CORPUS` names a folder of further models, and `ONNX_MUTANTS` how many are made of each.
#[test]
fn damaged_models_never_panic() {
    let own = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/models")).unwrap();
    let mut files: Vec<PathBuf> =
        own.map(|entry| entry.unwrap().path().join("model.onnx")).collect();
    if let Some(folder) = std::env::var_os("ONNX_CORPUS") {
        files.extend(std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    }
    let count = std::env::var("ONNX_MUTANTS").map_or(25, |count| count.parse().unwrap());
    let (mut outcomes, mut panics) = ([0; 2], Vec::new());
    for (file, seed) in files.iter().flat_map(|file| (0..count).map(move |seed| (file, seed))) {
        let mut bytes = std::fs::read(file).unwrap();
        let rng = &mut Rng::with_seed(u64::from(crc32c::crc32c(&bytes)) << 32 | seed);
        if seed % 5 == 4 {
            *pick(rng, &mut bytes).unwrap() = rng.u8(..);
        }
        let Ok(mut model) = proto::Model::decode(&*bytes) else { continue };
        for _ in 0..if seed % 5 == 4 { 0 } else { rng.usize(1..4) } {
            change_graph(rng, graph(&mut model));
        }
        match std::panic::catch_unwind(|| {
            let precisions = [Precision::F32, Precision::Bf16, Precision::Q8];
            crate::model::translate(
                &model,
                &crate::Import::new("model.onnx").precision(precisions[model.encoded_len() % 3]),
            )
            .is_ok()
        }) {
            Ok(is_imported) => outcomes[usize::from(is_imported)] += 1,
            Err(_) => panics.push((file, seed)),
        }
    }
    assert_eq!(panics, []);
    assert!(outcomes.iter().all(|&count| count > 0), "{outcomes:?} were refused and imported");
}

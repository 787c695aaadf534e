//! `grad` follows variables: copies, elements, updates and the steps of optimisers.
//!
//! Every expected value is worked out by hand, from formulas that are linear in each variable.

use shapewise::Error;
use shapewise::optim::{Adam, AdamW, Sgd};
use shapewise::prelude::*;

graph! {
    use shapewise::optim::{Adam, Sgd};

    fn shared_start(x: f32) -> ((f32, f32), f32[2], f32[?]) {
        let start = zeros([]);
        let (w, b) = (start, start);
        let (p, mut list) = ([zeros([1]); 2], Vec::new());
        for _ in 0..2 {
            list.push(zeros([1]) + start);
        }
        let (of_p, of_list) = (sum(p[0] * x + p[1]), sum(list[0] * x + list[1]));
        (grad(w * x + b, (w, b)), concat(grad(of_p, p)), concat(grad(of_list, list)))
    }

    fn same(x: f32) -> f32 {
        x
    }

    /// The loss is `2a + 3x + 5w + 7v`, where `x = 10a`, and `w` and `v` are copies in a chain.
    fn chain(a: f32) -> (f32, f32, (f32, f32), (f32, f32, f32, f32), (f32, f32)) {
        let x = 10.0 * a;
        let w = x;
        let v = w;
        let loss = 2.0 * a + 3.0 * x + 5.0 * w + 7.0 * v;
        let called = same(x);
        let through_call = grad(x + 2.0 * called, (x, called));
        (grad(loss, w), grad(loss, x), grad(loss, (x, v)), grad(loss, (a, x, w, v)), through_call)
    }

    fn assigned_copy(x: f32, c: bool) -> (f32, f32) {
        let mut w = 0.0;
        w = x;
        let y = if c { w * 2.0 } else { w };
        grad(y + 3.0 * x, (w, x))
    }

    fn rows_and_copies(rows: &Vec<f32[2]>, x: f32[2]) -> (Vec<f32[2]>, f32[2], f32[2]) {
        let mut all = rows;
        all.push(x);
        all.push(2.0 * x);
        let first = all[0];
        let mut loss = sum(x) + 10.0 * sum(first);
        for row in &all {
            loss += 100.0 * sum(row);
        }
        grad(loss, (all, first, x))
    }

    fn repeated(x: f32[1], n: usize) -> (f32[1], f32[1]) {
        let rows = [for _ in 0..n { [for _ in 0..n { x }] }];
        grad(sum(rows[1][0] + 10.0 * rows[1][1] + 100.0 * rows[0][0] + 1000.0 * x), (rows[1][0], x))
    }

    struct Layer {
        w: f32[?],
        steps: i64,
    }

    struct Net {
        layers: [Layer; 2],
        ids: i64[2],
    }

    fn parts(net: &Net, x: f32[3], i: usize) -> (Layer, f32[?], f32, Net) {
        let loss = sum(net.layers[0].w) * sum(net.layers[1].w) * sum(gather(x * x, net.ids));
        (grad(loss, net.layers[1]), grad(loss, net.layers[i].w), grad(loss, x)[2], grad(loss, net))
    }

    fn with_frozen(net: &Net) -> Net {
        let frozen = stop_gradient(net);
        grad(sum(frozen.layers[0].w) * sum(net.layers[1].w), net)
    }

    struct P {
        w: f32[2],
    }

    fn game(a: &P, b: &P) -> f32 {
        sum(a.w * b.w)
    }

    /// The gradient by `b` is the new `a`, and is twice as far from the old one through the update.
    fn in_turn(a: &P, b: &P) -> (P, P) {
        let (mut constant, mut learned) = (a, a);
        let g = grad(game(&a, &b), a);
        constant.w -= 0.5 * stop_gradient(g).w;
        learned.w -= 0.5 * g.w;
        (grad(game(&constant, &b), b), grad(game(&learned, &b), b, through_updates = true))
    }

    fn after_steps(a: &mut P, b: &P, sgd: &mut Sgd<P>, adam: &mut Adam<P>) -> P {
        for _ in 0..2 {
            sgd.step(&mut a, &grad(game(&a, &b), a));
        }
        let g = grad(game(&a, &b), a);
        adam.step(&mut a, &g);
        grad(game(&a, &b) + game(&sgd.velocity, &adam.mean), b)
    }
}

#[test]
fn variables_that_start_alike_have_their_own_gradients() -> Result<(), Error> {
    let (pair, array, list) = shared_start(3.0)?;
    assert_eq!((pair, array, list.to_vec()), ((3.0, 1.0), tensor![3.0, 1.0], vec![3.0, 1.0]));
    Ok(())
}

#[test]
fn a_copy_counts_for_its_source_unless_both_are_asked_for() -> Result<(), Error> {
    let (w, x, ends, all, through_call) = chain(1.0)?;
    assert_eq!((w, x, ends, all), (12.0, 15.0, (8.0, 7.0), (152.0, 3.0, 5.0, 7.0)));
    assert_eq!(through_call, (3.0, 2.0));
    assert_eq!([assigned_copy(1.0, true)?, assigned_copy(1.0, false)?], [(2.0, 3.0), (1.0, 3.0)]);
    assert_eq!(repeated(&[1.0], 2)?, (tensor![1.0], tensor![1110.0]));
    let (all, first, x) = rows_and_copies(&vec![tensor![1.0, 2.0]], &[3.0, 4.0])?;
    assert_eq!(all, vec![tensor![100.0, 100.0]; 3]);
    assert_eq!((first, x), (tensor![10.0, 10.0], tensor![201.0, 201.0]));
    Ok(())
}

fn net() -> Net {
    let layer = |w: &[f32]| Layer { w: w.to_vec().into(), steps: 9 };
    Net { layers: [layer(&[1.0, 2.0]), layer(&[5.0])], ids: tensor![2, 0] }
}

#[test]
fn a_gradient_is_taken_by_an_element() -> Result<(), Error> {
    let (layer, w, x, whole) = parts(&net(), &[1.0, 2.0, 3.0], 0)?;
    assert_eq!((layer.w.to_vec(), layer.steps), (vec![30.0], 0));
    assert_eq!((w.to_vec(), x, whole.ids), (vec![50.0, 50.0], 90.0, tensor![0, 0]));
    Ok(())
}

#[test]
fn a_whole_struct_is_made_constant() -> Result<(), Error> {
    assert_eq!(with_frozen(&net())?.layers.map(|g| g.w.to_vec()), [vec![0.0, 0.0], vec![3.0]]);
    Ok(())
}

#[test]
fn an_update_is_constant_or_differentiated_as_written() -> Result<(), Error> {
    let (constant, learned) = in_turn(&P { w: tensor![5.0, 7.0] }, &P { w: tensor![2.0, 4.0] })?;
    assert_eq!((constant.w, learned.w), (tensor![4.0, 5.0], tensor![3.0, 3.0]));
    Ok(())
}

#[test]
fn no_gradient_goes_back_through_an_optimiser() -> Result<(), Error> {
    let (mut a, b) = (P { w: tensor![5.0, 7.0] }, P { w: tensor![2.0, 0.0] });
    let (mut sgd, mut adam) = (Sgd::new(&a, 0.5, 0.9)?, Adam::new(&a, 0.1)?);
    let by_b = after_steps(&mut a, &b, &mut sgd, &mut adam)?;
    assert!(by_b.w == a.w && a.w[[0]] < 2.5, "{by_b:?} and {a:?}");
    Ok(())
}

#[test]
fn an_optimiser_leaves_alone_what_the_loss_does_not_reach() -> Result<(), Error> {
    // Only the last of many elements has a gradient, so a look at a few of them finds none.
    let sparse = || Tensor::from((0..1000).map(|i| f32::from(i == 999)).collect::<Vec<_>>());
    let filled = |value: f32| Tensor::from(vec![value; 1000]);
    let mut model = (filled(1.0), filled(1.0));
    let (mut adam, mut sgd) = (AdamW::new(&model, 0.1, 0.5)?, Sgd::new(&model, 0.1, 0.9)?);
    let mut step =
        |model: &mut _, grads| adam.step(model, &grads).and_then(|()| sgd.step(model, &grads));
    step(&mut model, (filled(1.0), filled(1.0)))?;
    let before = model.clone();
    step(&mut model, (filled(0.0), sparse()))?;
    assert!(model.0 == before.0 && model.1[[0]] < before.1[[0]]);
    Ok(())
}

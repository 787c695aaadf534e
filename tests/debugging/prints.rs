//! What `dbg!` and `println!` write, and when.

use crate::lines::line_of;
use shapewise::prelude::*;
use std::process::Command;

graph! {
    use shapewise::nn::Linear;

    struct Pair {
        weight: f32[2],
        steps: i64,
        extra: Option<f64[?]>,
        rows: Vec<(u8[?], bool)>,
    }

    fn formats<N>(x: f32[N, 2], scale: f64, n: i64) {
        let (width, name) = (8, "a \"name\"");
        println!("{x} and {x:?}");
        println!("{:.2} {:?}", transpose(x), x[0]);
        println!("{1} {0:?} {other:+.1e} {{{N}}} <{n}>", scale, n, other = scale * 100.0);
        println!("[{scale:*^width$.3}] [{:>1$}] [{:#06x}] [{:.*}]", n, 4, 2, scale);
        print!("{name} {name:?} {} ", 0.1);
        println!("{:?} {:?} {}", shape(x), (n, (true,), ()), dtype(x));
        println!();
        eprint!("to ");
        eprintln!("{}", x[1, 1] as f16);
    }

    fn trees(pair: &Pair, layers: &Vec<Linear<1, 1>>) {
        println!("{pair:?}\n{pair:#?}\n{layers:?}\n{:.1}", (Some(pair.weight), None));
    }

    fn slope<N>(x: f32[N]) -> f32[N] {
        let (y, _) = dbg!(x * 2.0, max(x[..], axis = -1)); // <two>
        grad(sum(square(dbg!(y))), dbg!(x)) // <through>
    }

    fn noisy<N>(x: f32[N]) -> f32[N] {
        let mut h = x;
        let mut all = Vec::new();
        for i in 0..3 {
            h = h * h;
            all.push(h);
            if i != 1 {
                println!("pass {i}: {h}");
            }
        }
        all[-1]
    }

    fn noisy_slope<N>(x: f32[N]) -> f32[N] {
        let slope = grad(sum(noisy(x)), x);
        println!("done");
        grad(sum(slope), x)
    }

    fn before_a_check(x: f32[?], y: f32[?]) -> f32[?] {
        let unused = x + 1.0;
        println!("{unused}");
        println!("{unused}");
        let total = x + y;
        println!("added");
        total
    }

    fn between_rows<B>(x: f32[B, 64], w: f32[64, 64]) -> f32 {
        let h = relu(matmul(x, w));
        println!("{}", B);
        sum(softmax(matmul(h, w)))
    }

    fn counted(x: &mut f32[?]) {
        println!("{}", x[..2]);
        x += 1.0;
        println!("{}", x[..2]);
    }

    fn keeps_types(x: f32[2], y: f64[2]) -> _ {
        let offset = ones([2]);
        println!("{x} {offset:?}");
        y + offset
    }
}

/// What `work` writes to standard output and to standard error. It runs in a process of its own,
/// as the only test there.
fn written_by(work: impl FnOnce()) -> [String; 2] {
    const EDGE: &str = "\u{1}";
    if std::env::var_os("IS_PRINTING_CHILD").is_some() {
        print!("{EDGE}");
        eprint!("{EDGE}");
        work();
        println!("{EDGE}");
        eprintln!("{EDGE}");
        std::process::exit(0);
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
    let output = child.env("IS_PRINTING_CHILD", "1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    [output.stdout, output.stderr]
        .map(|bytes| String::from_utf8(bytes).unwrap().split(EDGE).nth(1).unwrap().into())
}

#[test]
fn values_look_as_they_do_in_rust() {
    let x = tensor![[1.0f32, 2.5], [-3.0, 4.0]];
    let [out, err] = written_by(|| formats(&x, 2.0, 11).unwrap());
    let (transposed, row) = (tensor![[1.0f32, -3.0], [2.5, 4.0]], tensor![1.0f32, 2.5]);
    let expected = format!(
        "{x} and {x:?}\n{transposed:.2} {row:?}\n11 2.0 +2.0e2 {{2}} <11>\n[*2.000**] [  11] [0x0004] [2.00]\n\
         a \"name\" \"a \\\"name\\\"\" 0.1 [2, 2] (11, (true,), ()) f32\n\n"
    );
    assert_eq!((out, &*err), (expected, "to 4\n"));
}

#[test]
fn structs_and_lists_look_as_they_do_in_rust() {
    let rows = vec![(tensor![1u8, 2].into_dyn(), true), (tensor![3u8].into_dyn(), false)];
    let pair =
        Pair { weight: tensor![0.5, 1.0], steps: 3, extra: Some(tensor![2.0].into_dyn()), rows };
    let layers =
        vec![shapewise::nn::Linear::<U1, U1> { weight: tensor![[2.0]], bias: tensor![3.0] }; 2];
    let [out, _] = written_by(|| trees(&pair, &layers).unwrap());
    assert_eq!(out, format!("{pair:?}\n{pair:#?}\n{layers:?}\n(Some([0.5, 1.0]), None)\n"));
}

#[test]
fn dbg_shows_its_place_and_its_text_and_lets_gradients_through() {
    let [out, err] = written_by(|| assert_eq!(slope(&[1.0, 3.0]).unwrap(), tensor![8.0, 24.0]));
    let [two, through] = ["two", "through"].map(|mark| format!("[{}:{}]", file!(), line_of!(mark)));
    let expected = format!(
        "{two} x * 2.0 = f32[2] [2, 6]\n{two} max(x[..], axis = -1) = 3.0\n\
         {through} y = f32[2] [2, 6]\n{through} x = f32[2] [1, 3]\n"
    );
    assert_eq!((&*out, err), ("", expected));
}

#[test]
fn neither_a_loop_nor_a_gradient_repeats_a_print() {
    // The second derivative of the eighth power is 56 times the sixth.
    let [out, _] = written_by(|| assert_eq!(noisy_slope(&[2.0]).unwrap(), tensor![56.0 * 64.0]));
    assert_eq!(out, "pass 0: [4]\npass 2: [256]\ndone\n");
}

#[test]
fn a_later_check_does_not_overtake_a_print() {
    let [out, _] = written_by(|| assert!(before_a_check(&[1.0], &[1.0, 2.0]).is_err()));
    assert_eq!(out, "[2]\n[2]\n");
}

#[test]
fn blocks_of_rows_do_not_repeat_a_print() {
    let x = Tensor::<f32, shape![?, 64]>::zeros([2000, 64]).unwrap();
    let [out, _] = written_by(|| assert_eq!(between_rows(&x, &[[0.0; 64]; 64]), Ok(2000.0)));
    assert_eq!(out, "2000\n");
}

#[test]
fn a_print_sees_an_argument_before_and_after_its_update() {
    let mut x = Tensor::<f32, shape![?]>::zeros([1000]).unwrap();
    assert_eq!(written_by(|| counted(&mut x).unwrap())[0], "[0, 0]\n[1, 1]\n");
}

#[test]
fn a_print_does_not_decide_a_float_type() {
    let [out, _] = written_by(|| drop(keeps_types(&[1.0, 2.0], &[0.0; 2]).unwrap()));
    assert_eq!(out, "[1, 2] f64[2] [1, 1]\n");
}

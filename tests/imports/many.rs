//! 200 functions in 20 modules, within rustc's default `recursion_limit`.

/// A module of ten functions, the first of which calls the module before. One block imports them all.
macro_rules! project {
    ($($module:ident after $before:ident: $first:ident $($rest:ident)*;)*) => {
        $(mod $module {
            shapewise::graph! {
                use super::$before::chain as earlier;

                pub fn chain<N>(x: i32[N]) -> i32[N] { earlier(x) + 1 }
                pub fn $first<N>(x: i32[N]) -> i32[N] { chain(x) }
                $(pub fn $rest<N>(x: i32[N]) -> i32[N] { x + 1 })*
            }
        })*

        shapewise::graph! {
            $(use $module::{$first, $($rest),*};)*

            fn everything<N>(mut x: i32[N]) -> i32[N] {
                $(x = $first(x); $(x = $rest(x);)*)*
                x
            }
        }
    };
}

mod start {
    shapewise::graph! {
        pub fn chain<N>(x: i32[N]) -> i32[N] {
            x
        }
    }
}

project! {
    a after start: a0 a1 a2 a3 a4 a5 a6 a7 a8 a9;
    b after a: b0 b1 b2 b3 b4 b5 b6 b7 b8 b9;
    c after b: c0 c1 c2 c3 c4 c5 c6 c7 c8 c9;
    d after c: d0 d1 d2 d3 d4 d5 d6 d7 d8 d9;
    e after d: e0 e1 e2 e3 e4 e5 e6 e7 e8 e9;
    f after e: f0 f1 f2 f3 f4 f5 f6 f7 f8 f9;
    g after f: g0 g1 g2 g3 g4 g5 g6 g7 g8 g9;
    h after g: h0 h1 h2 h3 h4 h5 h6 h7 h8 h9;
    i after h: i0 i1 i2 i3 i4 i5 i6 i7 i8 i9;
    j after i: j0 j1 j2 j3 j4 j5 j6 j7 j8 j9;
    k after j: k0 k1 k2 k3 k4 k5 k6 k7 k8 k9;
    l after k: l0 l1 l2 l3 l4 l5 l6 l7 l8 l9;
    m after l: m0 m1 m2 m3 m4 m5 m6 m7 m8 m9;
    n after m: n0 n1 n2 n3 n4 n5 n6 n7 n8 n9;
    o after n: o0 o1 o2 o3 o4 o5 o6 o7 o8 o9;
    p after o: p0 p1 p2 p3 p4 p5 p6 p7 p8 p9;
    q after p: q0 q1 q2 q3 q4 q5 q6 q7 q8 q9;
    r after q: r0 r1 r2 r3 r4 r5 r6 r7 r8 r9;
    s after r: s0 s1 s2 s3 s4 s5 s6 s7 s8 s9;
    t after s: t0 t1 t2 t3 t4 t5 t6 t7 t8 t9;
}

#[test]
fn one_block_imports_two_hundred_functions() {
    let added = 20 * 9 + (1..=20).sum::<i32>();
    assert_eq!(everything(&[0, 1]).unwrap().to_vec(), [added, added + 1]);
}

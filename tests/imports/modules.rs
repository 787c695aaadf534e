//! Imports within one crate follow Rust's paths and visibility.

use shapewise::prelude::*;

mod shop {
    pub mod parts {
        shapewise::graph! {
            const FACTOR: f32 = 3.0;
            pub const WIDTH: usize = 2;

            fn helper<..S>(x: f32[..S]) -> f32[..S] {
                x * FACTOR
            }

            pub fn triple<N>(x: f32[N]) -> f32[N] {
                helper(x)
            }
            pub fn negate<..S>(x: f32[..S]) -> f32[..S] {
                -x
            }
            /// Has the name of one of Rust's macros.
            pub fn line(x: f32) -> f32 {
                x + 1.0
            }

            pub struct Scale<N> {
                pub open: f32[N],
                pub(crate) internal: f32[N],
                pub(super) near: f32[N],
                pub(in crate::modules) named: f32[N],
                secret: f32[N],
            }

            impl<N> Scale<N> {
                pub fn new(x: f32[N]) -> Self {
                    Self {
                        open: x,
                        internal: 2.0 * x,
                        near: 3.0 * x,
                        named: 4.0 * x,
                        secret: 5.0 * x,
                    }
                }
                pub fn apply(&self, x: f32[N]) -> f32[N] {
                    self.hidden(x)
                }
                pub(super) fn shift(&mut self, by: f32) {
                    self.secret += by;
                }
                fn hidden<..S>(&self, x: f32[..S, N]) -> f32[..S, N] {
                    x * self.secret
                }
            }

            pub struct Holder {
                pub scale: Scale<WIDTH>,
            }
        }

        // A second block of the module sees all that is private in the first.
        shapewise::graph! {
            use self::{Scale, helper};

            pub fn peek<N>(scale: &Scale<N>) -> f32[N] {
                helper(scale.hidden(scale.secret))
            }
        }

        pub mod child {
            shapewise::graph! {
                use super::{FACTOR, Scale};

                pub fn pry<N>(scale: &Scale<N>) -> f32[N] {
                    scale.secret + FACTOR
                }
            }
        }
    }

    pub use parts::triple as thrice;

    shapewise::graph! {
        pub use parts::{Scale as Gain, line};

        pub fn nudge<N>(gain: &mut Gain<N>) -> f32[N] {
            gain.shift(1.0);
            gain.near
        }
    }
}

mod renamed {
    shapewise::graph! {
        use super::shop::parts::{WIDTH as W, negate as relu, triple};
        use crate::modules::shop::{Gain, line, thrice};

        /// `helper` and `FACTOR` are this block's own, and `triple` goes on using the others.
        const FACTOR: f32 = 100.0;
        fn helper(x: f32[W]) -> f32[W] {
            x + FACTOR
        }

        pub fn all(x: f32[W]) -> f32[W] {
            helper(relu(thrice(triple(x)))) + line(0.0)
        }

        pub fn fields(gain: &Gain<W>) -> f32[W] {
            gain.open + gain.internal + gain.named
        }
    }
}

graph! {
    use shop::parts::Holder;

    fn through_a_struct_that_is_not_imported(holder: &Holder) -> _ {
        holder.scale.apply(holder.scale.internal)
    }
}

#[test]
fn names_resolve_where_a_function_is_defined() {
    let y: Tensor<f32, shape![2]> = renamed::all(&[1.0, 2.0]).unwrap();
    assert_eq!(y, tensor![92.0, 83.0]);
    assert_eq!(shop::thrice(&[1.0]).unwrap(), tensor![3.0]);
    assert_eq!(shop::line(1.0), Ok(2.0));
}

#[test]
fn members_are_visible_where_rust_says() {
    let mut scale = shop::Gain::new(&[1.0, 2.0]).unwrap();
    assert_eq!(renamed::fields(&scale).unwrap(), tensor![7.0, 14.0]);
    assert_eq!(shop::parts::peek(&scale).unwrap(), tensor![75.0, 300.0]);
    assert_eq!(shop::nudge(&mut scale).unwrap(), tensor![3.0, 6.0]);
    assert_eq!(shop::parts::child::pry(&scale).unwrap(), tensor![9.0, 14.0]);
    assert_eq!(
        through_a_struct_that_is_not_imported(&Holder { scale }).unwrap(),
        tensor![12.0, 44.0]
    );
}

mod diamond {
    // Two blocks and the Rust around them may all import one name.
    use super::shop::parts::Scale;

    shapewise::graph! {
        use super::shop::parts::Scale;
        pub fn make(x: f32[2]) -> Scale<2> {
            Scale::new(x)
        }
    }

    shapewise::graph! {
        use self::make;
        use super::shop::{Gain, nudge, parts::Scale};

        pub fn both(x: f32[2]) -> Gain<2> {
            let mut scale: Scale<2> = make(x);
            nudge(&mut scale);
            scale
        }
    }

    #[test]
    fn a_struct_reached_by_several_paths_is_one_type() {
        let scale: Scale<_> = both(&[1.0, 2.0]).unwrap();
        assert_eq!(scale.apply(&[1.0, 1.0]).unwrap().to_vec(), [6.0, 11.0]);
    }
}

mod globbed {
    use super::*;

    graph! {
        use super::Holder;
        use super::through_a_struct_that_is_not_imported as through;
        use shop::thrice;

        fn again(holder: &Holder) -> f32[2] {
            thrice(through(holder))
        }
    }

    #[test]
    fn a_path_may_begin_with_a_name_from_a_glob() {
        let holder = Holder { scale: shop::Gain::new(&[1.0, 0.0]).unwrap() };
        assert_eq!(again(&holder).unwrap(), tensor![30.0, 0.0]);
    }
}

#[test]
fn a_block_may_stand_inside_a_function() {
    graph! {
        fn double<N>(x: f32[N]) -> f32[N] {
            2.0 * x
        }
    }
    graph! {
        use double;
        use shop::thrice;
        fn sixfold<N>(x: f32[N]) -> f32[N] {
            double(thrice(x))
        }
    }
    assert_eq!(sixfold(&[1.0]).unwrap(), tensor![6.0]);
}

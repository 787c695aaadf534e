//! How each kind of element becomes part of a batch.
//!
//! An element is copied in as it arrives, while it is still in cache, and is then freed.

use crate::datasets::Bytes;
use crate::datasets::elements::for_tuples;
use crate::engine::memory::{admit, refusal};
use crate::engine::{Error, ErrorKind, Result, Site};
use crate::tensor::Length;
use crate::{Dim, Dyn, Element, Shape, Tensor, allocation_limit};
use half::{bf16, f16};
use typenum::Const;

/// Room for a whole batch is made at once up to this size, since a batch may turn out short.
const EAGER_BYTES: usize = 256 << 20;

/// An element that can be batched.
///
/// | Element | Its batch |
/// |---|---|
/// | a tensor of rank 7 at most | a tensor with a new first axis |
/// | a scalar | a tensor of rank 1; `usize` becomes `i64` |
/// | [`Bytes`], `Vec<T>`, `[T; N]` | a tensor of rank 2 |
/// | `String` | `Vec<String>` |
/// | a tuple of up to 8 | the tuple of its members' batches |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be batched",
    label = "this needs tensors of rank 7 at most, scalars, `Bytes`, `String`s or tuples of them",
    note = "turn a struct into a tuple first, as in `.map(|s| (s.image, s.label))`"
)]
pub trait Batchable: Sized + Send + 'static {
    /// A batch of `N` of them.
    type Batch<N: Dim>;
    /// A value to pad each tensor with.
    type Padding: Copy + Default + Send + 'static;
    #[doc(hidden)]
    type Stack: Default + Send + 'static;

    #[doc(hidden)]
    fn push_onto(self, stack: &mut Self::Stack, batch_size: usize, site: &Site);

    /// `stack` holds at least one element.
    #[doc(hidden)]
    fn finish<N: Dim>(
        stack: Self::Stack,
        padding: Option<Self::Padding>,
        site: &Site,
    ) -> Stacked<Self::Batch<N>>;
}

type Stacked<T> = std::result::Result<T, Fault>;

pub enum Fault {
    /// The element at `index` differs from the first. `member` is its place in a tuple, as `.1`.
    Unequal {
        index: usize,
        shape: Vec<usize>,
        first: Vec<usize>,
        member: String,
    },
    Failed(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Fault {
    fn in_member(mut self, index: usize) -> Self {
        if let Self::Unequal { member, .. } = &mut self {
            member.insert_str(0, &format!(".{index}"));
        }
        self
    }
}

/// Tensors of rank `R`, end to end.
#[derive(Default)]
pub struct Stack<T, const R: usize> {
    elements: Vec<T>,
    shapes: Vec<[usize; R]>,
    /// Reported when the batch is complete, so that the members of a tuple stay in step.
    failure: Option<Error>,
}

impl<T: Element, const R: usize> Stack<T, R> {
    #[inline]
    fn push(&mut self, elements: &[T], shape: [usize; R], batch_size: usize, site: &Site) {
        self.shapes.push(shape);
        if self.elements.capacity() - self.elements.len() < elements.len()
            && let Err(error) = self.grow(elements.len(), batch_size, site)
        {
            self.failure.get_or_insert(error);
            return;
        }
        self.elements.extend_from_slice(elements);
    }

    fn grow(&mut self, added: usize, batch_size: usize, site: &Site) -> Result<()> {
        let (len, width) = (self.elements.len(), size_of::<T>());
        admit((len + added) * width, site)?;
        let expected = added.saturating_mul(batch_size).min(EAGER_BYTES / width);
        let room = expected.max(2 * len).min(allocation_limit() / width).max(len + added);
        self.elements.try_reserve_exact(room - len).map_err(|_| refusal(room * width, site))
    }

    fn finish<S: Shape>(mut self, padding: Option<T>, site: &Site) -> Stacked<Tensor<T, S>> {
        self.failure.take().map_or(Ok(()), Err)?;
        let first = self.shapes[0];
        let mut sizes = S::Index::default();
        sizes.as_mut()[0] = self.shapes.len();
        sizes.as_mut()[1..].copy_from_slice(&first);
        let Some(index) = self.shapes.iter().position(|&shape| shape != first) else {
            self.elements.shrink_to_fit();
            return Ok(Tensor::checked(sizes.as_ref(), self.elements, site)?);
        };
        let Some(padding) = padding else {
            let (shape, first) = (self.shapes[index].into(), first.into());
            return Err(Fault::Unequal { index, shape, first, member: String::new() });
        };
        for shape in &self.shapes {
            sizes.as_mut()[1..].iter_mut().zip(shape).for_each(|(most, &n)| *most = n.max(*most));
        }
        let mut batch = Tensor::fill(sizes, padding).map_err(|cause| cause.within("in padding"))?;
        let (slot_len, mut rest) = (batch.len() / self.shapes.len(), &self.elements[..]);
        for (slot, shape) in batch.as_mut_slice().chunks_mut(slot_len.max(1)).zip(&self.shapes) {
            let element;
            (element, rest) = rest.split_at(shape.iter().product());
            copy_to_corner(element, shape, slot, &sizes.as_ref()[1..]);
        }
        Ok(batch)
    }
}

/// Copies a tensor to where the indices are the same in a larger one.
fn copy_to_corner<T: Copy>(from: &[T], from_shape: &[usize], to: &mut [T], to_shape: &[usize]) {
    if from.is_empty() || from_shape[1..] == to_shape[1..] {
        return to[..from.len()].copy_from_slice(from);
    }
    let (from_row, to_row) = (from.len() / from_shape[0], to.len() / to_shape[0]);
    for (from, to) in from.chunks(from_row).zip(to.chunks_mut(to_row)) {
        copy_to_corner(from, &from_shape[1..], to, &to_shape[1..]);
    }
}

/// Implements `Batchable` for a type that is a tensor of `$element`s with these axes.
macro_rules! batchable {
    ([$($generics:tt)*] $ty:ty $(where [$($bounds:tt)*])?, $element:ty, $rank:literal ($($axis:ty),*),
        |$x:ident| $elements:expr, $shape:expr) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Batchable for $ty $(where $($bounds)*)? {
            type Batch<N: Dim> = Tensor<$element, (N, $($axis),*)>;
            type Padding = $element;
            type Stack = Stack<$element, $rank>;

            #[inline]
            fn push_onto(self, stack: &mut Self::Stack, batch_size: usize, site: &Site) {
                let $x = self;
                stack.push($elements, $shape, batch_size, site);
            }

            #[inline]
            fn finish<N: Dim>(
                stack: Self::Stack,
                padding: Option<$element>,
                site: &Site,
            ) -> Stacked<Self::Batch<N>> {
                stack.finish(padding, site)
            }
        }
    };
}

macro_rules! tensors {
    ($($rank:literal ($($axis:ident)*))*) => {$(
        batchable!([T: Element, $($axis: Dim),*] Tensor<T, ($($axis,)*)>, T, $rank ($($axis),*),
            |x| x.as_slice(), x.shape());
    )*};
}

macro_rules! scalars {
    ($($ty:ty)*) => { $(batchable!([] $ty, $ty, 0 (), |x| &[x], []);)* };
}

tensors! {
    0 () 1 (A) 2 (A B) 3 (A B C) 4 (A B C D) 5 (A B C D E) 6 (A B C D E F) 7 (A B C D E F G)
}
scalars!(f32 f64 f16 bf16 i8 i16 i32 i64 u8 u16 u32 u64 bool);
batchable!([] Bytes, u8, 1 (Dyn), |x| &x, [x.len()]);
batchable!([T: Element] Vec<T>, T, 1 (Dyn), |x| &x, [x.len()]);
batchable!([T: Element, const L: usize] [T; L] where [Const<L>: Length], T,
    1 (<Const<L> as Length>::Dim), |x| &x, [L]);

#[diagnostic::do_not_recommend]
impl Batchable for usize {
    type Batch<N: Dim> = Tensor<i64, (N,)>;
    type Padding = i64;
    type Stack = Stack<i64, 0>;

    #[inline]
    fn push_onto(self, stack: &mut Self::Stack, batch_size: usize, site: &Site) {
        if i64::try_from(self).is_err() {
            let predicate = format!("has the `usize` {self}, which an i64 cannot hold");
            stack.failure = Some(Error::at(site, ErrorKind::Value, predicate));
        }
        (self as i64).push_onto(stack, batch_size, site);
    }

    fn finish<N: Dim>(stack: Self::Stack, _: Option<i64>, site: &Site) -> Stacked<Self::Batch<N>> {
        stack.finish(None, site)
    }
}

#[diagnostic::do_not_recommend]
impl Batchable for String {
    type Batch<N: Dim> = Vec<String>;
    type Padding = ();
    type Stack = Vec<String>;

    fn push_onto(self, stack: &mut Vec<String>, _: usize, _: &Site) {
        stack.push(self);
    }

    fn finish<N: Dim>(stack: Vec<String>, _: Option<()>, _: &Site) -> Stacked<Vec<String>> {
        Ok(stack)
    }
}

macro_rules! tuple {
    ($($member:ident $index:tt),*) => {
        impl<$($member: Batchable),*> Batchable for ($($member,)*) {
            type Batch<N: Dim> = ($($member::Batch<N>,)*);
            type Padding = ($($member::Padding,)*);
            type Stack = ($($member::Stack,)*);

            #[inline]
            fn push_onto(self, stack: &mut Self::Stack, batch_size: usize, site: &Site) {
                $(self.$index.push_onto(&mut stack.$index, batch_size, site);)*
            }

            fn finish<N: Dim>(
                stack: Self::Stack,
                padding: Option<Self::Padding>,
                site: &Site,
            ) -> Stacked<Self::Batch<N>> {
                Ok(($(
                    $member::finish::<N>(stack.$index, padding.map(|all| all.$index), site)
                        .map_err(|fault| fault.in_member($index))?,
                )*))
            }
        }
    };
}

for_tuples!(tuple);

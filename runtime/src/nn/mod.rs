//! Layers of neural networks, with PyTorch's weight names and initialisers.
//!
//! They are ordinary `graph!` structs: import them with a `use` inside a block. Shapes, fusion and
//! gradients pass through their calls, and a layer that nothing calls makes no machine code.
//!
//! ```
//! use shapewise::prelude::*;
//!
//! graph! {
//!     use shapewise::nn::{LayerNorm, Linear};
//!
//!     struct Head { norm: LayerNorm<8>, out: Linear<8, 2> }
//!
//!     impl Head {
//!         fn init(rng: &mut Rng) -> Self {
//!             Self { norm: LayerNorm::init(), out: Linear::init(rng) }
//!         }
//!
//!         fn forward<B>(&self, x: f32[B, 8]) -> f32[B, 2] {
//!             self.out.forward(self.norm.forward(x))
//!         }
//!     }
//! }
//!
//! let head = Head::init(&mut shapewise::rand::rng())?;
//! assert_eq!(head.forward(&[[0.5; 8]; 3])?.shape(), [3, 2]);
//! # Ok::<(), shapewise::Error>(())
//! ```

// Each file is a block of its own, since an importer parses the whole of a block.
mod attention;
mod conv;
mod conv_transpose;
mod linear;
mod norm;
mod recurrent;

pub use attention::{KvCache, MultiheadAttention, merge_heads, split_heads};
pub use conv::{Conv1d, Conv2d};
pub use conv_transpose::{ConvTranspose1d, ConvTranspose2d};
pub use linear::{Embedding, Linear, Projection};
pub use norm::{BatchNorm, GroupNorm, LayerNorm, RmsNorm};
pub use recurrent::Lstm;

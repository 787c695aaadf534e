//! Fourier transforms along one axis, on `rustfft` and `realfft`. A complex number is a last axis
//! of 2. As in NumPy, an inverse transform divides by its length, and a forward one does not.
//!
//! Each row is transformed by one thread, so its bits do not depend on how many there are.
//!
//! | File | What it does |
//! |---|---|
//! | `transforms` | The entry points, which share rows among threads |
//! | `halved` | The forward transform of real signals of even length |
//! | `plans` | Makes the plan for a length, or finds the one that was kept |

mod halved;
mod plans;
mod transforms;

pub use transforms::{fft, irfft, rfft};

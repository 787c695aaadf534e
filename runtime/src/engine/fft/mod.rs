//! Fourier transforms along one axis, on `rustfft` and `realfft`. A complex number is a last axis
//! of 2. As in NumPy, an inverse transform divides by its length, and a forward one does not.
//!
//! Only its length decides how a row is cut up, so its bits do not depend on the number of threads.
//!
//! | File | What it does |
//! |---|---|
//! | `transforms` | The entry points, which share rows among threads |
//! | `halved` | The forward transform of real signals of even length |
//! | `long` | Cuts a long signal into short transforms, which threads share |
//! | `plans` | Makes the plan for a length, or finds the one that was kept |
//! | `slices` | Views memory as complex numbers |

mod halved;
mod long;
mod plans;
mod slices;
mod transforms;

pub use transforms::{fft, irfft, rfft};

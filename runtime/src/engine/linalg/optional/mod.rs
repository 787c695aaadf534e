//! The kernels of the feature `linalg`, most of which are built on `faer`.
//!
//! faer always runs on one thread. A batch is shared among ours, and so are the columns of a large
//! matrix where they are independent.
//!
//! | File | What it does |
//! |---|---|
//! | `batch` | Reads the matrices of a batch, and shares them among threads |
//! | `workspace` | Matrices and stacks for faer in scratch memory, and copies to and from them |
//! | `qr` | Householder's QR, and products with its reflectors |
//! | `svd`, `eigh` | The singular value and symmetric eigenvalue decompositions |
//! | `checked_svd` | Calls faer's SVD, and guards against its faults |
//! | `lstsq` | Least squares, by QR and, if the rank is in doubt, by SVD |
//! | `triangular` | Triangular systems |
//! | `determinant` | Determinants and cofactors, from the LU factors that `solve` uses |

mod batch;
mod checked_svd;
mod determinant;
mod eigh;
mod lstsq;
mod qr;
mod svd;
mod triangular;
mod workspace;

pub use determinant::{cofactors, det, slogdet};
pub use eigh::eigh;
pub use lstsq::lstsq;
pub use qr::qr;
pub use svd::svd;
pub use triangular::solve_triangular;

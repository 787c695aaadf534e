//! The kernels of the feature `linalg`, built on faer's reflectors, reductions, triangular solvers
//! and matmuls.
//!
//! faer always runs on one thread. A batch is shared among ours, and so are the columns of a large
//! matrix where they are independent.
//!
//! | File | What it does |
//! |---|---|
//! | `batch` | Reads the matrices of a batch, and shares them among threads |
//! | `workspace` | Matrices and stacks for faer in scratch memory, and copies to and from them |
//! | `reflectors`, `qr` | Products with Householder's reflectors, and the QR that makes them |
//! | `narrow` | The QR of a matrix whose rows fit a few vectors |
//! | `svd`, `eigh` | Reduce a matrix to a band, and turn its vectors back |
//! | `tridiagonal` | That reduction for `eigh`, which threads share |
//! | `divide`, `merge`, `secular` | Decompose that band by divide and conquer |
//! | `iterate` | QR iteration, for the small blocks of a tridiagonal matrix |
//! | `lstsq` | Least squares, by QR and, if the rank is in doubt, by SVD |
//! | `triangular` | Triangular systems |
//! | `determinant` | Determinants and cofactors, from the LU factors that `solve` uses |

mod batch;
mod determinant;
mod divide;
mod eigh;
mod iterate;
mod lstsq;
mod merge;
mod narrow;
mod qr;
mod reflectors;
mod secular;
mod svd;
mod triangular;
mod tridiagonal;
mod workspace;

pub use determinant::{cofactors, det, slogdet};
pub use eigh::eigh;
pub use lstsq::lstsq;
pub use qr::qr;
pub use svd::svd;
pub use triangular::solve_triangular;

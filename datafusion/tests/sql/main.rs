//! Functions in SQL, and the example `embed` in one process and on a cluster.

mod embed;
mod functions;

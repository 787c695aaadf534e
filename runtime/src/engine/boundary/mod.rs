//! Where Rust values enter and leave a graph function.

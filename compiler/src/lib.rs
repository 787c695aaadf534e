//! The compiler behind `graph!`.

//! Who an expansion is for.

/// The program that will read what a macro expands to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    /// rustc, which gets code that runs.
    Compiler,
    /// rust-analyzer, which gets signatures, and a shadow of each body in the user's own tokens.
    Editor,
    /// rustdoc, which gets signatures as near to the written ones as Rust allows.
    Rustdoc,
}

impl Reader {
    /// The program that has loaded this macro.
    ///
    /// `cfg(rust_analyzer)` cannot tell: it is set only in a workspace's own crates, where rustc
    /// warns that it is unknown.
    pub fn current() -> Self {
        let program = std::env::current_exe().unwrap_or_default();
        match program.file_stem().and_then(|name| name.to_str()) {
            Some(name) if name.starts_with("rust-analyzer") => Self::Editor,
            Some("rustdoc") => Self::Rustdoc,
            _ => Self::Compiler,
        }
    }
}

//! Finding a line of a test's own source.

/// The number of the one line in this file that ends with the comment `// <mark>`.
macro_rules! line_of {
    ($mark:expr) => {{
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/", file!());
        let (source, mark) = (std::fs::read_to_string(path).unwrap(), format!("// <{}>", $mark));
        source.lines().position(|line| line.ends_with(&mark)).expect("a marked line") as u32 + 1
    }};
}
pub(crate) use line_of;

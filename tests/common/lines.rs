//! Finding a line of a test's own source.

/// The number of the one line in this file that ends with the comment `// <mark>`. A mark on a
/// line of its own stands for the line before, since rustfmt moves one that follows a `{`.
macro_rules! line_of {
    ($mark:expr) => {{
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/", file!());
        let (source, mark) = (std::fs::read_to_string(path).unwrap(), format!("// <{}>", $mark));
        let (index, line) =
            source.lines().enumerate().find(|(_, line)| line.ends_with(&mark)).expect("a mark");
        index as u32 + u32::from(line.trim() != mark)
    }};
}
pub(crate) use line_of;

//! Every block of the repository keeps its comments and meaning, and settles in one run.

use super::Package;
use super::layout::SYNTAX;
use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The blocks in Rust files, in the examples of Markdown and doc comments, and in conformance cases.
/// Those of programs that are meant to be wrong come second.
fn repository() -> [Vec<String>; 2] {
    let (mut right, mut wrong) = (vec![SYNTAX.to_string()], Vec::new());
    for entry in ignore::WalkBuilder::new(ROOT).sort_by_file_name(Ord::cmp).build() {
        let path = entry.unwrap().into_path();
        let read = || fs::read_to_string(&path).unwrap();
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("rs") if path.starts_with(Path::new(ROOT).join("ui-tests")) => {
                wrong.extend(blocks(&read()));
            }
            Some("rs") => {
                let text = read();
                let lines = text.lines().map(str::trim_start);
                let docs = lines.filter_map(|l| l.strip_prefix("///").or(l.strip_prefix("//!")));
                right.extend(blocks_of_examples(docs.map(|l| l.strip_prefix(' ').unwrap_or(l))));
                right.extend(blocks(&text));
            }
            Some("md") => right.extend(blocks_of_examples(read().lines())),
            Some("jsonl") if path.starts_with(Path::new(ROOT).join("tests/conformance")) => {
                for line in read().lines() {
                    let case: serde_json::Value = serde_json::from_str(line).unwrap();
                    let block = |key: &str| Some(format!("graph! {{\n{}\n}}", case[key].as_str()?));
                    right.extend(block("repaired"));
                    if case["runs"].is_array() { &mut right } else { &mut wrong }
                        .extend(block("graph"));
                }
            }
            _ => {}
        }
    }
    [right, wrong]
}

fn blocks_of_examples<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let shown: Vec<_> = lines.map(|line| line.strip_prefix("# ").unwrap_or(line)).collect();
    shown.join("\n").split("```").skip(1).step_by(2).flat_map(blocks).collect()
}

/// The text of each block, but for those that a macro fills in.
fn blocks(text: &str) -> Vec<String> {
    fn search(stream: TokenStream, found: &mut Vec<String>) {
        let trees: Vec<_> = stream.into_iter().collect();
        for (at, tree) in trees.iter().enumerate() {
            match (&trees[..at], tree) {
                ([.., TokenTree::Ident(name), TokenTree::Punct(_)], TokenTree::Group(group))
                    if name == "graph" && group.delimiter() == Delimiter::Brace =>
                {
                    let is_template = group.span().source_text().is_some_and(|t| t.contains('$'));
                    found.extend(
                        group
                            .span()
                            .source_text()
                            .filter(|_| !is_template)
                            .map(|text| format!("graph! {text}")),
                    );
                }
                (_, TokenTree::Group(group)) => search(group.stream(), found),
                _ => {}
            }
        }
    }
    let mut found = Vec::new();
    if text.contains("graph!") {
        search(text.parse().unwrap_or_default(), &mut found);
    }
    found
}

/// The place of each token. Marks that are joined are one, and so is a doc comment.
fn tokens(text: &str) -> Vec<Range<usize>> {
    fn flatten(stream: TokenStream, found: &mut Vec<Range<usize>>) {
        let mut is_joined = false;
        for tree in stream {
            let range = tree.span().byte_range();
            match (&tree, found.last_mut()) {
                (_, Some(last)) if range.start < last.end => {}
                (TokenTree::Group(group), _) => {
                    found.push(range.start..range.start + 1);
                    flatten(group.stream(), found);
                    found.push(range.end - 1..range.end);
                }
                (_, Some(last)) if is_joined => last.end = range.end,
                _ => found.push(range),
            }
            is_joined = matches!(tree, TokenTree::Punct(mark)
                if mark.spacing() == Spacing::Joint && !",;?".contains(mark.as_char()));
        }
    }
    let mut found = Vec::new();
    flatten(text.parse().unwrap(), &mut found);
    found
}

/// Changes the white space between tokens, but not beside comments. Empty lines stay.
pub fn mangle(text: &str, seed: u64, may_break_lines: bool) -> String {
    let (mut random, mut mangled, mut copied) = (fastrand::Rng::with_seed(seed), String::new(), 0);
    let mut previous = "//";
    for range in tokens(text) {
        let (gap, token) = (&text[copied..range.start], &text[range.clone()]);
        let is_separator = |token: &str| "()[]{},;".contains(token);
        let may_touch = gap.is_empty() || is_separator(previous) || is_separator(token);
        let is_fixed = gap.contains('/')
            || gap.matches('\n').count() > 1
            || previous.starts_with("//")
            || token.starts_with("//");
        mangled += match random.usize(..6) {
            _ if is_fixed => gap,
            0..3 if may_touch => "",
            3 if may_break_lines => " \n\t ",
            4 => "   ",
            _ => " ",
        };
        mangled += token;
        (copied, previous) = (range.end, token);
    }
    mangled + &text[copied..]
}

/// A block's comments and code with no white space. It shares nothing with the formatter's check.
#[derive(Debug, PartialEq)]
struct Essence {
    comments: Vec<String>,
    code: String,
    imported_words: Vec<String>,
}

fn essence(block: &str) -> Essence {
    fn spell(stream: TokenStream, code: &mut String, imported_words: &mut Vec<String>) {
        let mut trees = stream.into_iter();
        while let Some(tree) = trees.next() {
            match tree {
                TokenTree::Ident(word) if word == "use" => {
                    let path: TokenStream =
                        trees.by_ref().take_while(|t| t.to_string() != ";").collect();
                    let path = path.to_string();
                    let words = path.split(|c: char| !c.is_alphanumeric() && c != '_');
                    imported_words.extend(words.filter(|word| !word.is_empty()).map(String::from));
                }
                // A closure's body.
                TokenTree::Group(group)
                    if group.delimiter() == Delimiter::Brace && code.ends_with('|') =>
                {
                    spell(group.stream(), code, imported_words);
                }
                TokenTree::Group(group) => {
                    let trees: Vec<_> = group.stream().into_iter().collect();
                    let is_comma =
                        |t: &&TokenTree| matches!(t, TokenTree::Punct(m) if m.as_char() == ',');
                    let is_call = code
                        .ends_with(|c: char| c.is_alphanumeric() || "_>!".contains(c))
                        && !code.ends_with("->");
                    let is_tuple_of_one = group.delimiter() == Delimiter::Parenthesis
                        && !is_call
                        && trees.iter().filter(is_comma).count() == 1;
                    *code += &format!("«{:?} ", group.delimiter());
                    spell(group.stream(), code, imported_words);
                    let last_statement =
                        code.trim_end_matches(';').rsplit([';', '«']).next().unwrap_or("");
                    let leaves =
                        ["return", "break", "continue"].iter().any(|w| last_statement.contains(w));
                    if (code.ends_with(',') && !is_tuple_of_one) || (code.ends_with(';') && leaves)
                    {
                        code.pop();
                    }
                    // What is inside is hidden from the search for the last statement.
                    let open = code.rfind('«').unwrap();
                    let inside = code.split_off(open).replace('«', "‹").replace(';', "；");
                    code.extend([&inside, "›"]);
                }
                TokenTree::Punct(mark) if mark.as_char() == '>' && code.ends_with(',') => {
                    code.replace_range(code.len() - 1.., ">");
                }
                other => *code += &other.to_string(),
            }
        }
    }
    let (mut code, mut imported_words, mut comments) = (String::new(), Vec::new(), Vec::new());
    spell(block.parse().unwrap(), &mut code, &mut imported_words);
    for pair in tokens(block).windows(2) {
        comments.extend(block[pair[0].end..pair[1].start].split_whitespace().map(String::from));
    }
    imported_words.sort();
    comments.sort();
    Essence { comments, code, imported_words }
}

/// Formats the blocks as one file, so that rustfmt starts only a few times.
#[track_caller]
fn assert_properties(settings: &str, originals: &[String]) {
    let package = Package::new(settings);
    package.write("lib.rs", &originals.join("\n"));
    let outcome = package.fmt(&["lib.rs"]);
    let text = package.read("lib.rs");
    if let Some(line) = outcome.stderr.split(':').nth(2).and_then(|line| line.parse::<usize>().ok())
    {
        let near: Vec<_> = text.lines().skip(line.saturating_sub(8)).take(16).collect();
        panic!("{}near:\n{}", outcome.stderr, near.join("\n"));
    }
    outcome.success();
    let formatted = blocks(&text);
    assert_eq!(formatted.len(), originals.len());
    for (old, new) in originals.iter().zip(&formatted) {
        assert_eq!(essence(old), essence(new), "{old}\n{new}");
    }
    package.fmt(&["--check", "lib.rs"]).success();
    package.assert_rustfmt_accepts("lib.rs");
}

fn right_blocks() -> &'static [String] {
    &REPOSITORY[0]
}

static REPOSITORY: LazyLock<[Vec<String>; 2]> = LazyLock::new(repository);

fn mangled(blocks: impl Iterator<Item = &'static String>, seed: u64) -> Vec<String> {
    blocks.zip(seed << 32..).map(|(block, seed)| mangle(block, seed, true)).collect()
}

#[test]
fn every_block() {
    assert!(right_blocks().len() > 700, "{}", right_blocks().len());
    assert_properties("use_small_heuristics = \"Max\"", right_blocks());
}

#[test]
fn every_block_mangled() {
    assert_properties("", &mangled(right_blocks().iter(), 1));
}

#[test]
fn narrow_lines_and_other_settings() {
    let settings = [
        "max_width = 30\nhard_tabs = true\nuse_try_shorthand = true",
        "max_width = 50\ntab_spaces = 2\nstyle_edition = \"2021\"\nnewline_style = \"Windows\"",
        "max_width = 70\nuse_small_heuristics = \"Off\"\nfn_params_layout = \"Compressed\"",
    ];
    for (first, settings) in settings.into_iter().enumerate() {
        let share = right_blocks()[1..].iter().skip(first).step_by(9);
        assert_properties(settings, &mangled(share.chain(&right_blocks()[..1]), 2));
    }
}

/// Most are wrong only in their shapes. Each of the others is named, and left as it was.
#[test]
fn wrong_programs_are_formatted_or_left_whole() {
    let (package, mut blocks) = (Package::new(""), REPOSITORY[1].clone());
    let total = blocks.len();
    loop {
        let text = blocks.join("\n");
        package.write("lib.rs", &text);
        let outcome = package.fmt(&["lib.rs"]);
        let Some(place) = outcome.stderr.strip_prefix("error: lib.rs:") else { break };
        assert_eq!((outcome.code, package.read("lib.rs")), (1, text));
        let (line, mut last_line) = (place.split(':').next().unwrap().parse().unwrap(), 0);
        let named = blocks.iter().position(|block| {
            last_line += block.lines().count();
            last_line >= line
        });
        blocks.remove(named.unwrap());
    }
    assert!((total * 3 / 4..total).contains(&blocks.len()), "{} of {total}", blocks.len());
    assert_properties("", &blocks);
}

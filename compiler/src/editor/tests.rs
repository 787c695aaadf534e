//! The shadow of every block in the repository, whole and while it is being typed.
//!
//! `scripts/check_editor.py` checks what rust-analyzer makes of it.

use super::mentions::is_built_in;
use crate::{Reader, compile_for};
use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use std::path::Path;

/// The blocks in these tokens that import nothing, and hold no variable of a `macro_rules!`.
fn find_blocks(tokens: TokenStream, blocks: &mut Vec<TokenStream>) {
    let tokens = Vec::from_iter(tokens);
    for (at, token) in tokens.iter().enumerate() {
        let TokenTree::Group(group) = token else { continue };
        if at < 2 || tokens[at - 2].to_string() != "graph" {
            find_blocks(group.stream(), blocks);
        } else if !["use ", "$"].iter().any(|part| group.to_string().contains(part)) {
            blocks.push(group.stream());
        }
    }
}

fn blocks() -> Vec<TokenStream> {
    let (root, mut blocks) = (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), Vec::new());
    for folder in ["examples", "tests/language", "tests/gradients", "tests/rust_side"] {
        let files = root.join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> =
            files.filter(|file| file.extension() == Some("rs".as_ref())).collect();
        files.sort();
        for file in files {
            find_blocks(std::fs::read_to_string(file).unwrap().parse().unwrap(), &mut blocks);
        }
    }
    assert!(blocks.len() > 50, "only {} blocks were found", blocks.len());
    blocks
}

fn expansion(block: TokenStream) -> String {
    compile_for(Reader::Editor, quote::quote!([] shapewise { #block })).to_string()
}

fn count_tokens(tokens: TokenStream) -> usize {
    let count = |token| match token {
        TokenTree::Group(group) => count_tokens(group.stream()),
        _ => 1,
    };
    tokens.into_iter().map(count).sum()
}

/// Applies `edit` to the token that has `position` others before it, not counting brackets.
fn edited(
    tokens: TokenStream,
    position: &mut isize,
    edit: &dyn Fn(TokenTree) -> TokenStream,
) -> TokenStream {
    let each = |token| match token {
        TokenTree::Group(group) => {
            TokenTree::from(Group::new(group.delimiter(), edited(group.stream(), position, edit)))
                .into()
        }
        _ if std::mem::replace(position, *position - 1) == 0 => edit(token),
        _ => token.into(),
    };
    tokens.into_iter().map(each).collect()
}

/// For each variable of an expansion, whether any part of its type is unknown.
fn are_unknown(expansion: &str) -> Vec<bool> {
    let aliases = expansion.split("pub type Type").skip(1);
    aliases.map(|rest| rest.split(';').next().unwrap().contains("Unknown")).collect()
}

#[test]
fn a_mistake_outside_a_body_leaves_its_variables_their_types() {
    let block = "struct S { w: f32[3], FIELD } ITEM
        #[find_nan] fn f<N>(s: S, x: f32[N, 3], PARAMETER) RESULT {
            let (mut rows, t) = (Vec::new(), dtype(x));
            for row in x { rows.push(row * s.w); }
        }";
    let mistakes = [
        ("FIELD", "more"),
        ("FIELD", "more: Missing"),
        ("ITEM", "stru"),
        ("ITEM", "fn unfinished"),
        ("ITEM", "fn unfinished() ->"),
        ("ITEM", "const C: usize ="),
        ("ITEM", "use a::"),
        ("PARAMETER", "more:"),
        ("PARAMETER", "more: Missing"),
        ("RESULT", "->"),
        ("RESULT", "-> f32[Missing]"),
    ];
    for (place, mistake) in mistakes {
        let block = block.replace(place, mistake);
        let block = mistakes.iter().fold(block, |block, (place, _)| block.replace(place, ""));
        let broken = expansion(block.parse().unwrap());
        let mut unknown = vec![false; 5];
        if place == "PARAMETER" {
            unknown.insert(2, true);
        }
        assert_eq!(are_unknown(&broken), unknown, "{mistake}");
        assert_eq!(broken.matches("compile_error").count(), 1, "{mistake}");
    }
}

#[test]
fn every_variable_of_a_valid_block_has_a_type() {
    let block = "fn f<N>(x: f32[N, 3]) -> _ {
        let (a, mut b) = (x[0], 0);
        for row in x { if sum(row) > 0.0 { let c = row * a; b += argmax(c, 0); } }
        b
    }";
    let whole = expansion(block.parse().unwrap());
    assert!(
        whole.contains("Type4") && !whole.contains("Unknown") && !whole.contains("compile_error")
    );
    // A mistake costs the types of its own variable, and of what depends on that.
    for mistake in
        ["let c = row * ;", "let c = row * missing;", "let c = row.", "let c = matmul(row, [1.0])"]
    {
        let broken = expansion(
            block.replace("let c = row * a;", &format!("{mistake} let d = row;")).parse().unwrap(),
        );
        assert_eq!(are_unknown(&broken), [false, false, false, false, true, false], "{mistake}");
        assert_eq!(broken.matches("compile_error").count(), 1, "{mistake}");
    }
}

/// Completion needs this, as the module's documentation explains.
#[test]
fn a_marker_in_a_mention_moves_nothing_before_it() {
    let (mut rng, mut compared) = (fastrand::Rng::with_seed(0), 0);
    let mark = |token: TokenTree| match super::as_name(&token).map(super::text) {
        Some(word) => TokenTree::from(Ident::new(&format!("{word}Marker"), token.span())).into(),
        None => token.into(),
    };
    for block in blocks() {
        let (plain, len) = (expansion(block.clone()), count_tokens(block.clone()) as isize);
        for _ in 0..6 {
            let marked = expansion(edited(block.clone(), &mut rng.isize(0..len), &mark));
            let (shadow, _) = marked.split_once("mod __shadow").unwrap();
            let Some((before, _)) = shadow.split_once("Marker") else { continue };
            let (start, word) = before.rsplit_once(' ').unwrap();
            let is_mention = start.ends_with(['&', '.']);
            // A name such as `f32` is mentioned only when it is misspelt.

            let declares = |keyword| marked.contains(&format!("{keyword} {word}Marker"));
            if is_mention
                && !is_built_in(word)
                && !["fn", "struct", "const"].into_iter().any(declares)
            {
                let moved = plain[start.len() + 1..].trim_start_matches("r#");
                assert!(moved.starts_with(word), "`{word}` in {block}");
                compared += 1;
            }
        }
    }
    assert!(compared > 50, "only {compared} places were compared");
}

#[test]
fn a_half_typed_block_still_has_a_shadow() {
    let mut rng = fastrand::Rng::with_seed(1);
    let typed = [
        ".", "let", "for", "if let", "::", "<", ">", "=", ",", ";", "self", "Self", "()", "{}",
        "fn", "x.",
    ];
    for block in blocks() {
        let len = count_tokens(block.clone()) as isize;
        for _ in 0..6 {
            let (is_kept, inserted) =
                (rng.bool(), if rng.bool() { rng.choice(typed).unwrap() } else { "" });
            let edit = |token| {
                is_kept
                    .then_some(token)
                    .into_iter()
                    .chain(inserted.parse::<TokenStream>().unwrap())
                    .collect()
            };
            let damaged = edited(block.clone(), &mut rng.isize(0..len), &edit);
            assert!(expansion(damaged.clone()).contains("mod __shadow"), "{damaged}");
        }
    }
}

//! Damaged programs, on which the compiler must neither panic nor hang.

use super::blanks::pick;
use super::{WORKSPACE, in_context, refusal};
use fastrand::Rng;
use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use std::collections::HashSet;
use std::fs;
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// A compilation that takes this long is taken to hang.
const PATIENCE: Duration = Duration::from_secs(120);

/// What is put in besides the tokens of other programs.
const EXTREMES: &str = "0 1 -1 8 9 255 1025 4294967296 9223372036854775807 9223372036854775808 \
    170141183460469231731687303715884105727 0.0 1e38 1e308 1u8 1f16 ? _ .. () [] {} [[]] None \
    Some(x) self Self true \"\" r#fn f16 bool u64 usize return break continue mut & 'a'";

#[derive(Clone)]
enum Token {
    Word(String),
    Group(Delimiter, Vec<Token>),
}

fn tokens(stream: TokenStream) -> Vec<Token> {
    let (mut all, mut is_joined) = (Vec::new(), false);
    for tree in stream {
        match (&tree, all.last_mut()) {
            (TokenTree::Group(g), _) => all.push(Token::Group(g.delimiter(), tokens(g.stream()))),
            (_, Some(Token::Word(word))) if is_joined => *word += &tree.to_string(),
            _ => all.push(Token::Word(tree.to_string())),
        }
        is_joined = matches!(tree, TokenTree::Punct(mark) if mark.spacing() == Spacing::Joint);
    }
    all
}

fn text(tokens: &[Token]) -> String {
    let one = |token: &Token| match token {
        Token::Word(word) => format!("{word} "),
        Token::Group(Delimiter::Parenthesis, inner) => format!("({}) ", text(inner)),
        Token::Group(Delimiter::Bracket, inner) => format!("[{}] ", text(inner)),
        Token::Group(_, inner) => format!("{{ {}}} ", text(inner)),
    };
    tokens.iter().map(one).collect()
}

fn count(tokens: &[Token]) -> usize {
    let one = |token: &Token| if let Token::Group(_, inner) = token { 1 + count(inner) } else { 1 };
    tokens.iter().map(one).sum()
}

/// The list that holds the token with this number, counting depth first, and its place there.
fn locate(tokens: &mut Vec<Token>, mut number: usize) -> (&mut Vec<Token>, usize) {
    let mut at = 0;
    while number >= count(&tokens[at..=at]) {
        number -= count(&tokens[at..=at]);
        at += 1;
    }
    if number == 0 {
        return (tokens, at);
    }
    let Token::Group(_, inner) = &mut tokens[at] else { unreachable!("only groups hold tokens") };
    locate(inner, number - 1)
}

/// Up to `most` tokens in a row, from anywhere in a program.
fn excerpt(rng: &mut Rng, program: &mut Vec<Token>, most: usize) -> Vec<Token> {
    let number = rng.usize(..count(program));
    let (list, at) = locate(program, number);
    list[at..].iter().take(rng.usize(1..=most)).cloned().collect()
}

fn is_operation(word: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let tables = crate::check::ops::FAMILIES.into_iter().flat_map(|(_, tables)| tables);
        tables.copied().flatten().map(|operation| operation.name()).collect()
    });
    NAMES.contains(word)
}

/// Tokens of one kind can often stand for each other, which gets a mutant past the parser.
fn kind(token: &Token) -> u8 {
    match token {
        Token::Group(delimiter, _) => *delimiter as u8,
        Token::Word(word) if crate::ir::DType::named(word).is_some() => 4,
        Token::Word(word) if is_operation(word) => 5,
        Token::Word(word) if word.starts_with(char::is_numeric) => 6,
        Token::Word(word) => 7 + u8::from(word.starts_with(char::is_alphabetic)),
    }
}

fn mutate(rng: &mut Rng, program: &mut Vec<Token>, corpus: &mut [Vec<Token>]) {
    let mut original = program.clone();
    let number = rng.usize(..count(program));
    let (list, at) = locate(program, number);
    let mut foreign = |rng: &mut Rng, most| {
        let donor = if rng.bool() { &mut original } else { rng.choice(&mut *corpus).unwrap() };
        excerpt(rng, donor, most)
    };
    let (removed, added) = match rng.u8(..12) {
        0 if list.len() > 3 => (rng.usize(1..=3), Vec::new()),
        1 => (rng.usize(..3), foreign(rng, 8)),
        2 => {
            let brackets = [Delimiter::Parenthesis, Delimiter::Bracket, Delimiter::Brace];
            (1, vec![Token::Group(pick(rng, &brackets), vec![list[at].clone()])])
        }
        3..=5 => {
            let extremes: Vec<_> = EXTREMES.split(' ').collect();
            (1, vec![Token::Word(pick(rng, &extremes).into())])
        }
        _ => {
            let mut candidates = (0..30).map(|_| foreign(rng, 1));
            let alike = candidates.find(|other| kind(&other[0]) == kind(&list[at]));
            (1, alike.unwrap_or_else(|| vec![list[at].clone()]))
        }
    };
    list.splice(at..list.len().min(at + removed), added);
}

/// The programs of the conformance cases and of the language's tests.
fn corpus() -> Vec<Vec<Token>> {
    let files = |folder: &str| {
        let entries = fs::read_dir(format!("{WORKSPACE}/tests/{folder}")).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths.into_iter().map(|path| fs::read_to_string(path).unwrap())
    };
    let mut programs = Vec::new();
    for line in files("conformance/cases").collect::<String>().lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        if case["alone"] != true {
            programs.push(tokens(case["graph"].as_str().unwrap().parse().unwrap()));
        }
    }
    files("language").for_each(|file| find_blocks(&tokens(file.parse().unwrap()), &mut programs));
    programs
}

fn find_blocks(tokens: &[Token], blocks: &mut Vec<Vec<Token>>) {
    for (at, token) in tokens.iter().enumerate() {
        let Token::Group(_, inner) = token else { continue };
        match &tokens[..at] {
            [.., Token::Word(name), _] if name == "graph" => blocks.push(inner.clone()),
            _ => find_blocks(inner, blocks),
        }
    }
}

/// Compiles `total` mutants. Returns those that were accepted, and the number that panicked.
pub(super) fn compile_mutants(seed: u64, total: usize) -> (Vec<String>, usize) {
    let (sender, receiver) = mpsc::sync_channel(1024);
    let worker = std::thread::spawn(move || {
        let (mut rng, mut corpus) = (Rng::with_seed(seed), corpus());
        let (mut accepted, mut panics) = (Vec::new(), 0);
        for _ in 0..total {
            let mut program = corpus[rng.usize(..corpus.len())].clone();
            (0..pick(&mut rng, &[1, 1, 1, 2, 3]))
                .for_each(|_| mutate(&mut rng, &mut program, &mut corpus));
            let source = text(&program);
            sender.send(source.clone()).unwrap();
            let is_refused = || in_context(&source, || refusal(&source).is_some());
            match std::panic::catch_unwind(is_refused) {
                Ok(true) => {}
                Ok(false) => accepted.push(source),
                Err(_) => panics += 1,
            }
            proc_macro2::extra::invalidate_current_thread_spans();
        }
        (accepted, panics)
    });
    let mut current = String::new();
    loop {
        match receiver.recv_timeout(PATIENCE) {
            Ok(source) => current = source,
            Err(RecvTimeoutError::Timeout) => panic!("the compiler hangs on\n{current}"),
            Err(RecvTimeoutError::Disconnected) => return worker.join().unwrap(),
        }
    }
}

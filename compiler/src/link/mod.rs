//! Sharing items between blocks, modules and crates.
//!
//! A macro cannot see other code, so each item has a `macro_rules!` of its own name, which Rust
//! resolves and re-exports along with it. To import, a block expands to a chain of calls to those
//! macros. Each appends its bundle and calls the next, and the last calls the compiler again.

mod bundle;
mod export;

pub(crate) use bundle::digest;
pub use export::confirm;
pub(crate) use export::exports;

use crate::Reader;
use crate::diagnostic::{Loc, Result};
use crate::parse::ast::{Import, Module};
use crate::parse::{parse, prepare};
use bundle::Block;
use proc_macro2::{Delimiter, Literal, Span, TokenStream, TokenTree};
use quote::quote;
use std::collections::HashMap;
use std::rc::Rc;

/// Each call in a chain counts against rustc's limit of 128 nested expansions.
const LONGEST_CHAIN: usize = 96;

/// The compiler's input: `[] $crate { block }`, and then the requests made so far and their answers.
pub(crate) struct Request {
    pub reader: Reader,
    pub runtime: TokenStream,
    pub block: TokenStream,
    /// For each import that has been fetched, its item's name and then the blocks of its bundle.
    answers: HashMap<usize, Vec<Rc<str>>>,
    /// Whether an editor has found that an import does not resolve. None is fetched then.
    pub lacks_imports: bool,
    /// All but the leading `[]`, to pass on.
    state: TokenStream,
}

pub(crate) enum Linked {
    /// The expansion that fetches more imports.
    Fetch(TokenStream),
    Ready(Program),
}

/// One parsed block. The first is the one being compiled.
pub(crate) struct Unit {
    pub module: Module,
    /// Whether it is in another crate than the block being compiled.
    pub is_foreign: bool,
    /// Tells its block from all others.
    pub block_id: String,
    pub file: Rc<str>,
    /// For each of the module's imports, the unit that defines it and its name there.
    pub imports: Vec<Option<(usize, Rc<str>)>>,
}

impl Unit {
    /// A block that imports nothing, and is in no file.
    pub fn alone(module: Module) -> Self {
        let (file, imports, block_id) = ("".into(), Vec::new(), String::new());
        Self { module, is_foreign: false, block_id, file, imports }
    }
}

pub(crate) struct Program {
    /// The block being compiled, as the parser saw it.
    pub tokens: TokenStream,
    pub units: Vec<Unit>,
    /// The same, as they cross to other blocks.
    pub blocks: Vec<Block>,
    /// Has rustc confirm the imports that were found without being fetched.
    pub confirmations: TokenStream,
}

impl Request {
    pub fn read(reader: Reader, input: TokenStream) -> Option<Self> {
        let state: Vec<_> = input.into_iter().skip(1).collect();
        let [runtime, TokenTree::Group(block), exchanges @ ..] = &state[..] else { return None };
        let (mut asked, mut answers) = (Vec::new(), Vec::new());
        // Most answers repeat the blocks of others, and unescaping is slow.
        let mut texts = HashMap::new();
        let mut unquote = |token: TokenTree| {
            let value =
                || Some(syn::parse2::<syn::LitStr>(token.clone().into()).ok()?.value().into());
            texts.entry(token.to_string()).or_insert_with(value).clone()
        };
        for exchange in exchanges {
            let TokenTree::Group(group) = exchange else { return None };
            let tokens = group.stream().into_iter();
            if group.delimiter() == Delimiter::Bracket {
                asked.extend(tokens.filter_map(|index| index.to_string().parse::<usize>().ok()));
            } else {
                answers.push(tokens.map(&mut unquote).collect::<Option<_>>()?);
            }
        }
        let (runtime, block) = (runtime.clone().into(), block.stream());
        Some(Self {
            reader,
            runtime,
            block,
            lacks_imports: asked.is_empty() && !exchanges.is_empty(),
            answers: asked.into_iter().zip(answers).collect(),
            state: state.into_iter().collect(),
        })
    }

    /// Whether `graph!` itself made this call, and not a chain of imports.
    pub fn is_first(&self) -> bool {
        self.answers.is_empty() && !self.lacks_imports
    }

    pub fn link(&self) -> Result<Linked> {
        let tokens = prepare(self.block.clone())?;
        let (module, lines) = parse(tokens.clone(), None);
        let mut blocks: Vec<Block> = Vec::new();
        for text in (0..module.imports.len())
            .filter_map(|index| self.answers.get(&index))
            .flat_map(|answer| &answer[1..])
        {
            if !blocks.iter().any(|known| text.starts_with(&known.id)) {
                blocks.push(Block::decode(text).ok_or_else(|| {
                    Loc::from(Span::call_site())
                        .error("an import comes from another version of Shapewise")
                })?);
            }
        }
        let modules: Vec<_> = blocks
            .iter()
            .map(|block| {
                parse(block.source.parse().unwrap_or_default(), Some(block.lines.clone())).0
            })
            .collect();
        let sources = match self.sources(&module, &blocks, &modules) {
            Ok(sources) => sources,
            Err(_) if self.lacks_imports => vec![Default::default(); module.imports.len()],
            Err(missing) => return Ok(Linked::Fetch(self.fetch(&module, &missing))),
        };
        let guessed = module
            .imports
            .iter()
            .zip(&sources)
            .enumerate()
            .filter(|(index, _)| !self.answers.contains_key(index));
        let confirmations = guessed
            .map(|(_, (import, (id, name)))| export::confirmation(import, &self.runtime, id, name))
            .collect();
        let file =
            tokens.clone().into_iter().next().map(|token| token.span().file()).unwrap_or_default();
        blocks.insert(0, Block::new(file, lines, sources, tokens.to_string()));
        let unit = |(block, module): (&Block, Module)| {
            let position = |(id, name): &(String, String)| {
                Some((blocks.iter().position(|block| block.id == *id)?, name.as_str().into()))
            };
            Unit {
                module,
                is_foreign: block.home != blocks[0].home,
                block_id: block.id.clone(),
                file: block.file.as_str().into(),
                imports: block.imports.iter().map(position).collect(),
            }
        };
        let units = blocks.iter().zip([module].into_iter().chain(modules)).map(unit).collect();
        Ok(Linked::Ready(Program { tokens, units, blocks, confirmations }))
    }

    /// The block and name that each import stands for, or else the imports to fetch next.
    ///
    /// With too many for one chain, one is fetched from each path, and its block searched for the rest.
    fn sources(
        &self,
        module: &Module,
        blocks: &[Block],
        modules: &[Module],
    ) -> std::result::Result<Vec<(String, String)>, Vec<usize>> {
        let prefixes: Vec<_> =
            module.imports.iter().map(|import| import.prefix.to_string()).collect();
        let block_of = |index: usize| {
            blocks.iter().position(|block| {
                self.answers.get(&index).is_some_and(|answer| answer[1].starts_with(&block.id))
            })
        };
        let (mut sources, mut missing) = (Vec::new(), Vec::new());
        for (index, Import { item, .. }) in module.imports.iter().enumerate() {
            let mut neighbours =
                (0..prefixes.len()).filter(|&other| prefixes[other] == prefixes[index]);
            let is_crowded = prefixes.len() > LONGEST_CHAIN;
            let beside = || {
                neighbours.clone().filter(|_| is_crowded).filter_map(block_of).find(|&block| {
                    export::items(&modules[block]).any(|(_, name)| name.text == item.text)
                })
            };
            match (block_of(index), self.answers.get(&index)) {
                (Some(block), Some(answer)) => {
                    sources.push((blocks[block].id.clone(), answer[0].to_string()))
                }
                _ => match beside() {
                    Some(block) => sources.push((blocks[block].id.clone(), item.to_string())),
                    None if is_crowded && neighbours.any(|other| missing.contains(&other)) => {}
                    None => missing.push(index),
                },
            }
        }
        if missing.is_empty() { Ok(sources) } else { Err(missing) }
    }

    fn fetch(&self, module: &Module, missing: &[usize]) -> TokenStream {
        let import = |&index: &usize| match self.reader {
            Reader::Editor => (quote!(), export::macro_path(&module.imports[index], self.reader)),
            _ => export::macro_alias(&module.imports[index]),
        };
        let (aliases, paths): (TokenStream, Vec<_>) = missing.iter().map(import).unzip();
        let (first, rest, Self { runtime, state, .. }) = (&paths[0], &paths[1..], self);
        let asked = missing.iter().map(|&index| Literal::usize_unsuffixed(index));
        quote!(#aliases #first! { [#((#rest))* (#runtime::engine::compile)] #state [#(#asked)*] })
    }
}

//! Blocks, statements, branches and loops.

use super::ast::*;
use super::expr::Braces;
use super::{Parser, eat, eat_word, expect, expected, here, peek_group, peek_word, skip, stray};
use crate::diagnostic::Result;
use proc_macro2::Delimiter;
use syn::parse::ParseStream;

impl Parser {
    pub(super) fn block(&mut self, input: ParseStream) -> Result<Block> {
        let ((statements, tail), loc) = self.within(input, Delimiter::Brace, Self::statements)?;
        Ok(Block { statements, tail: tail.map(Box::new), loc })
    }

    /// After a mistake, which it records, it goes on with the next statement.
    fn statements(&mut self, input: ParseStream) -> Result<(Vec<Statement>, Option<Expr>)> {
        let mut statements = Vec::new();
        while !input.is_empty() {
            let start = input.cursor();
            match self.statement(input, &mut statements) {
                Ok(None) => {}
                Ok(tail) => return Ok((statements, tail)),
                Err(error) => {
                    self.mistake.get_or_insert(error);
                    skip(input, usize::from(input.cursor() == start));
                    skip_statement(input);
                }
            }
        }
        Ok((statements, None))
    }

    /// Adds the next statement to `statements`, or returns the expression that ends the block.
    fn statement(
        &mut self,
        input: ParseStream,
        statements: &mut Vec<Statement>,
    ) -> Result<Option<Expr>> {
        if eat(input, ";") {
            return Ok(None);
        }
        if eat_word(input, "let") {
            return self.let_statement(input, statements).map(|()| None);
        }
        if let Some(word @ ("fn" | "const" | "struct" | "use" | "impl" | "type")) =
            peek_word(input).as_deref()
        {
            return Err(here(input, format!("`{word}` cannot stand inside a function"))
                .help("move it out, to the top level of this `graph!`"));
        }
        if input.peek(syn::Token![#]) {
            return Err(here(input, "a statement in a graph has no attributes or `///` comments")
                .help("put an attribute on the function, and begin a comment with `//`"));
        }
        // As in Rust, a statement that begins like a block ends with that block.
        let control = self.control(input)?;
        let needs_semicolon = control.is_none();
        let expr = control.map_or_else(|| self.expr(input), Ok)?;
        if input.is_empty() {
            return Ok(Some(expr));
        }
        statements.push(Statement::Expr(expr));
        if needs_semicolon {
            end_statement(input)?;
        }
        Ok(None)
    }

    /// What follows `let`. The variables are declared even if their value cannot be read.
    fn let_statement(&mut self, input: ParseStream, statements: &mut Vec<Statement>) -> Result<()> {
        let (pattern, loc) = (self.pattern(input)?, input.span().into());
        let ty = eat(input, ":").then(|| self.ty(input)).transpose()?;
        let help = "a variable gets its value at once, as in `let y = if c { a } else { b };`";
        let value = expect(input, "=").map_err(|error| error.help(help));
        let (value, ending) = match value.and_then(|()| self.expr(input)) {
            Ok(value) => (value, end_statement(input)),
            Err(error) => (Expr { kind: ExprKind::Unreadable, loc }, Err(error)),
        };
        statements.push(Statement::Let { pattern, ty, value: Box::new(value) });
        ending
    }

    /// A block, an `if` or a loop, if one is next.
    pub(super) fn control(&mut self, input: ParseStream) -> Result<Option<Expr>> {
        let word = peek_word(input);
        let is_block = peek_group(input, Delimiter::Brace);
        if !is_block && !matches!(word.as_deref(), Some("if" | "for" | "while" | "loop" | "match"))
        {
            return Ok(None);
        }
        let loc = self.loc(input.span());
        let kind =
            self.nested(input, |this| match word.as_deref() {
                Some("match") => Err(here(input, "graphs have no `match`")
                    .help("use `if`, or `if let Some(x) = ..`")),
                Some("if") => Ok(ExprKind::If(Box::new(this.branch(input)?))),
                Some(_) => Ok(ExprKind::Loop(Box::new(this.repetition(input)?))),
                None => Ok(ExprKind::Block(this.block(input)?)),
            })?;
        Ok(Some(Expr { kind, loc }))
    }

    fn branch(&mut self, input: ParseStream) -> Result<If> {
        eat_word(input, "if");
        let mut some = None;
        if eat_word(input, "let") {
            if !eat_word(input, "Some") {
                return Err(expected(input, "`Some(..)`"));
            }
            some = Some(self.within(input, Delimiter::Parenthesis, Self::pattern)?.0);
            expect(input, "=")?;
        }
        let condition = self.expr_with(input, Braces::EndIt)?;
        let then = self.block(input)?;
        let otherwise = match eat_word(input, "else") {
            true => Some(self.control(input)?.ok_or_else(|| expected(input, "`{` or `if`"))?),
            false => None,
        };
        Ok(If { some, condition, then, otherwise })
    }

    pub(super) fn repetition(&mut self, input: ParseStream) -> Result<Loop> {
        let first_mention = self.mentions.len();
        let head = if eat_word(input, "for") {
            let pattern = self.pattern(input)?;
            if !eat_word(input, "in") {
                return Err(expected(input, "`in`"));
            }
            LoopHead::For(pattern, self.expr_with(input, Braces::EndIt)?)
        } else if eat_word(input, "while") {
            if peek_word(input).as_deref() == Some("let") {
                return Err(here(input, "graphs have no `while let`")
                    .help("write `loop { if let Some(x) = .. { .. } else { break; } }`"));
            }
            LoopHead::While(self.expr_with(input, Braces::EndIt)?)
        } else {
            eat_word(input, "loop");
            LoopHead::Forever
        };
        let body = self.block(input)?;
        Ok(Loop { head, body, mentions: self.mentions_since(first_mention) })
    }
}

fn end_statement(input: ParseStream) -> Result<()> {
    if eat(input, ";") {
        Ok(())
    } else if input.is_empty()
        || peek_word(input).is_some_and(|word| !["and", "or", "if"].contains(&&*word))
    {
        Err(expected(input, "`;` before this"))
    } else {
        Err(stray(input))
    }
}

/// Skips past the next `;`, or up to a word that begins a statement.
fn skip_statement(input: ParseStream) {
    let begins = |word: String| ["let", "for", "while", "loop", "if", "return"].contains(&&*word);
    while !input.is_empty() && !eat(input, ";") && !peek_word(input).is_some_and(begins) {
        skip(input, 1);
    }
}

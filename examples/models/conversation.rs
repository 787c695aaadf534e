//! The messages of a chat, as the tokens that a model reads.

use super::llama_files::Result;
use super::vocabulary::Vocabulary;
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, Value, context};
use tokenizers::EncodeOptions;

/// A model that was not tuned to chat just continues what it is given.
const PLAIN_TEMPLATE: &str =
    "{{ bos_token }}{% for one in messages %}{{ one.content }}{% endfor %}";

/// Marks a place that no token may span. Unicode keeps this code point out of texts.
const CUT: char = '\u{fdd0}';

pub struct Conversation<'a> {
    vocabulary: &'a Vocabulary,
    templates: Environment<'a>,
    messages: Vec<Value>,
}

impl<'a> Conversation<'a> {
    pub fn new(vocabulary: &'a Vocabulary) -> Result<Self> {
        // Templates are written for the settings of `transformers`, and for Python's strings.
        let mut templates = Environment::new();
        templates
            .set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        templates.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        templates.add_function("raise_exception", |message: String| {
            Err::<Value, _>(Error::new(ErrorKind::InvalidOperation, message))
        });
        templates.add_template(
            "chat template",
            vocabulary.template.as_deref().unwrap_or(PLAIN_TEMPLATE),
        )?;
        Ok(Self { vocabulary, templates, messages: Vec::new() })
    }

    /// Adds a message. Where it spells a special token, such as the end of a turn, that stays text.
    pub fn push(&mut self, role: &str, content: &str) -> Result<()> {
        let mut content = content.replace(CUT, "");
        for id in self.encode(&content)? {
            // Decoding leaves out the special tokens.
            if self.vocabulary.tokenizer.decode(&[id], &Default::default())?.is_empty()
                && let Some(token) = self.vocabulary.tokenizer.id_to_token(id)
                && let Some((second, _)) = token.char_indices().nth(1)
            {
                content = content
                    .replace(&token, &format!("{}{CUT}{}", &token[..second], &token[second..]));
            }
        }
        self.messages.push(context! { role, content });
        Ok(())
    }

    /// The tokens that the model's next answer follows.
    pub fn prompt(&self) -> Result<Vec<u32>> {
        let text = self.templates.get_template("chat template")?.render(context! {
            messages => self.messages.as_slice(),
            add_generation_prompt => true,
            bos_token => &self.vocabulary.first,
            eos_token => &self.vocabulary.last,
        })?;
        Ok(text.split(CUT).map(|part| self.encode(part)).collect::<Result<Vec<_>>>()?.concat())
    }

    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let options = EncodeOptions::no_specials().without_padding().without_truncation();
        Ok(self.vocabulary.tokenizer.encode(text, &options).wait()?[0].ids().to_vec())
    }
}

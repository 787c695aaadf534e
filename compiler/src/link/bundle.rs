//! A block as one string, which is how it crosses to the blocks that import from it.

use std::hash::{DefaultHasher, Hash, Hasher};

pub(crate) struct Block {
    /// The same for equal blocks, so that one reached by two paths is one.
    pub id: String,
    /// The same for the blocks of one crate.
    pub home: String,
    pub file: String,
    /// The lines that the parser noted, since text has no spans.
    pub lines: Vec<u32>,
    /// For each import, the id of the block that defines it, and its name there.
    pub imports: Vec<(String, String)>,
    pub source: String,
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(crate) fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

impl Block {
    pub fn new(
        file: String,
        lines: Vec<u32>,
        imports: Vec<(String, String)>,
        source: String,
    ) -> Self {
        // A package's library and its program may have one name.
        let names = ["CARGO_PKG_NAME", "CARGO_PKG_VERSION", "CARGO_CRATE_NAME", "CARGO_BIN_NAME"];
        let home = digest(names.map(std::env::var_os));
        Self {
            id: digest((&home, &file, &lines, &imports, &source)),
            home,
            file,
            lines,
            imports,
            source,
        }
    }

    /// It begins with the id. No path holds the separator, and only the source can.
    pub fn encode(&self) -> String {
        let lines: Vec<_> = self.lines.iter().map(u32::to_string).collect();
        let imports: Vec<_> =
            self.imports.iter().map(|(id, name)| format!("{id}:{name}")).collect();
        [
            &self.id,
            VERSION,
            &self.home,
            &self.file,
            &lines.join(" "),
            &imports.join(" "),
            &self.source,
        ]
        .join("\0")
    }

    pub fn decode(text: &str) -> Option<Self> {
        let [id, VERSION, home, file, lines, imports, source] =
            text.splitn(7, '\0').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let lines =
            lines.split_whitespace().map(|line| line.parse().ok()).collect::<Option<_>>()?;
        let import =
            |import: &str| import.split_once(':').map(|(id, name)| (id.into(), name.into()));
        let imports = imports.split_whitespace().map(import).collect::<Option<_>>()?;
        Some(Self {
            id: id.into(),
            home: home.into(),
            file: file.into(),
            lines,
            imports,
            source: source.into(),
        })
    }
}

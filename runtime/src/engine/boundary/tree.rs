//! The one trait through which calls and files reach the leaves of a value.

use super::list::FieldRole;
use crate::StaticShape;
use crate::engine::{Array, DType, Result, Site};

/// A value made of tensors: a `graph!` struct, a [`Tensor`](crate::Tensor), a scalar, or a tuple,
/// array, `Vec` or `Option` of those.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not made of tensors",
    note = "declare the struct inside `graph!`"
)]
pub trait Tree: Sized {
    /// Loads a safetensors file, or the sharded checkpoint whose index `path` is.
    ///
    /// A key is the path of a field, as in `layers.0.weight`, and an `Option` without keys is
    /// `None`. A float converts to any float or quantised type in whose range it is, and an integer
    /// to any number type that holds it exactly. Whole parts of the file that the type does not
    /// have, such as a pooler, are ignored, and so are integer buffers.
    ///
    /// # Errors
    /// If the file is unreadable or damaged. One error names every missing or misshapen key.
    ///
    /// If unread keys show that the type misdescribes the file: the file has more layers than an
    /// array, a nested struct lacks a field for a float tensor, a key is spelt nearly like an
    /// absent `Option`, or no key is read at all.
    #[cfg(feature = "safetensors")]
    fn from_safetensors(path: impl AsRef<std::path::Path>) -> Result<Self> {
        Self::from_safetensors_ignoring(path, &[])
    }

    /// Loads as [`from_safetensors`](Self::from_safetensors) does, but lets the keys that match a
    /// pattern go unread. A key that the type has a field for is still read.
    ///
    /// A pattern matches a key and every key below it, and a `*` in it stands for any text. So
    /// `"layers.3"` covers one layer, `"*.bias"` every nested bias, and `"*"` everything.
    ///
    /// # Errors
    /// As for `from_safetensors`.
    #[cfg(feature = "safetensors")]
    fn from_safetensors_ignoring(
        path: impl AsRef<std::path::Path>,
        patterns: &[&str],
    ) -> Result<Self> {
        crate::files::load(&crate::files::SAFETENSORS, path.as_ref(), patterns)
    }

    /// Loads as [`from_safetensors`](Self::from_safetensors) does, from the bytes of one file. They
    /// may come from `include_bytes!` or a download, as they must in a browser.
    ///
    /// # Errors
    /// As for `from_safetensors`.
    #[cfg(feature = "safetensors")]
    fn from_safetensors_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Self> {
        Self::from_safetensors_bytes_ignoring(bytes, &[])
    }

    /// Loads as [`from_safetensors_ignoring`](Self::from_safetensors_ignoring) does, from the bytes
    /// of one file.
    ///
    /// # Errors
    /// As for `from_safetensors`.
    #[cfg(feature = "safetensors")]
    fn from_safetensors_bytes_ignoring(
        bytes: impl AsRef<[u8]> + Send + 'static,
        patterns: &[&str],
    ) -> Result<Self> {
        crate::files::load_safetensors_bytes(bytes, patterns)
    }

    /// Loads a GGUF file, or all the shards of which `path` is the first. Keys and errors are those
    /// of [`from_safetensors`](Self::from_safetensors).
    ///
    /// Q8_0 loads unchanged as `q8`, and Q4_0 as `q4`. Those, the float types, Q4_1, Q5_0, Q5_1,
    /// Q4_K, Q5_K and Q6_K all convert to any float or quantised type.
    /// [`GgufMetadata`](crate::GgufMetadata) reads the rest of the file.
    ///
    /// # Errors
    /// As for `from_safetensors`.
    #[cfg(feature = "gguf")]
    fn from_gguf(path: impl AsRef<std::path::Path>) -> Result<Self> {
        Self::from_gguf_ignoring(path, &[])
    }

    /// Loads as [`from_gguf`](Self::from_gguf) does, but lets the keys that match a pattern go
    /// unread, as [`from_safetensors_ignoring`](Self::from_safetensors_ignoring) does.
    ///
    /// # Errors
    /// As for `from_safetensors`.
    #[cfg(feature = "gguf")]
    fn from_gguf_ignoring(path: impl AsRef<std::path::Path>, patterns: &[&str]) -> Result<Self> {
        crate::files::load(&crate::files::GGUF, path.as_ref(), patterns)
    }

    /// Saves a safetensors file that [`from_safetensors`](Self::from_safetensors) reads back equal.
    ///
    /// # Errors
    /// If the file cannot be written, or would not load back equal, as when two different tensors
    /// have one key. Whatever was at `path` is then unchanged.
    #[cfg(feature = "safetensors")]
    fn save_safetensors(&self, path: impl AsRef<std::path::Path>) -> Result<()> {
        crate::files::save_safetensors(path.as_ref(), &|visitor| Self::__visit(self, visitor))
    }

    /// Loads NumPy's `.npz` file, compressed or not. The names of its arrays are the keys, and those
    /// and the errors are as for [`from_safetensors`](Self::from_safetensors).
    ///
    /// # Errors
    /// As for `from_safetensors`.
    #[cfg(feature = "npz")]
    fn from_npz(path: impl AsRef<std::path::Path>) -> Result<Self> {
        Self::from_npz_ignoring(path, &[])
    }

    /// Loads as [`from_npz`](Self::from_npz) does, but lets the keys that match a pattern go unread,
    /// as [`from_safetensors_ignoring`](Self::from_safetensors_ignoring) does.
    ///
    /// # Errors
    /// As for `from_safetensors`.
    #[cfg(feature = "npz")]
    fn from_npz_ignoring(path: impl AsRef<std::path::Path>, patterns: &[&str]) -> Result<Self> {
        crate::files::load(&crate::files::NPZ, path.as_ref(), patterns)
    }

    /// Saves an `.npz` file, as `numpy.savez` does, that [`from_npz`](Self::from_npz) reads back equal.
    ///
    /// # Errors
    /// As for [`save_safetensors`](Self::save_safetensors), and if a tensor is `q8` or `q4`.
    #[cfg(feature = "npz")]
    fn save_npz(&self, path: impl AsRef<std::path::Path>) -> Result<()> {
        crate::files::save_npz(path.as_ref(), false, &|visitor| Self::__visit(self, visitor))
    }

    /// Saves as [`save_npz`](Self::save_npz) does, but compressed, as `numpy.savez_compressed` does.
    ///
    /// # Errors
    /// As for `save_npz`.
    #[cfg(feature = "npz")]
    fn save_npz_compressed(&self, path: impl AsRef<std::path::Path>) -> Result<()> {
        crate::files::save_npz(path.as_ref(), true, &|visitor| Self::__visit(self, visitor))
    }

    // The hidden methods take no `self`, so that they never hide a user's own methods.

    /// Passes each leaf to `visitor`.
    #[doc(hidden)]
    fn __visit<'a>(this: &'a Self, visitor: &mut dyn Visitor<'a>) -> Result<()>;

    /// Passes each leaf to `visitor`, as memory that may be overwritten, or else as a copy.
    #[doc(hidden)]
    fn __lend<'a>(this: &'a mut Self, visitor: &mut dyn Visitor<'a>) -> Result<()> {
        Self::__visit(this, visitor)
    }

    /// Makes a value from the leaves that `supplier` hands out.
    #[doc(hidden)]
    fn __build(supplier: &mut dyn Supplier<'_>) -> Result<Self>;

    /// Replaces each leaf with the one that `supplier` hands out.
    #[doc(hidden)]
    fn __store(this: &mut Self, supplier: &mut dyn Supplier<'_>) -> Result<()> {
        Self::__build(supplier).map(|built| *this = built)
    }

    /// Tells `surveyor` of each leaf that building would ask for.
    #[doc(hidden)]
    fn __survey(surveyor: &mut dyn Surveyor);
}

/// One level of the path to a leaf.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// A field of a struct.
    Field {
        /// The names that it may have in files. Saving uses the first.
        keys: &'static [&'static str],
        /// The role of its leaves.
        role: FieldRole,
    },
    /// An element of a tuple, array or `Vec`.
    Index(usize),
}

/// The lengths that a list may have.
#[derive(Clone, Copy, Debug)]
pub enum Rows {
    /// An array's.
    Exactly(usize),
    /// An `Option`'s.
    Optional,
    /// A `Vec`'s.
    Any,
}

/// What all traversals of a [`Tree`] share. After an error, `leave` is not called.
pub trait Walk {
    /// Called on entering a field or an element.
    fn enter(&mut self, _: Step) {}
    /// Called on leaving it.
    fn leave(&mut self, _: Step) {}
    /// Whether the leaves go to or come from a graph function, and not a file.
    fn is_call(&self) -> bool {
        false
    }
    /// The operation that errors name.
    fn site(&self) -> &Site;
}

/// Receives the leaves of a [`Tree`].
pub trait Visitor<'a>: Walk {
    /// The next tensor or scalar.
    fn leaf(&mut self, array: Array<'a>) -> Result<()>;
    /// A list begins, whose type allows these lengths.
    fn open_list(&mut self, _allowed: Rows) {}
    /// The innermost list ends.
    fn close_list(&mut self, _rows: usize) -> Result<()> {
        Ok(())
    }
}

/// Provides the leaves of a [`Tree`].
pub trait Supplier<'a>: Walk {
    /// The next tensor or scalar, or `None` to keep the one that is there.
    fn leaf(&mut self, dtype: DType, shape: StaticShape) -> Result<Option<Array<'a>>>;
    /// The length of the list that begins here, which must be one that is `allowed`.
    fn rows(&mut self, allowed: Rows) -> Result<usize>;
}

/// A dry run of a [`Supplier`], so that every fault in a file is found before anything is loaded.
pub trait Surveyor: Walk {
    /// A tensor or scalar would be needed here.
    fn expect_leaf(&mut self, dtype: DType, shape: StaticShape);
    /// The length of the list that begins here.
    fn expect_rows(&mut self, allowed: Rows) -> usize;
}

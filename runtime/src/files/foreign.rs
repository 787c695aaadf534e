//! Telling what a file is when it is not what was asked for.

use crate::Error;
use crate::files::malformed;

pub(super) const NPY_MAGIC: &[u8] = b"\x93NUMPY";
pub(super) const GGUF_MAGIC: &[u8] = b"GGUF";

const UTF16: &str = "text in UTF-16; a checkpoint's index must be saved as UTF-8";

/// How files that are often mistaken for a tensor's begin, and what to say of each.
const LOOKALIKES: [(&[u8], &str); 9] = [
    (b"version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"),
    (
        b"PK\x03\x04",
        "a zip archive; read an .npz with `from_npz`, and save a PyTorch checkpoint as safetensors",
    ),
    (NPY_MAGIC, "an .npy file; read it with `Tensor::read_npy`"),
    (b"\x89HDF", "an HDF5 file"),
    (GGUF_MAGIC, "a GGUF file; read it with `from_gguf`"),
    (b"\x1f\x8b", "compressed with gzip; decompress it first"),
    (b"\xff\xfe", UTF16),
    (b"\xfe\xff", UTF16),
    (b"<", "HTML or XML, perhaps from a failed download"),
];

/// The error for a file that is not `expected`, if its first bytes tell what it is.
pub(crate) fn foreign(head: &[u8], expected: &str) -> Option<Error> {
    let lookalike = LOOKALIKES.iter().find(|(start, _)| head.starts_with(start));
    let what = match (lookalike, head) {
        (Some(&(_, what)), _) => what,
        (_, [_, _, _, _, 0, 0, 0, 0, b'{' | b' ', ..]) => {
            "a safetensors file; read it with `from_safetensors`"
        }
        (_, [0x80, 2..=5, ..]) => "a Python pickle; save its arrays as .npy or safetensors",
        _ => return None,
    };
    Some(malformed(format!("it is not {expected}, but {what}")))
}

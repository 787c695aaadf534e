//! NumPy's `.npz` files: zip archives with one `.npy` file for each key.

use crate::engine::{Array, DType, Error, Result, Site};
use crate::files::checkpoint::{
    Checkpoint, Entry, Format, Shard, TensorSource, Visit, keys_to_save,
};
use crate::files::read::{ReadAt, Source, Stored};
use crate::files::write::replace;
use crate::files::{cannot, io_error, malformed, npy};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::Path;
use zip::read::ZipFile;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub(crate) const NPZ: Format = Format { site: &Site::library("from_npz"), open };
const SAVE: &Site = &Site::library("save_npz");

/// No byte of deflated data stands for more than so many.
const MOST_INFLATED: u64 = 1032;

struct Archive {
    zip: RefCell<ZipArchive<BufReader<File>>>,
    len: u64,
}

type Member<'a> = ZipFile<'a, BufReader<File>>;

impl ReadAt for Member<'_> {
    const IS_SEQUENTIAL: bool = true;

    fn read_at(&mut self, _: u64, bytes: &mut [u8]) -> Result<()> {
        self.read_exact(bytes).map_err(read_error)
    }
}

fn read_error(cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::UnexpectedEof => {
            malformed(format!("the archive is damaged: {cause}"))
        }
        _ => io_error(cause),
    }
}

fn zip_error(cause: ZipError) -> Error {
    match cause {
        ZipError::Io(cause) => read_error(cause),
        ZipError::InvalidArchive(cause) => {
            malformed(format!("the archive is truncated or damaged: {cause}"))
        }
        cause => malformed(cause),
    }
}

impl Archive {
    /// Calls `read` with one member as an `.npy` file.
    fn member<T>(
        &self,
        index: usize,
        read: impl FnOnce(Source<Member<'_>>) -> Result<T>,
    ) -> Result<T> {
        let mut zip = self.zip.borrow_mut();
        let member = zip.by_index(index).map_err(zip_error)?;
        let (len, packed) = (member.size(), member.compressed_size().min(self.len));
        let ratio =
            if member.compression() == CompressionMethod::Stored { 1 } else { MOST_INFLATED };
        if len > packed.saturating_mul(ratio) {
            return Err(malformed(format!(
                "the archive is damaged: {packed} bytes cannot hold {len}"
            )));
        }
        read(Source::new(member, len, NPZ.site)?)
    }
}

impl TensorSource for Archive {
    fn load(&self, stored: &Stored<'_>, dtype: DType) -> Result<Array<'static>> {
        self.member(stored.start as usize, |source| {
            let is_as_surveyed = |found: &Stored<'_>| {
                let is_same = found.shape == stored.shape
                    && found.encoding.dtype() == stored.encoding.dtype();
                if is_same { Ok(()) } else { Err(malformed("the file changed while it was read")) }
            };
            let array = npy::load(&source, dtype, &is_as_surveyed)?;
            // The checksum is compared at the end of the member.
            io::copy(&mut source.into_inner(), &mut io::sink()).map_err(read_error)?;
            Ok(array)
        })
    }
}

fn open(path: &Path) -> Result<Checkpoint> {
    let source = Source::open(path, NPZ.site)?;
    if !source.head.starts_with(b"PK") {
        return Err(source.foreign("an .npz file"));
    }
    let len = source.len;
    let zip = ZipArchive::new(BufReader::new(source.into_inner())).map_err(zip_error)?;
    // Another program's comment is no metadata.
    let metadata = serde_json::from_slice(zip.comment()).unwrap_or_default();
    let names: Vec<String> = zip
        .file_names()
        .map(|name| name.map(Into::into))
        .collect::<std::result::Result<_, _>>()
        .map_err(zip_error)?;
    let (archive, mut tensors) = (Archive { zip: RefCell::new(zip), len }, BTreeMap::new());
    for (index, name) in names.iter().enumerate() {
        // The Finder keeps each file's attributes under the same name in this folder.
        let Some(key) = name.strip_suffix(".npy").filter(|_| !name.starts_with("__MACOSX/")) else {
            continue;
        };
        let header = archive.member(index, |source| Ok(npy::read_header(&source)?.0));
        let header = header.map_err(|cause| cause.within(format_args!("key `{key}`")))?;
        let encoding = npy::element_type(&header).map(|(dtype, _)| dtype.into());
        let encoding = encoding
            .map_err(|_| header.descr.map_or("structured".into(), |name| format!("`{name}`")));
        tensors.insert(
            key.into(),
            Entry { encoding, shape: header.shape, start: index as u64, is_blank: false },
        );
    }
    if tensors.is_empty() && !names.is_empty() {
        return Err(malformed(
            "it is a zip archive without .npy files; if it is a PyTorch checkpoint, save it as safetensors",
        ));
    }
    Checkpoint::new(vec![Shard { source: archive, tensors }], metadata)
}

pub(crate) fn save_npz(path: &Path, is_compressed: bool, visit: Visit<'_, '_>) -> Result<()> {
    let method =
        if is_compressed { CompressionMethod::Deflated } else { CompressionMethod::Stored };
    // NumPy too writes 64-bit sizes for every member.
    let options = SimpleFileOptions::default().compression_method(method).large_file(true);
    let save = || {
        let keys = keys_to_save(visit)?;
        if let Some((key, array)) =
            keys.tensors.iter().find(|(_, array)| array.dtype().is_quantised())
        {
            let name = array.dtype().name();
            return Err(malformed(format!(
                "NumPy has no {name}, which `{key}` is; save it as safetensors"
            )));
        }
        // NumPy would show a member for the metadata as an array, but it ignores the comment.
        let comment = match keys.metadata.is_empty() {
            true => String::new(),
            false => serde_json::to_string(&keys.metadata).map_err(malformed)?,
        };
        if comment.len() > u16::MAX.into() {
            return Err(malformed(
                "too many of its lists end in empty elements; save it as safetensors",
            ));
        }
        replace(path, &|draft| {
            let mut zip = ZipWriter::new(draft);
            zip.set_comment(comment.as_str()).map_err(zip_error)?;
            for (key, array) in &keys.tensors {
                zip.start_file(format!("{key}.npy"), options).map_err(zip_error)?;
                npy::write(&mut zip, &array.row_major(SAVE)?)?;
            }
            zip.finish().map(drop).map_err(zip_error)
        })
    };
    save().map_err(cannot("write", path))
}

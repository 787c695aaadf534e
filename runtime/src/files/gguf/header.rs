//! A header: the metadata, and then the table of tensors. Their data follows, aligned.

use crate::engine::{MAX_RANK, Result};
use crate::files::checkpoint::{Entry, Shard, in_shard};
use crate::files::foreign::GGUF_MAGIC;
use crate::files::gguf::reader::Reader;
use crate::files::gguf::{GGUF, GgufValue, types};
use crate::files::malformed;
use crate::files::read::{Source, data_bytes};
use std::collections::BTreeMap;
use std::path::Path;

pub(super) type Values = BTreeMap<String, GgufValue>;

/// The fewest bytes of an entry of the metadata, and of one of the table.
const LEAST_BYTES: [u64; 2] = [13, 24];
/// How many entries the metadata may have, and the table. Each takes far more memory than bytes.
const MOST_ENTRIES: u64 = 1 << 20;

/// The file at `path`, and the other shards if it is the first of several.
pub(super) fn open_shards(path: &Path) -> Result<Vec<Shard>> {
    let (first, values) = open(path)?;
    let (position, count) = place_in_split(&values);
    let mut shards = vec![first];
    if count <= 1 {
        return Ok(shards);
    }
    let ending = |number: u64| format!("-{number:05}-of-{count:05}.gguf");
    let name = path.file_name().and_then(|name| name.to_str());
    let stem = name.and_then(|name| name.strip_suffix(&ending(1))).filter(|_| position == 0);
    let stem = stem.ok_or_else(|| {
        let first = ending(1);
        malformed(format!("it is one of {count} shards; give the first, named `*{first}`"))
    })?;
    for position in 1..count {
        let path = path.with_file_name(format!("{stem}{}", ending(position + 1)));
        let shard = open(&path).and_then(|(shard, values)| {
            let belongs = place_in_split(&values) == (position, count);
            belongs
                .then_some(shard)
                .ok_or_else(|| malformed("its metadata gives it another number"))
        });
        shards.push(shard.map_err(in_shard(&path))?);
    }
    Ok(shards)
}

/// Which shard a file is, from 0, and of how many.
fn place_in_split(values: &Values) -> (u64, u64) {
    let number = |key| values.get(key).and_then(GgufValue::as_u64).unwrap_or(0);
    (number("split.no"), number("split.count"))
}

/// Checks a whole header. Of its values, only numbers are kept.
fn open(path: &Path) -> Result<(Shard, Values)> {
    let source = Source::open(path, GGUF.site)?;
    let mut reader = Reader::new(&source, false);
    let (count, values) = read_front(&source, &mut reader)?;
    let mut tensors = BTreeMap::new();
    for _ in 0..count {
        let key = reader.key()?;
        let entry =
            read_entry(&mut reader).map_err(|cause| cause.within(format_args!("key `{key}`")))?;
        insert_new(&mut tensors, key, entry)?;
    }
    let alignment = values.get("general.alignment").map_or(Some(32), GgufValue::as_u64);
    let alignment = alignment
        .filter(|alignment| alignment.is_power_of_two())
        .ok_or_else(|| malformed("`general.alignment` is not a power of two"))?;
    place_tensors(&source, &mut tensors, reader.position.next_multiple_of(alignment))?;
    Ok((Shard { source, tensors }, values))
}

/// The metadata of a file that has been opened, and so holds all that it claims.
pub(super) fn read_values(shard: &Shard) -> Result<Values> {
    read_front(&shard.source, &mut Reader::new(&shard.source, true)).map(|(_, values)| values)
}

/// What comes before the table: the number of tensors, and the metadata.
fn read_front(source: &Source, reader: &mut Reader<'_>) -> Result<(u64, Values)> {
    if !source.head.starts_with(GGUF_MAGIC) && !GGUF_MAGIC.starts_with(&source.head) {
        return Err(source.foreign("a GGUF file"));
    }
    reader.bytes::<4>()?;
    match reader.u32()? {
        2 | 3 => {}
        version if matches!(version.swap_bytes(), 2 | 3) => {
            return Err(malformed("it is big-endian, which is not supported"));
        }
        version => return Err(malformed(format!("its version is {version}, and not 2 or 3"))),
    }
    let (tensors, entries) = (reader.u64()?, reader.u64()?);
    for (count, bytes) in [entries, tensors].into_iter().zip(LEAST_BYTES) {
        reader.require(count.saturating_mul(bytes), &format!("a header of {count} entries"))?;
        if count > MOST_ENTRIES {
            return Err(malformed(format!(
                "the header has {count} entries, of at most {MOST_ENTRIES}"
            )));
        }
    }
    let mut values = Values::new();
    for _ in 0..entries {
        let key = reader.key()?;
        let value = reader.u32().and_then(|kind| reader.value(kind, 0));
        let value = value.map_err(|cause| cause.within(format_args!("metadata `{key}`")))?;
        insert_new(&mut values, key, value)?;
    }
    Ok((tensors, values))
}

fn insert_new<T>(map: &mut BTreeMap<String, T>, key: String, value: T) -> Result<()> {
    if map.contains_key(&key) {
        return Err(malformed(format!("the header is damaged: it has `{key}` twice")));
    }
    map.insert(key, value);
    Ok(())
}

/// A tensor whose start is counted from that of the data.
fn read_entry(reader: &mut Reader<'_>) -> Result<Entry> {
    let rank = reader.u32()?;
    if rank as usize > MAX_RANK {
        return Err(malformed(format!("it has {rank} axes, but a tensor has at most {MAX_RANK}")));
    }
    let size = |_| reader.u64().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
    let mut shape = (0..rank).map(size).collect::<Result<Vec<_>>>()?;
    // The file lists the last axis first.
    shape.reverse();
    let encoding = types::encoding(reader.u32()?);
    if let Some(encoding) = encoding.as_ref().ok().filter(|encoding| !encoding.fits(&shape)) {
        let (name, (elements, _)) = (encoding.name(), encoding.unit());
        return Err(malformed(format!(
            "it is {name}{shape:?}, which is not rows of blocks of {elements}"
        )));
    }
    Ok(Entry { encoding, shape, start: reader.u64()?, is_blank: false })
}

/// Counts each start from that of the file. Fails unless every tensor has bytes of its own there,
/// since a small file could otherwise ask for any amount of memory.
fn place_tensors(
    source: &Source,
    tensors: &mut BTreeMap<String, Entry>,
    data_start: u64,
) -> Result<()> {
    let mut extents = Vec::new();
    for (key, entry) in tensors {
        entry.start = entry.start.saturating_add(data_start);
        let Ok(encoding) = entry.encoding else { continue };
        let bytes = data_bytes(encoding, &entry.shape)
            .and_then(|bytes| source.require_bytes(entry.start, bytes, "the data").map(|()| bytes))
            .map_err(|cause| cause.within(format_args!("key `{key}`")))?;
        extents.extend((bytes > 0).then(|| (entry.start, entry.start + bytes, key)));
    }
    extents.sort_unstable();
    match extents.windows(2).find(|pair| pair[0].1 > pair[1].0) {
        Some([(.., a), (.., b)]) => {
            Err(malformed(format!("the header is damaged: `{a}` and `{b}` overlap")))
        }
        _ => Ok(()),
    }
}

//! The part of protobuf's encoding that `tf.train.Example` needs.
//!
//! It borrows from the record and builds no message, so a feature that is not asked for costs a few
//! comparisons. A generated decoder would allocate a map and every key and list of each record.

use crate::engine::{Error, Result};
use crate::files::malformed;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// A field's value. Each holds its bytes, so that one number reads as a packed list of one.
#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    Varint(&'a [u8]),
    Fixed32(&'a [u8]),
    Fixed64,
    Delimited(&'a [u8]),
}

impl<'a> Payload<'a> {
    #[inline]
    pub fn delimited(self) -> Result<&'a [u8]> {
        if let Self::Delimited(bytes) = self { Ok(bytes) } else { Err(invalid()) }
    }
}

#[cold]
pub(super) fn invalid() -> Error {
    malformed("it is not a valid tf.train.Example")
}

/// Calls `visit` with the number and the value of each field of a message.
#[inline]
pub(super) fn fields<'a>(
    mut message: &'a [u8],
    mut visit: impl FnMut(u64, Payload<'a>) -> Result<()>,
) -> Result<()> {
    while !message.is_empty() {
        let (number, payload) = field(&mut message).ok_or_else(invalid)?;
        visit(number, payload)?;
    }
    Ok(())
}

#[inline(always)]
fn field<'a>(rest: &mut &'a [u8]) -> Option<(u64, Payload<'a>)> {
    let tag = varint(rest).filter(|&tag| tag >> 3 != 0)?;
    let payload = match tag & 7 {
        DELIMITED => {
            let len = usize::try_from(varint(rest)?).ok()?;
            Payload::Delimited(rest.split_off(..len)?)
        }
        VARINT => {
            let start = *rest;
            varint(rest)?;
            Payload::Varint(&start[..start.len() - rest.len()])
        }
        FIXED_32 => Payload::Fixed32(rest.split_off(..4)?),
        FIXED_64 => rest.split_off(..8).map(|_| Payload::Fixed64)?,
        _ => return None,
    };
    Some((tag >> 3, payload))
}

/// Takes one integer from the front of `rest`.
#[inline(always)]
pub(super) fn varint(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for place in 0..10 {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << (7 * place);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// [`varint`] with no branch on a length up to 4, which in a list of ids cannot be predicted.
#[inline(always)]
pub(super) fn listed_varint(rest: &mut &[u8]) -> Option<u64> {
    let Some(word) = rest.first_chunk().copied().map(u32::from_le_bytes) else {
        return varint(rest);
    };
    let last_bytes = !word & 0x8080_8080;
    if last_bytes == 0 {
        return varint(rest);
    }
    *rest = &rest[last_bytes.trailing_zeros() as usize / 8 + 1..];
    let own = word & (last_bytes ^ (last_bytes - 1));
    Some((0..4).fold(0, |value, place| value | own >> place & 0x7f << (7 * place)).into())
}

#[inline]
pub(super) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends a field of these bytes.
#[inline]
pub(super) fn put_bytes(out: &mut Vec<u8>, number: u64, bytes: &[u8]) {
    put_varint(out, number << 3 | DELIMITED);
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Appends a field of what `contents` appends.
#[inline]
pub(super) fn put_nested(
    out: &mut Vec<u8>,
    number: u64,
    contents: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    put_bytes(out, number, &[]);
    let start = out.len();
    contents(out)?;
    set_length(out, start);
    Ok(())
}

/// Replaces the zero before `start` with the length of all that follows it.
fn set_length(out: &mut Vec<u8>, start: usize) {
    let end = out.len();
    if end - start < 0x80 {
        out[start - 1] = (end - start) as u8;
        return;
    }
    put_varint(out, (end - start) as u64);
    let (mut length, width) = ([0; 10], out.len() - end);
    length[..width].copy_from_slice(&out[end..]);
    out.pop();
    out.copy_within(start..end, start + width - 1);
    out[start - 1..][..width].copy_from_slice(&length[..width]);
}

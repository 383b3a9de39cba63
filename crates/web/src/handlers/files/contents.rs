//! What a file's times cannot tell. Each answer is read once for each version of the file.

use super::encoding::ContentCoding;
use super::memo::{self, FileFact};
use flate2::read::MultiGzDecoder;
use manyshake_keyfiles::Secret;
use manyshake_os::files::{File, Reach};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};
use zeroize::Zeroizing;

/// The largest file that a request may have to wait for a reading of.
pub const MOST_BYTES: u64 = 16 << 20;
/// The most that a worker reads by itself.
const PIECE: usize = 128 << 10;

/// `None` if the file is too large.
pub fn digest(file: &File, reach: Reach) -> io::Result<Option<u64>> {
    let find = || hash(file, 0..file.stat.size, reach);
    (file.stat.size <= MOST_BYTES)
        .then(|| memo::get(FileFact::Digest, &[file], find))
        .transpose()
}

/// Of those bytes as they are now.
pub fn hash(file: &File, mut bytes: Range<u64>, reach: Reach) -> io::Result<u64> {
    if bytes.end - bytes.start > PIECE as u64 {
        needs_disk(reach)?;
    }
    let mut hasher = Xxh3Default::new();
    while !bytes.is_empty() {
        let len = (bytes.end - bytes.start).min(PIECE as u64) as usize;
        let piece = file.read_at(bytes.start, len, reach)?;
        bytes.start += piece.len() as u64;
        hasher.update(&piece);
    }
    Ok(hasher.digest())
}

/// All of a file that a worker may read by itself.
pub fn read_small(file: &File, reach: Reach) -> io::Result<Vec<u8>> {
    match file.stat.size as usize {
        0 => Ok(Vec::new()),
        len => (Some(file.read_at(0, len, reach)?).filter(|bytes| bytes.len() == len))
            .ok_or(ErrorKind::WouldBlock.into()),
    }
}

pub fn holds_key(file: &File, reach: Reach) -> io::Result<bool> {
    // No larger file is loaded.
    if file.stat.size > MOST_BYTES {
        return Ok(false);
    }
    let find = || Ok(Secret::may_be_in(&Zeroizing::new(whole(file, reach)?)).into());
    Ok(memo::get(FileFact::HoldsKey, &[file], find)? != 0)
}

/// Whether `packed` holds just what `plain` does. Neither may be larger than [`MOST_BYTES`].
pub fn unpacks_to(
    packed: &File,
    coding: ContentCoding,
    plain: &File,
    reach: Reach,
) -> io::Result<bool> {
    let find = || {
        let unpacked = unpack(&whole(packed, reach)?, coding, plain.stat.size + 1);
        let wanted = digest(plain, reach)?;
        Ok(unpacked.is_ok_and(|it| Some(xxh3_64(&it)) == wanted).into())
    };
    Ok(memo::get(FileFact::IsUnpackedTo, &[packed, plain], find)? != 0)
}

fn unpack(packed: &[u8], coding: ContentCoding, most: u64) -> io::Result<Vec<u8>> {
    let decoder: Box<dyn Read> = match coding {
        ContentCoding::Brotli => Box::new(brotli::Decompressor::new(packed, PIECE)),
        ContentCoding::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
        ContentCoding::Gzip => Box::new(MultiGzDecoder::new(packed)),
    };
    let mut unpacked = Vec::new();
    decoder.take(most).read_to_end(&mut unpacked)?;
    Ok(unpacked)
}

fn whole(file: &File, reach: Reach) -> io::Result<Vec<u8>> {
    needs_disk(reach)?;
    file.read_at(0, file.stat.size as usize, reach)
}

pub fn needs_disk(reach: Reach) -> io::Result<()> {
    match reach {
        Reach::Cache => Err(ErrorKind::WouldBlock.into()),
        Reach::Disk => Ok(()),
    }
}

//! Reads what is to be sent of a file, a piece at a time.

use super::contents;
use super::disk::DiskPool;
use super::head::{FileInfo, Representation};
use flate2::read::MultiGzDecoder;
use manyshake_http::Client;
use manyshake_os::files::{File, Reach};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

/// How much of a file without a digest is compared, to tell one that was appended to.
const SAMPLE: usize = 4096;

/// What has yet to be read.
pub enum FileBody {
    Stored(StoredBody),
    /// The decoder is made by the first read, since making it reads the gzip header.
    Gzip(File),
    Unpacking(Box<MultiGzDecoder<File>>),
}

pub struct StoredBody {
    file: File,
    bytes: Range<u64>,
    digest: Option<u64>,
    /// Once a piece has been read: where it starts, and the hash of that.
    sample: Option<(Range<u64>, u64)>,
}

/// A piece, and what follows it.
type Step = (Vec<u8>, Option<FileBody>);

impl FileBody {
    pub fn new(info: &FileInfo, file: File, bytes: Range<u64>) -> Self {
        match info.form {
            Representation::Plain | Representation::Encoded(_) => Self::Stored(StoredBody {
                file,
                bytes,
                digest: info.digest,
                sample: None,
            }),
            Representation::Decoded => Self::Gzip(file),
        }
    }

    pub async fn next(self, client: &mut dyn Client, disk: DiskPool<'_>) -> io::Result<Step> {
        let read_size_hint = client.read_size_hint();
        if let Self::Stored(stored) = &self
            && let Ok(data) = stored.read(read_size_hint, Reach::Cache)
        {
            return Ok(self.after(data));
        }
        disk.run(client, move || self.next_from_disk(read_size_hint))
            .await
    }

    fn next_from_disk(self, read_size_hint: usize) -> io::Result<Step> {
        let mut decoder = match self {
            Self::Stored(ref stored) => {
                let data = stored.read(read_size_hint, Reach::Disk)?;
                return Ok(self.after(data));
            }
            Self::Gzip(file) => Box::new(MultiGzDecoder::new(file)),
            Self::Unpacking(decoder) => decoder,
        };
        // The decoder reports its end only once the length and checksum have been found right.
        let mut data = Vec::with_capacity(read_size_hint);
        let count = decoder
            .by_ref()
            .take(read_size_hint as u64)
            .read_to_end(&mut data);
        let count =
            count.map_err(|error| io::Error::other(format!("cannot unpack its .gz: {error}")))?;
        Ok((
            data,
            (count == read_size_hint).then_some(Self::Unpacking(decoder)),
        ))
    }

    fn after(mut self, data: Vec<u8>) -> Step {
        if let Self::Stored(StoredBody { bytes, sample, .. }) = &mut self {
            let start = bytes.start;
            bytes.start += data.len() as u64;
            if bytes.is_empty() {
                return (data, None);
            }
            let first = &data[..data.len().min(SAMPLE)];
            sample.get_or_insert_with(|| (start..start + first.len() as u64, xxh3_64(first)));
        }
        (data, Some(self))
    }
}

impl StoredBody {
    fn read(&self, read_size_hint: usize, reach: Reach) -> io::Result<Vec<u8>> {
        let left = self.bytes.end - self.bytes.start;
        let len = left.min(read_size_hint as u64) as usize;
        if len == 0 {
            return Ok(Vec::new());
        }
        let read = || {
            let data = self.file.read_at(self.bytes.start, len, reach)?;
            match data.len() as u64 == left && self.is_mixed(reach)? {
                true => Err(io::Error::other(
                    "the file was overwritten while it was being sent",
                )),
                false => Ok(data),
            }
        };
        read().map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => io::Error::other("the file shrank while it was being sent"),
            _ => error,
        })
    }

    /// Whether the pieces may be of different versions.
    fn is_mixed(&self, reach: Reach) -> io::Result<bool> {
        let Some((sampled, sample)) = &self.sample else {
            return Ok(false);
        };
        let (then, now) = (&self.file.stat, self.file.stat_again(reach)?);
        let hash = |bytes| contents::hash(&self.file, bytes, reach);
        Ok(match self.digest {
            _ if now.changed == then.changed => false,
            Some(digest) => hash(0..then.size)? != digest,
            // A file that is renamed over keeps its modification time.
            None if now.modified != then.modified && now.size <= then.size => true,
            None => hash(sampled.clone())? != *sample,
        })
    }
}

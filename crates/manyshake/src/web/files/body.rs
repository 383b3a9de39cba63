//! Reads what is to be sent of a file, a piece at a time.

use super::disk::Disk;
use super::lookup::{Form, Selected};
use flate2::read::MultiGzDecoder;
use manyshake_http::Client;
use manyshake_os::files::{File, Reach};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;

/// What has yet to be read.
pub enum Body {
    Stored(File, Range<u64>),
    /// The decoder is made by the first read, since making it reads the gzip header.
    Gzip(File),
    Unpacking(Box<MultiGzDecoder<File>>),
}

/// A piece, and what follows it.
type Step = (Vec<u8>, Option<Body>);

impl Body {
    pub fn new(selected: Selected, bytes: Range<u64>) -> Self {
        match selected.form {
            Form::Plain | Form::Packed(_) => Self::Stored(selected.file, bytes),
            Form::Unpacked => Self::Gzip(selected.file),
        }
    }

    pub async fn next(self, client: &mut dyn Client, disk: Disk<'_>) -> io::Result<Step> {
        let appetite = client.appetite();
        if let Self::Stored(file, bytes) = &self
            && let Ok(data) = read(file, bytes, appetite, Reach::Cache)
        {
            return Ok(self.after(data));
        }
        disk.run(client, move || self.next_from_disk(appetite))
            .await
    }

    fn next_from_disk(self, appetite: usize) -> io::Result<Step> {
        let mut decoder = match self {
            Self::Stored(ref file, ref bytes) => {
                let data = read(file, bytes, appetite, Reach::Disk)?;
                return Ok(self.after(data));
            }
            Self::Gzip(file) => Box::new(MultiGzDecoder::new(file)),
            Self::Unpacking(decoder) => decoder,
        };
        // The decoder reports its end only once the length and checksum have been found right.
        let mut data = Vec::with_capacity(appetite);
        let count = decoder
            .by_ref()
            .take(appetite as u64)
            .read_to_end(&mut data);
        let count =
            count.map_err(|error| io::Error::other(format!("cannot unpack its .gz: {error}")))?;
        Ok((
            data,
            (count == appetite).then_some(Self::Unpacking(decoder)),
        ))
    }

    fn after(mut self, data: Vec<u8>) -> Step {
        if let Self::Stored(_, bytes) = &mut self {
            bytes.start += data.len() as u64;
            if bytes.is_empty() {
                return (data, None);
            }
        }
        (data, Some(self))
    }
}

fn read(file: &File, bytes: &Range<u64>, appetite: usize, reach: Reach) -> io::Result<Vec<u8>> {
    let len = (bytes.end - bytes.start).min(appetite as u64) as usize;
    if len == 0 {
        return Ok(Vec::new());
    }
    file.read_at(bytes.start, len, reach)
        .map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => io::Error::other("the file shrank while it was being sent"),
            _ => error,
        })
}

//! Reads a file or a pipe of bounded size, leaving no copy behind.

use std::io::{ErrorKind, Read};
use std::path::Path;

use manyshake_os::reader;
use zeroize::Zeroizing;

use crate::error::Problem;

pub const MAX_SIZE: usize = 16 << 20;

pub fn read(path: &Path) -> Result<Zeroizing<Vec<u8>>, Problem> {
    let mut file = reader::open(path).map_err(|error| match error.into() {
        Problem::Missing if path.is_symlink() => Problem::DanglingLink,
        problem => problem,
    })?;
    let size = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
    if size > MAX_SIZE {
        return Err(Problem::TooLarge);
    }
    let mut buffer = Zeroizing::new(vec![0; size + 1]);
    let mut filled = 0;
    while filled <= MAX_SIZE {
        if filled == buffer.len() {
            // Growing a `Vec` would free the old bytes without wiping them.
            let mut larger = Zeroizing::new(vec![0; (filled * 16).min(MAX_SIZE + 1)]);
            larger[..filled].copy_from_slice(&buffer);
            buffer = larger;
        }
        match file.read(&mut buffer[filled..]) {
            Ok(0) => {
                buffer.truncate(filled);
                return Ok(buffer);
            }
            Ok(count) => filled += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(Problem::TooLarge)
}

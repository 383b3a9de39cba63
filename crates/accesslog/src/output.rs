//! Writes whole lines to a file or a pipe that another process may be writing to as well.

use std::fmt::{self, Display};
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The longest write that a pipe takes in one piece (pipe(7)).
const PIPE_BUF: usize = 4096;
const FULL_PIPE_PAUSE: Duration = Duration::from_millis(10);

/// Where lines go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Destination {
    Stdout,
    File(PathBuf),
}

impl Destination {
    /// Finds the usual reasons why it could not be opened. It creates and opens nothing.
    pub fn check(&self) -> io::Result<()> {
        let Self::File(path) = self else {
            return Ok(());
        };
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
            Ok(_) => manyshake_os::process::may_write(path),
            Err(error) if error.kind() == ErrorKind::NotFound && path.file_name().is_some() => {
                manyshake_os::process::may_write(&Path::new(".").join(path).with_file_name(""))
            }
            Err(error) => Err(error),
        }
    }
}

impl Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdout => f.write_str("standard output"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

pub(crate) struct LogOutput {
    file: File,
    /// Then a write of any length is appended in one piece.
    is_regular: bool,
    /// A failed write has left part of a line, which could not be taken back.
    is_in_a_line: bool,
}

impl LogOutput {
    /// `owner` is the user that root opens it for.
    pub(crate) fn open(
        destination: &Destination,
        owner: Option<u32>,
        on_open: fn(&fs::Metadata),
    ) -> io::Result<Self> {
        let file = match destination {
            // Not through `Stdout`, whose lock a blocked write would hold against the exit.
            Destination::Stdout => io::stdout().as_fd().try_clone_to_owned()?.into(),
            Destination::File(path) => open_file(path, owner)?,
        };
        let metadata = file.metadata()?;
        on_open(&metadata);
        Ok(Self {
            is_regular: metadata.is_file(),
            file,
            is_in_a_line: false,
        })
    }

    /// Whether opening `destination` would give the file that is open already.
    pub(crate) fn is_at(&self, destination: &Destination) -> bool {
        let identity = |found: io::Result<fs::Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
        match destination {
            Destination::Stdout => true,
            Destination::File(path) => {
                identity(fs::metadata(path)) == identity(self.file.metadata())
            }
        }
    }

    /// Takes from `lines` those that it has written.
    pub(crate) fn write(&mut self, lines: &mut &[u8]) -> io::Result<()> {
        if self.is_in_a_line {
            self.write_once(b"\n")?;
            self.is_in_a_line = false;
        }
        while !lines.is_empty() {
            let len = match self.is_regular {
                true => lines.len(),
                false => len_for_a_pipe(lines),
            };
            let mut written = 0;
            while written < len {
                match self.write_once(&lines[written..len]) {
                    Ok(count) => written += count,
                    Err(error) => {
                        let whole = whole_len(&lines[..written]);
                        self.is_in_a_line = whole < written && !self.take_back(written - whole);
                        *lines = &lines[whole..];
                        return Err(error);
                    }
                }
            }
            *lines = &lines[len..];
        }
        Ok(())
    }

    fn write_once(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.file.write(bytes) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // Whoever shares standard output with us may have made it non-blocking.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    std::thread::sleep(FULL_PIPE_PAUSE)
                }
                result => return result,
            }
        }
    }

    /// Cuts the last `count` bytes off, unless someone has written behind them.
    fn take_back(&mut self, count: usize) -> bool {
        let (Ok(end), Ok(found)) = (self.file.stream_position(), self.file.metadata()) else {
            return false;
        };
        let start = end.saturating_sub(count as u64);
        self.is_regular
            && found.len() == end
            && self.file.set_len(start).is_ok()
            && self.file.seek(io::SeekFrom::Start(start)).is_ok()
    }
}

fn open_file(path: &Path, owner: Option<u32>) -> io::Result<File> {
    const MODE: u32 = 0o640;
    if let Some(owner) = owner {
        return manyshake_os::root_writes::append(path, MODE, owner);
    }
    // Opened for both, a named pipe neither waits for a reader nor breaks without one.
    let is_pipe = fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo());
    let mut options = OpenOptions::new();
    options.append(true).read(is_pipe).create(true);
    options.mode(MODE).open(path)
}

/// As many lines as a pipe takes in one piece, or else the one that is longer.
fn len_for_a_pipe(lines: &[u8]) -> usize {
    match whole_len(&lines[..lines.len().min(PIPE_BUF)]) {
        0 => lines
            .split_inclusive(|&byte| byte == b'\n')
            .next()
            .map_or(0, <[u8]>::len),
        len => len,
    }
}

fn whole_len(lines: &[u8]) -> usize {
    let last_end = lines.iter().rposition(|&byte| byte == b'\n');
    last_end.map_or(0, |at| at + 1)
}

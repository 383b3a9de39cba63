//! A body on its way: in memory while it is small, and then in a file that has no name.

#[cfg(test)]
mod tests;

use crate::blocking;
use bytes::Bytes;
use manyshake_http::{Fields, Piece};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::sync::Semaphore;

/// Once this much is in memory, it goes to the file. It is less while memory is short.
const MEMORY_LEN: usize = 128 << 10;
const DISK_TIMEOUT: Duration = Duration::from_secs(60);

/// Of all files, whichever configuration they were made under.
static DISK_BYTES: AtomicU64 = AtomicU64::new(0);
static THREADS: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Semaphore::new(32).into());

type DiskTask<T> = Pin<Box<dyn Future<Output = io::Result<T>>>>;

/// Where bodies go that are too large for memory.
pub struct SpoolSettings {
    /// `buffer_folder`.
    pub folder: PathBuf,
    /// `limits.buffer_files`.
    pub max_disk_bytes: u64,
}

/// A queue of bytes, which are in `front`, the file, `spilling` and `back`, in that order.
#[derive(Default)]
pub struct Spool {
    front: Bytes,
    file: Arc<SpoolFile>,
    unread: Range<u64>,
    /// It is being written, or could not be.
    spilling: Bytes,
    back: Vec<u8>,
    end: Option<Fields>,
    read: Option<DiskTask<Vec<u8>>>,
    write: Option<DiskTask<()>>,
    write_error: Option<io::Error>,
}

impl Spool {
    pub fn push(&mut self, piece: Piece) {
        self.back.extend_from_slice(&piece.data);
        self.end = piece.end;
    }

    /// Ready once there is room for another piece. No file grows while all have `max_disk_bytes`.
    /// After an error it must not be called again, but all that was pushed can still be read.
    pub fn poll_room(
        &mut self,
        cx: &mut Context<'_>,
        settings: &Arc<SpoolSettings>,
        max_disk_bytes: u64,
    ) -> Poll<io::Result<()>> {
        // A read may have found it. A write that timed out may yet land, so none must follow it.
        self.write_error.take().map_or(Ok(()), Err)?;
        if self.spilling.is_empty() && self.back.len() >= manyshake_budget::read_size(MEMORY_LEN) {
            self.file.reserve(self.back.len() as u64, max_disk_bytes)?;
            self.spilling = std::mem::take(&mut self.back).into();
            let (file, settings) = (self.file.clone(), settings.clone());
            let (data, offset) = (self.spilling.clone(), self.unread.end);
            self.write = Some(on_thread(move || {
                file.open(&settings)?.write_all_at(&data, offset)
            }));
        }
        ready!(self.poll_write(cx));
        Poll::Ready(self.write_error.take().map_or(Ok(()), Err))
    }

    /// The next piece, or `None` if all that was pushed has been read.
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        max_len: usize,
    ) -> Poll<io::Result<Option<Piece>>> {
        if self.front.is_empty() {
            self.front = ready!(self.poll_next(cx, max_len))?;
        }
        let data = self.front.split_to(self.front.len().min(max_len));
        let is_last = self.front.is_empty()
            && self.unread.is_empty()
            && self.spilling.is_empty()
            && self.back.is_empty();
        let end = self.end.take_if(|_| is_last);
        Poll::Ready(Ok(
            (!data.is_empty() || end.is_some()).then_some(Piece { data, end })
        ))
    }

    fn poll_next(&mut self, cx: &mut Context<'_>, max_len: usize) -> Poll<io::Result<Bytes>> {
        if self.unread.is_empty() {
            ready!(self.poll_write(cx));
        }
        if self.unread.is_empty() {
            // So its place on the disk is free again.
            if self.unread.end > 0 {
                (self.file, self.unread) = Default::default();
            }
            return Poll::Ready(Ok(match self.spilling.is_empty() {
                true => std::mem::take(&mut self.back).into(),
                false => std::mem::take(&mut self.spilling),
            }));
        }
        let read = self.read.get_or_insert_with(|| {
            let (file, Range { start, end }) = (self.file.clone(), self.unread.clone());
            on_thread(move || {
                let mut data = vec![0; (end - start).min(max_len as u64) as usize];
                let file = file.file.get().ok_or(ErrorKind::NotFound)?;
                file.read_exact_at(&mut data, start).map(|()| data)
            })
        });
        let data = ready!(read.as_mut().poll(cx));
        self.read = None;
        let data = data?;
        self.unread.start += data.len() as u64;
        Poll::Ready(Ok(data.into()))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(write) = &mut self.write {
            match ready!(write.as_mut().poll(cx)) {
                Ok(()) => self.unread.end += std::mem::take(&mut self.spilling).len() as u64,
                Err(error) => self.write_error = Some(error),
            }
            self.write = None;
        }
        Poll::Ready(())
    }
}

#[derive(Default)]
struct SpoolFile {
    /// Made by the first write.
    file: OnceLock<File>,
    /// Its part of [`DISK_BYTES`].
    reserved: AtomicU64,
}

impl SpoolFile {
    fn reserve(&self, len: u64, max_disk_bytes: u64) -> io::Result<()> {
        let add = |used: u64| Some(used + len).filter(|&sum| sum <= max_disk_bytes);
        let full = |_| {
            io::Error::new(
                ErrorKind::StorageFull,
                "`limits.buffer_files` leaves no room",
            )
        };
        DISK_BYTES
            .fetch_update(Relaxed, Relaxed, add)
            .map_err(full)?;
        self.reserved.fetch_add(len, Relaxed);
        Ok(())
    }

    fn open(&self, settings: &SpoolSettings) -> io::Result<&File> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = tempfile::tempfile_in(&settings.folder)?;
        Ok(self.file.get_or_init(|| file))
    }
}

impl Drop for SpoolFile {
    fn drop(&mut self) {
        DISK_BYTES.fetch_sub(*self.reserved.get_mut(), Relaxed);
        // The close frees its pages and blocks, then and there.
        if let (Some(file), Ok(runtime)) = (self.file.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn_blocking(|| drop(file));
        }
    }
}

fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> DiskTask<T> {
    Box::pin(async { blocking::within(DISK_TIMEOUT, blocking::spawn(&THREADS, work)).await?? })
}

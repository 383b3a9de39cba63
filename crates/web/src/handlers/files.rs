//! Serves the files beneath a folder.

mod body;
mod cache;
mod conditions;
mod contents;
mod disk;
pub mod encoding;
mod head;
mod listing;
mod lookup;
pub mod media_type;
mod memo;
mod path;
mod precompressed;
mod range;
mod search;
mod secrets;
mod sources;

pub(super) use head::plain_with;
pub use path::FilePath;
pub(super) use path::{is_served, with_slash};
pub use range::ByteRange;
pub(super) use search::{FileSearch, FoundFile, Presence};
pub use secrets::SecretFiles;

use crate::context::{RouteTimeouts, WebContext};
use anyhow::{Context, Result, bail};
use body::FileBody;
use bytes::Bytes;
use cache::{CacheKey, CachedFile};
use disk::DiskPool;
use lookup::LookupResult;
use manyshake_http::{Cause, Client, Method, Piece, Request, Response};
use manyshake_os::files::{Reach, Root};
use manyshake_os::input::{self, InputTime};
use manyshake_os::listen::is_exhaustion;
use manyshake_os::turn::yield_now;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use tokio::sync::Semaphore;

/// A route's folder.
#[derive(Clone)]
pub struct FileServer {
    /// Tells its cached files from those of any other, in this configuration or an earlier one.
    id: u64,
    root: Arc<Root>,
    /// A permit for each thread that may wait for this folder's disk.
    threads: Arc<Semaphore>,
    /// The start of a request's path, which stands for the folder.
    prefix: Arc<[u8]>,
    secrets: Arc<SecretFiles>,
    pub(super) index: Arc<[String]>,
    /// Whether `a.gz` stands for an `a` that does not exist.
    pub(crate) serves_lone_copies: Arc<AtomicBool>,
}

impl FileServer {
    /// `prefix` is normalised, and has no slash at its end.
    pub fn new(root: &Path, prefix: &[u8], secrets: Arc<SecretFiles>) -> Result<Self> {
        let failure = || format!("cannot serve files from the folder {}", root.display());
        Ok(Self {
            id: new_id(),
            root: Arc::new(Root::new(root.into()).with_context(failure)?),
            threads: Arc::new(Semaphore::new(disk::THREADS)),
            prefix: prefix.into(),
            secrets,
            index: ["index.html".into()].into(),
            serves_lone_copies: Arc::new(true.into()),
        })
    }

    /// Sets the files that stand for a folder, the preferred one first.
    pub fn set_index(&mut self, names: &[String]) -> Result<()> {
        if let Some(name) = names.iter().find(|name| !path::is_served(name.as_bytes())) {
            bail!(
                "`index` takes names such as \"index.html\", with no slash or leading dot, not {name:?}"
            );
        }
        (self.id, self.index) = (new_id(), names.into());
        Ok(())
    }

    /// The files that stand for a folder, the preferred one first.
    pub fn index(&self) -> &[String] {
        &self.index
    }

    /// The start of a request's path, which stands for the folder.
    pub fn prefix(&self) -> &[u8] {
        &self.prefix
    }

    /// As it was given.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// The folder, and how much of a request's path stands for it.
    pub(crate) fn mount(&self) -> (&Path, usize) {
        (self.root.path(), self.prefix.len())
    }

    /// Returns the status that says why, if the file failed after the response had begun.
    pub(super) async fn serve(
        &self,
        context: &WebContext,
        timeouts: &RouteTimeouts,
        request: &Request,
        client: &mut dyn Client,
    ) -> Option<u16> {
        if !matches!(request.method, Method::GET | Method::HEAD) {
            client.reply(plain_with(405, "Allow", b"GET, HEAD")).await;
            return None;
        }
        let (key, arrived) = (
            CacheKey::new(self.id, request.path(), request),
            input::now(),
        );
        let whole = match cache::get(&key).filter(|file| file.is_checked_since(arrived)) {
            Some(file) => file.response(request),
            None => {
                let time_limit = context.timeouts(timeouts).first_byte;
                let disk = DiskPool::new(&self.threads, time_limit);
                // Boxed, so that no other request has room in it for this.
                match Box::pin(self.answer(request, (&key, arrived), client, disk)).await {
                    Ok(cut) => return cut,
                    Err(error) => self.failure(request, &error),
                }
            }
        };
        client.reply(whole).await;
        None
    }

    /// Fails only while the client has been told nothing.
    async fn answer(
        &self,
        request: &Request,
        (key, arrived): (&CacheKey<'_>, InputTime),
        client: &mut dyn Client,
        disk: DiskPool<'_>,
    ) -> io::Result<Option<u16>> {
        let found = self.check(key, arrived, client, disk).await?;
        self.respond(request, found, client, disk).await
    }

    /// Likewise.
    async fn respond(
        &self,
        request: &Request,
        found: Result<Rc<CachedFile>, LookupResult>,
        client: &mut dyn Client,
        disk: DiskPool<'_>,
    ) -> io::Result<Option<u16>> {
        let whole = match found {
            Ok(file) => file.response(request),
            Err(LookupResult::Folder) => {
                plain_with(301, "Location", with_slash(&request.target).as_bytes())
            }
            Err(LookupResult::File(info, file)) => match info.head(request) {
                Ok((head, range)) if head.has_body(request.method == Method::HEAD) => {
                    let body = FileBody::new(&info, file, range);
                    return self.send(request, head, body, client, disk).await;
                }
                Ok((head, _)) => (head, Bytes::new()),
                Err(refusal) => *refusal,
            },
            Err(_) => Response::plain(404, None),
        };
        client.reply(whole).await;
        Ok(None)
    }

    /// A small file as it has been at some time since a request `arrived`, or else what is there.
    async fn check(
        &self,
        key: &CacheKey<'_>,
        arrived: InputTime,
        client: &mut dyn Client,
        disk: DiskPool<'_>,
    ) -> io::Result<Result<Rc<CachedFile>, LookupResult>> {
        // Those who would each wait for the disk share the next check instead.
        let earlier = cache::get(key);
        let mut _turn = None;
        if let Some(earlier) = &earlier {
            _turn = Some(match earlier.turn.try_lock() {
                Ok(turn) => turn,
                Err(_) => disk.wait(client, earlier.turn.lock()).await?,
            });
            match cache::get(key) {
                Some(file) if file.is_checked_since(arrived) => return Ok(Ok(file)),
                Some(_) => {}
                None => _turn = None,
            }
        }
        match self.find(key, arrived, client, disk).await {
            Ok((began, LookupResult::SmallFile(info, body))) => {
                Ok(Ok(cache::put(key, began, info, body)))
            }
            other => {
                cache::remove(key);
                Ok(Err(other?.1))
            }
        }
    }

    /// Also returns when the search began, which is after the request `arrived`.
    async fn find(
        &self,
        key: &CacheKey<'_>,
        arrived: InputTime,
        client: &mut dyn Client,
        disk: DiskPool<'_>,
    ) -> io::Result<(InputTime, LookupResult)> {
        let Some(path) = FilePath::new(key.path, &self.prefix) else {
            return Ok((input::now(), LookupResult::Nothing));
        };
        let root = cache::root(key, arrived, || self.root.enter(Reach::Cache));
        match root.and_then(|(began, root)| {
            Ok((
                began,
                lookup::find(self, &root, &path, &key.accepted, Reach::Cache)?,
            ))
        }) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                let (files, accepted, began) = (self.clone(), key.accepted, input::now());
                let find = move || {
                    lookup::find(
                        &files,
                        &files.root.enter(Reach::Disk)?,
                        &path,
                        &accepted,
                        Reach::Disk,
                    )
                };
                Ok((began, disk.run(client, find).await?))
            }
            found => found,
        }
    }

    /// The head waits for the first piece, so that the two leave in one write, and so that a file
    /// that cannot be read at all gets an error status.
    async fn send(
        &self,
        request: &Request,
        head: Response,
        body: FileBody,
        client: &mut dyn Client,
        disk: DiskPool<'_>,
    ) -> io::Result<Option<u16>> {
        let (mut data, mut rest) = body.next(client, disk).await?;
        client.respond(head);
        while let Some(body) = rest {
            // A fast client and a cached file would otherwise keep the worker to themselves.
            let (Ok(()), ()) = tokio::join!(client.write(Piece::more(data)), yield_now()) else {
                return Ok(None);
            };
            match body.next(client, disk).await {
                Ok(next) => (data, rest) = next,
                // With no last piece, the client sees the response fail.
                Err(error) => {
                    self.report(request, &error);
                    client.note_cause(cause_of(&error));
                    let has_left = error.kind() == crate::blocking::CLIENT_GONE;
                    return Ok((!has_left).then(|| status_of(&error)));
                }
            }
        }
        let _ = client.write(Piece::last(data)).await;
        Ok(None)
    }

    /// Logs `error`, and gives the answer for it.
    pub(super) fn failure(&self, request: &Request, error: &io::Error) -> (Response, Bytes) {
        self.report(request, error);
        Response::error(status_of(error), cause_of(error))
    }

    fn report(&self, request: &Request, error: &io::Error) {
        if error.kind() != crate::blocking::CLIENT_GONE
            && manyshake_metrics::log_limits::FILE_FAILURES.allows()
        {
            tracing::warn!(
                "cannot serve {:.200} from {self}: {error}",
                request.path().escape_debug().to_string()
            );
        }
    }
}

impl fmt::Display for FileServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the files in {}", self.root.path().display())
    }
}

fn new_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed)
}

/// What may pass is never 404, which caches would keep.
fn status_of(error: &io::Error) -> u16 {
    match error.kind() {
        ErrorKind::PermissionDenied => 403,
        ErrorKind::TimedOut | ErrorKind::WouldBlock | lookup::NO_ROOT => 503,
        _ if is_exhaustion(error) => 503,
        _ => 500,
    }
}

fn cause_of(error: &io::Error) -> Cause {
    match error.kind() {
        crate::blocking::CLIENT_GONE => Cause::ClientLeft,
        ErrorKind::PermissionDenied => Cause::FileForbidden,
        ErrorKind::TimedOut | ErrorKind::WouldBlock => Cause::FileTimeout,
        _ if is_exhaustion(error) => Cause::OutOfResources,
        _ => Cause::FileError,
    }
}

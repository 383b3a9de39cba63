//! Serves the files beneath a folder.

mod body;
mod conditions;
mod contents;
mod disk;
mod encoding;
mod lookup;
mod media_type;
mod memo;
mod path;
mod precompressed;
mod range;
mod secrets;

pub use path::FilePath;
pub use range::ByteRange;
pub use secrets::SecretFiles;

use crate::context::WebContext;
use anyhow::{Context, Result, bail};
use body::FileBody;
use conditions::Validators;
use disk::DiskPool;
use encoding::AcceptEncoding;
use lookup::{LookupResult, Representation, SelectedFile};
use manyshake_http::{Client, Method, Piece, Request, Response};
use manyshake_os::files::{Reach, Root};
use manyshake_os::listen::is_exhaustion;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;
use tokio::sync::Semaphore;
use tokio::task::yield_now;

/// A route's folder.
#[derive(Clone)]
pub struct FileServer {
    root: Arc<Root>,
    /// A permit for each thread that may wait for this folder's disk.
    threads: Arc<Semaphore>,
    /// The start of a request's path, which stands for the folder.
    prefix: Arc<[u8]>,
    secrets: Arc<SecretFiles>,
    pub(super) index: Arc<[String]>,
}

impl FileServer {
    /// `prefix` is normalised, and has no slash at its end.
    pub fn new(root: &Path, prefix: &[u8], secrets: Arc<SecretFiles>) -> Result<Self> {
        let failure = || format!("cannot serve files from the folder {}", root.display());
        Ok(Self {
            root: Arc::new(Root::new(root.into()).with_context(failure)?),
            threads: Arc::new(Semaphore::new(disk::THREADS)),
            prefix: prefix.into(),
            secrets,
            index: ["index.html".into()].into(),
        })
    }

    /// Sets the files that stand for a folder, the preferred one first.
    pub fn set_index(&mut self, names: &[String]) -> Result<()> {
        if let Some(name) = names.iter().find(|name| !path::is_served(name.as_bytes())) {
            bail!(
                "`index` takes names such as \"index.html\", with no slash or leading dot, not {name:?}"
            );
        }
        self.index = names.into();
        Ok(())
    }

    /// The folder, and how much of a request's path stands for it.
    pub(crate) fn mount(&self) -> (&Path, usize) {
        (self.root.path(), self.prefix.len())
    }

    /// Returns the status that says why, if the file failed after the response had begun.
    pub(super) async fn serve(
        &self,
        context: &WebContext,
        request: &Request,
        client: &mut dyn Client,
    ) -> Option<u16> {
        let disk = DiskPool::new(&self.threads, context.settings.borrow().timeouts.first_byte);
        let error = match self.answer(request, client, disk).await {
            Ok(cut) => return cut,
            Err(error) => error,
        };
        self.report(request, &error);
        client.reply(Response::plain(status_of(&error), None)).await;
        None
    }

    /// Fails only while the client has been told nothing.
    async fn answer(
        &self,
        request: &Request,
        client: &mut dyn Client,
        disk: DiskPool<'_>,
    ) -> io::Result<Option<u16>> {
        let whole = if !matches!(request.method, Method::GET | Method::HEAD) {
            plain_with(405, "Allow", b"GET, HEAD")
        } else {
            match self.find(request, client, disk).await? {
                LookupResult::Nothing => Response::plain(404, None),
                LookupResult::Folder => plain_with(301, "Location", &path::with_slash(request)),
                LookupResult::File(selected) => match head(request, &selected) {
                    Ok((head, extent)) if head.has_body(request.method == Method::HEAD) => {
                        let body = FileBody::new(selected, extent);
                        return self.send(request, head, body, client, disk).await;
                    }
                    Ok((head, _)) => (head, Default::default()),
                    Err(refusal) => *refusal,
                },
            }
        };
        client.reply(whole).await;
        Ok(None)
    }

    async fn find(
        &self,
        request: &Request,
        client: &mut dyn Client,
        disk: DiskPool<'_>,
    ) -> io::Result<LookupResult> {
        let Some(target) = FilePath::new(request.path(), &self.prefix) else {
            return Ok(LookupResult::Nothing);
        };
        let accepted = AcceptEncoding::new(&request.fields);
        match lookup::find(self, &target, &accepted, Reach::Cache) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                let files = self.clone();
                let find = move || lookup::find(&files, &target, &accepted, Reach::Disk);
                disk.run(client, find).await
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
                    let has_left = error.kind() == crate::blocking::CLIENT_GONE;
                    return Ok((!has_left).then(|| status_of(&error)));
                }
            }
        }
        let _ = client.write(Piece::last(data)).await;
        Ok(None)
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

type Whole = (Response, bytes::Bytes);

/// The head for a file and the bytes that go with it, or else a refusal.
fn head(
    request: &Request,
    selected: &SelectedFile,
) -> Result<(Response, std::ops::Range<u64>), Box<Whole>> {
    let SelectedFile {
        file,
        digest,
        form,
        media_type,
    } = selected;
    let validators = Validators::new(&file.stat, *digest, form.name(), SystemTime::now());
    let mut head = Response::new(200);
    head.fields.push("ETag", &validators.etag);
    head.fields
        .push("Last-Modified", validators.last_modified());
    // Always, since to know that no other client gets another form would take three lookups.
    head.fields.push("Vary", "Accept-Encoding");
    match validators.unmet(&request.fields) {
        Some(304) => {
            return Ok((
                Response {
                    status: 304,
                    ..head
                },
                0..0,
            ));
        }
        Some(status) => return Err(Response::plain(status, None).into()),
        None => {}
    }

    head.fields.push("Content-Type", media_type.as_bytes());
    match form {
        Representation::Plain => {}
        Representation::Encoded(coding) => head.fields.push("Content-Encoding", coding.name()),
        Representation::Decoded => {
            head.fields.push("Accept-Ranges", "none");
            return Ok((head, 0..file.stat.size));
        }
    }
    head.fields.push("Accept-Ranges", "bytes");
    // Only GET has ranges (RFC 9110, section 14.2).
    let range = request
        .fields
        .joined("range", ",")
        .filter(|_| request.method == Method::GET && validators.allows_range(&request.fields));
    let size = file.stat.size;
    let bytes = match range.map_or(ByteRange::All, |range| ByteRange::of(&range, size)) {
        ByteRange::All => 0..size,
        ByteRange::Part(part) => {
            head.status = 206;
            head.fields.push(
                "Content-Range",
                format!("bytes {}-{}/{size}", part.start, part.end - 1),
            );
            part
        }
        ByteRange::Outside => {
            return Err(
                plain_with(416, "Content-Range", format!("bytes */{size}").as_bytes()).into(),
            );
        }
    };
    head.length = Some(bytes.end - bytes.start);
    Ok((head, bytes))
}

fn plain_with(status: u16, name: &str, value: &[u8]) -> Whole {
    let (mut response, body) = Response::plain(status, None);
    response.fields.push(name, value);
    (response, body)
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

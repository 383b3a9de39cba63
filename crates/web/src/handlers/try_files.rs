//! Answers with the first file or script that exists, or else with a fallback or a backend.

mod candidate;
mod choice;
mod front_controller;
mod guard;

pub use candidate::Candidate;
pub(crate) use guard::RouteContext;

use super::fastcgi::{FastCgi, Script};
use super::files::{FileSearch, FileServer, plain_with, with_slash};
use super::proxy::{self, Buffering};
use super::redirect;
use crate::filters::FilteredClient;
use choice::{Choice, Chooser};
use manyshake_http::{Length, Method, Request, Response};
use manyshake_template::percent_encode;
use manyshake_upstream::Upstream;
use std::sync::Arc;
use std::{fmt, io};

/// A `root` that has more to it than its files, or a FastCGI backend.
pub struct TryFiles {
    /// `None` if only a FastCGI backend has them.
    pub files: Option<FileServer>,
    /// The start of a request's path that stands for the root. Normalised, with no slash at its end.
    pub prefix: Vec<u8>,
    /// `try_files`.
    pub candidates: Vec<Candidate>,
    /// The files and scripts that stand for a folder.
    pub index: Vec<String>,
    /// Whether a folder without one of those is listed.
    pub listing: bool,
    /// For when no candidate exists.
    pub fallback: Option<Candidate>,
    /// It runs the scripts, or else takes all that is no file.
    pub backend: Option<Arc<Upstream>>,
    /// There if the backend speaks that.
    pub fastcgi: Option<FastCgi>,
    /// For what goes to the backend.
    pub buffering: Option<Buffering>,
    /// Only for a body of unknown length.
    pub buffers_only_for_length: bool,
}

impl TryFiles {
    /// Returns the status that says why, if the response was cut short and its client had not left.
    pub(crate) async fn serve<'a>(
        &self,
        at: RouteContext<'_, 'a>,
        request: &mut Request,
        client: &mut FilteredClient<'a>,
    ) -> Option<u16> {
        let time_limit = at.context.timeouts(&at.route.timeouts).first_byte;
        let search = (self.files.as_ref()).map(|files| FileSearch::new(files, time_limit));
        let mut choice = Ok(None);
        if self.fastcgi.is_some() || reads_files(request) && !self.is_tunnel(request) {
            let mut chooser = Chooser {
                settings: self,
                at,
                search,
                request,
                client,
                own_may_be_folder: true,
            };
            choice = chooser.choose().await;
        }
        let whole = match (choice, &self.backend, search) {
            (Ok(Some(Choice::Script(script))), Some(backend), _) => {
                self.prepare_script(&script, at, request, client).await?;
                return self.forward(backend, at, request, client).await;
            }
            (Ok(None), Some(backend), _) if self.fastcgi.is_none() => {
                return self.forward(backend, at, request, client).await;
            }
            (Ok(None), None, _) if !reads_files(request) => plain_with(405, "Allow", b"GET, HEAD"),
            (Ok(Some(Choice::AddSlash)), ..) => {
                // It is the client's own path already.
                client.map_back = None;
                let location = with_slash(client.original_target(request));
                redirect::response(request, None, location)
            }
            (Ok(Some(choice)), _, Some(search)) => {
                match Box::pin(send(choice, search, at, request, client)).await {
                    Ok(cut) => return cut,
                    Err(error) => search.files.failure(request, &error),
                }
            }
            (Err(error), _, Some(search)) => search.files.failure(request, &error),
            _ => Response::plain(404, None),
        };
        client.reply(whole).await;
        None
    }

    /// Whether `fastcgi.scripts` keeps the script at the normalised `path` from running.
    pub(crate) fn bars_script(&self, path: &[u8]) -> bool {
        (self
            .fastcgi
            .as_ref()
            .zip(path.strip_prefix(&self.prefix[..])))
        .is_some_and(|(fastcgi, script)| fastcgi.is_script(script) && !fastcgi.may_run(script))
    }

    /// Whether a path that has no file gets more than 404.
    fn takes_misses(&self) -> bool {
        self.fallback.is_some() || self.backend.is_some()
    }

    fn is_tunnel(&self, request: &Request) -> bool {
        self.backend.is_some() && request.upgrade.is_some()
    }

    /// `None` if the client has been refused, or has left.
    async fn prepare_script<'a>(
        &self,
        script: &Script,
        at: RouteContext<'_, 'a>,
        request: &mut Request,
        client: &mut FilteredClient<'a>,
    ) -> Option<()> {
        if at.may_guard(script.name(), request) {
            let url = percent_encode(script.name(), b"%?#");
            Box::pin(at.admit(&url, script.is_named, request, client)).await?;
        }
        for url in &script.routed_paths {
            if at.may_guard(url.as_bytes(), request) {
                Box::pin(at.admit(url, false, request, client)).await?;
            }
        }
        let (info, downstream) = at.peer;
        let forwarded = (request.fields.get("x-forwarded-proto"))
            .filter(|_| downstream.is_trusted.get())
            .and_then(|list| list.split(|&byte| byte == b',').next());
        let is_secure =
            forwarded.map_or(info.tls.is_some(), |it| it.eq_ignore_ascii_case(b"https"));
        let variables = client.variables(at.context, at.peer, request);
        request.fastcgi = Some(self.fastcgi.as_ref()?.params(script, &variables, is_secure));
        Some(())
    }

    async fn forward(
        &self,
        backend: &Upstream,
        at: RouteContext<'_, '_>,
        request: &mut Request,
        client: &mut FilteredClient<'_>,
    ) -> Option<u16> {
        if let Some(buffering) = &self.buffering
            && (!self.buffers_only_for_length || request.length == Length::Unknown)
        {
            let pause = at.context.timeouts(&at.route.timeouts).request_body;
            buffering.begin(request, client, pause).await?;
        } else if self.fastcgi.is_some() {
            Buffering::ask_for_body(request, client).await?;
        }
        proxy::serve(
            backend,
            at.context,
            &at.route.timeouts,
            at.peer,
            request,
            client,
        )
        .await
    }
}

/// A file or a listing. Fails only while the client has been told nothing.
async fn send<'a>(
    choice: Choice,
    search: FileSearch<'_>,
    at: RouteContext<'_, 'a>,
    request: &mut Request,
    client: &mut FilteredClient<'a>,
) -> io::Result<Option<u16>> {
    let is_named = matches!(choice, Choice::File { is_named: true, .. });
    if let Choice::File { url, .. } | Choice::Listing(url) = &choice
        && at.may_guard(url.as_bytes(), request)
        && at.admit(url, is_named, request, client).await.is_none()
    {
        return Ok(None);
    }
    match choice {
        Choice::File { file, .. } => return search.send(*file, request, client).await,
        Choice::Listing(url) => {
            let mut listing = search.list(&url, client).await?;
            let is_open = at.router.is_open_within(at.route, &url, request);
            listing.retain(&url, is_open).await;
            let asked = client.original_target(request).split('?').next();
            let asked = asked.unwrap_or_default().to_owned();
            listing.send(&asked, client).await;
        }
        _ => client.reply(Response::plain(404, None)).await,
    }
    Ok(None)
}

fn reads_files(request: &Request) -> bool {
    matches!(request.method, Method::GET | Method::HEAD)
}

impl fmt::Display for TryFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut steps = Vec::new();
        if let (Some(fastcgi), Some(backend)) = (&self.fastcgi, &self.backend) {
            steps.push(format!(
                "the scripts in {} by {backend}",
                fastcgi.root.display()
            ));
        }
        if let Some(files) = &self.files {
            let mut step = files.to_string();
            let tried = Vec::from_iter(self.candidates.iter().map(Candidate::to_string));
            if tried.iter().any(|text| !text.is_empty()) {
                step += &format!(" at {}", tried.join(" or "));
            }
            steps.push(step + if self.listing { " with listings" } else { "" });
        }
        steps.extend(self.fallback.iter().map(Candidate::to_string));
        let others = self.backend.iter().filter(|_| self.fastcgi.is_none());
        steps.extend(others.map(ToString::to_string));
        f.write_str(&steps.join(", or else "))
    }
}

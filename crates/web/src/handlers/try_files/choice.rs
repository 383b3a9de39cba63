//! Goes through a route's candidates, up to the first that exists.

use super::guard::RouteContext;
use super::{Candidate, TryFiles};
use crate::filters::FilteredClient;
use crate::handlers::fastcgi::Script;
use crate::handlers::files::{FileSearch, FoundFile, Presence};
use manyshake_http::{Request, path};
use manyshake_os::files::EntryKind;
use manyshake_template::percent_encode;
use std::io;

/// What is to answer a request. Each path is as a request would have it.
pub(super) enum Choice {
    File {
        url: String,
        file: Box<FoundFile>,
        /// The route's `fallback` names it.
        is_named: bool,
    },
    Script(Script),
    Listing(String),
    /// A folder that was asked for without its slash.
    AddSlash,
    /// As for `/upload.jpg/x.php`.
    Refusal,
}

pub(super) struct Chooser<'a, 'b> {
    pub settings: &'a TryFiles,
    pub at: RouteContext<'a, 'b>,
    /// `None` if the files are elsewhere.
    pub search: Option<FileSearch<'a>>,
    pub request: &'a Request,
    pub client: &'a mut FilteredClient<'b>,
    /// Until it is found to be none.
    pub own_may_be_folder: bool,
}

/// Why a path is looked at.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// The request has it.
    Own,
    /// So many bytes at its start are the operator's own.
    TryFiles(usize),
    /// Likewise.
    Fallback(usize),
}

impl Origin {
    /// Whether the client has had no say in so many bytes of the path.
    fn fixes(self, len: usize) -> bool {
        matches!(self, Self::TryFiles(fixed) | Self::Fallback(fixed) if len <= fixed)
    }

    /// Whether a `fallback` names the file whose path has this length.
    fn names(self, len: usize) -> bool {
        matches!(self, Self::Fallback(fixed) if len <= fixed)
    }
}

impl Chooser<'_, '_> {
    pub async fn choose(&mut self) -> io::Result<Option<Choice>> {
        let (settings, request) = (self.settings, self.request);
        let origin = |it: &Candidate| {
            if it.is_own() {
                Origin::Own
            } else {
                Origin::TryFiles(it.fixed_len())
            }
        };
        let tried = settings.candidates.iter().map(|it| (it, origin(it)));
        let fallback = settings
            .fallback
            .iter()
            .map(|it| (it, Origin::Fallback(it.fixed_len())));
        for (candidate, origin) in tried.chain(fallback) {
            let RouteContext { context, peer, .. } = self.at;
            let variables = self.client.variables(context, peer, request);
            let Some(url) = candidate.render(request.path(), &variables) else {
                continue;
            };
            let (url, query) = url
                .split_once('?')
                .map_or((&*url, None), |it| (it.0, Some(it.1)));
            let mut choice = match candidate.is_folder {
                true if origin == Origin::Own && !self.own_may_be_folder => None,
                true => Box::pin(self.folder(url, origin)).await?,
                false => match self.script(url, origin).await? {
                    None => Box::pin(self.file(url, origin, false)).await?,
                    script => script,
                },
            };
            if let Some(Choice::Script(script)) = &mut choice {
                script.query = query.map(Into::into);
            }
            if choice.is_some() {
                return Ok(choice);
            }
        }
        Ok(None)
    }

    /// As the client has sent it.
    fn asked_path(&self) -> &str {
        let target = self.client.original_target(self.request);
        target.split_once('?').map_or(target, |(path, _)| path)
    }

    /// One that `url` names, or goes on after.
    async fn script(&mut self, url: &str, origin: Origin) -> io::Result<Option<Choice>> {
        let (Some(fastcgi), prefix) = (&self.settings.fastcgi, &self.settings.prefix) else {
            return Ok(None);
        };
        let path = path::normalize(url.as_bytes());
        for script in fastcgi.scripts_in(path.strip_prefix(&prefix[..]).unwrap_or_default()) {
            let file = prefix.len()..prefix.len() + script.len();
            let is_named = origin.names(file.end);
            if !is_named && !fastcgi.may_run(script) {
                continue;
            }
            let presence = match self.search {
                Some(search) => {
                    search
                        .script(&script[1..], fastcgi.resolve_root, self.client)
                        .await?
                }
                None => Presence::Found(None),
            };
            let real_root = match presence {
                Presence::Found(real_root) => real_root,
                Presence::Folder => continue,
                Presence::PastFile if origin == Origin::Own => return Ok(Some(Choice::Refusal)),
                Presence::PastFile | Presence::Nothing => break,
            };
            let (name, path_info) = path.split_at(file.end);
            let (router, request) = (self.at.router, self.request);
            let routed_paths = match router.has_routes() {
                true => (self.settings).routed_paths(name, path_info, self.asked_path()),
                false => Vec::new(),
            };
            if (routed_paths.iter()).any(|url| router.hides_a_reading(url, request)) {
                return Ok(Some(Choice::Refusal));
            } else if !origin.fixes(file.end) && router.hides(name, request) {
                break;
            }
            return Ok(Some(Choice::Script(Script {
                path: path.to_vec(),
                file,
                real_root,
                query: None,
                is_named,
                routed_paths,
            })));
        }
        Ok(None)
    }

    async fn file(
        &mut self,
        url: &str,
        origin: Origin,
        is_index: bool,
    ) -> io::Result<Option<Choice>> {
        let may_be_file = super::reads_files(self.request) && !url.ends_with('/');
        let Some(search) = self.search.filter(|_| may_be_file) else {
            return Ok(None);
        };
        let name = url.rsplit('/').next().unwrap_or_default();
        let is_unlikely = match (origin, is_index) {
            (Origin::Fallback(_), _) => false,
            (_, true) => self.settings.backend.is_some(),
            _ => self.settings.takes_misses() && !name.contains('.'),
        };
        let presence = search
            .file(url, is_unlikely, self.request, self.client)
            .await?;
        if origin == Origin::Own && !is_index {
            self.own_may_be_folder = matches!(presence, Presence::Folder);
        }
        Ok(match presence {
            Presence::Found(file) => Some(Choice::File {
                url: url.into(),
                file,
                is_named: origin.names(url.len()),
            }),
            _ => None,
        })
    }

    async fn folder(&mut self, url: &str, origin: Origin) -> io::Result<Option<Choice>> {
        if let Some(search) = self.search
            && search.kind(url, self.client).await? != EntryKind::Folder
        {
            return Ok(None);
        }
        let folder = format!("{}/", url.trim_end_matches('/'));
        let mut choice = None;
        for name in &self.settings.index {
            let url = folder.clone() + &percent_encode(name.as_bytes(), b"%?#");
            choice = match self.script(&url, origin).await? {
                // The folder itself is no `PATH_INFO`.
                Some(Choice::Script(it)) if it.file.end == it.path.len() => {
                    Some(Choice::Script(it))
                }
                _ => self.file(&url, origin, true).await?,
            };
            if choice.is_some() {
                break;
            }
        }
        let lists = self.settings.listing && self.search.is_some();
        if choice.is_none() && lists && super::reads_files(self.request) {
            choice = Some(Choice::Listing(folder));
        }
        // Its relative links need the slash. After a rewrite, they go by the client's path.
        let lacks_slash = !url.ends_with('/') && !self.asked_path().ends_with('/');
        Ok(
            choice.map(|choice| match origin == Origin::Own && lacks_slash {
                true => Choice::AddSlash,
                false => choice,
            }),
        )
    }
}

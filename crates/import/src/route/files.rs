//! `root`, `alias` and `try_files`.

use super::{Kind, Outcome, Result, Run, Stop};
use crate::condition::{Condition, is_possible};
use crate::document::{Settings, Value};
use crate::locations::{self, Match};
use crate::pattern::SEGMENT_END;
use crate::scope::Scope;
use crate::syntax::Directive;
use crate::text::{Part, Text};

/// The file that a request asks for.
pub struct Folder {
    pub root: String,
    /// Beneath the root.
    pub path: Text,
    /// The prefix that an `alias` replaces.
    alias: Option<String>,
}

impl Folder {
    pub fn file(&self) -> Text {
        Text::from(self.root.trim_end_matches('/')).join(&self.path)
    }
}

/// Follows a request that has no file. `None` is 404.
type Otherwise<'f, 'r, 'a> = &'f mut dyn FnMut(&mut Run<'r, 'a>) -> Result<Option<Outcome>>;

impl<'r, 'a> Run<'r, 'a> {
    pub(super) fn files(
        &mut self,
        scope: &Scope<'a>,
        tries: Option<&'a Directive>,
    ) -> Result<Outcome> {
        let at = tries.unwrap_or(scope.own());
        let words: Vec<_> = match tries {
            Some(tries) => tries.args.iter().map(String::as_str).collect(),
            None => vec!["$uri", "$uri/", "=404"],
        };
        let (last, entries) = words.split_last().ok_or_else(|| at.invalid())?;
        // A path that never is a file is the usual way into a named location.
        let entries: Vec<_> = entries
            .iter()
            .copied()
            .filter(|it| !["", "/dev/null"].contains(it))
            .collect();
        // The file that another location falls back on is taken to exist.
        let is_fallback = self.request.is_fallback
            && entries.first() == Some(&"$uri")
            && !self.request.uri.is("uri");
        let entries = if is_fallback { &entries[..1] } else { &entries };
        self.files_or(
            scope,
            entries,
            at,
            &mut |run| match last.strip_prefix('=') {
                _ if is_fallback => Ok(None),
                Some("404") => match run.handler(scope, 404) {
                    Some((page, target)) => run.hand_over(target, page).map(Some),
                    None => Ok(None),
                },
                Some(status) => Ok(Some(Outcome::reply(
                    status.parse().map_err(|_| at.invalid())?,
                ))),
                None => {
                    let target = run.expand(last, scope)?;
                    run.redirect_to(&target, at).map(Some)
                }
            },
        )
    }

    pub(super) fn files_or(
        &mut self,
        scope: &Scope<'a>,
        entries: &[&str],
        at: &Directive,
        otherwise: Otherwise<'_, 'r, 'a>,
    ) -> Result<Outcome> {
        let Some(folder) = self.folder(scope)?.filter(|_| !entries.is_empty()) else {
            return otherwise(self)?.map_or_else(|| self.respond(scope, Outcome::reply(404)), Ok);
        };
        let tries = self.entries(scope, entries, &folder, at)?;
        let folder_path = [Condition::path(self.patterns.starting("", ".*/$"))];
        let has_folders = entries.iter().any(|entry| entry.ends_with('/'))
            && (!self.request.uri.is("uri") || is_possible(&self.known, &folder_path));
        let mut own = Outcome::new(
            Kind::Files(folder.file()),
            Settings::one("root", folder.root.as_str()),
        );
        if has_folders {
            self.index(scope, &mut own.settings)?;
        }
        let mut own = self.respond(scope, own)?;
        let (request, rules) = (self.request.clone(), self.rules.clone());
        self.request.is_fallback = true;
        let next = otherwise(self)?;
        let mut outcome = match next {
            Some(next) if next.has_backend() => {
                // nginx's 405 for such a page keeps every write from the backend.
                let is_page =
                    |it: &&&str| it.starts_with('/') && it.contains(".htm") && !it.contains('$');
                if let Some(page) = entries.iter().find(is_page) {
                    let text = format!(
                        "{page} would keep only GET and HEAD from the backend; take it out, and use `reply` for maintenance"
                    );
                    return Err(at.problem(text).into());
                }
                self.before_backend(own, next, at)?
            }
            next => {
                self.fall_back(&mut own, next, &folder, at);
                own
            }
        };
        if outcome.settings.get("fallback").is_none() && !outcome.has_backend() {
            self.rules = rules;
        } else if !self.rules.admits_like(&rules) {
            self.notes
                .differs(at.problem("the rules of the fallback apply to these files too"));
        }
        self.request = request;
        self.index_scripts(scope, has_folders, &mut outcome, at)?;
        self.keep_indexed_folders_unlisted(scope, &mut outcome);
        self.write_entries(tries, &folder, &mut outcome);
        Ok(outcome)
    }

    /// `None` if nginx would look in a folder of its own, or beside the one of an `alias`.
    pub(super) fn folder(&mut self, scope: &Scope<'a>) -> Result<Option<Folder>> {
        let owner =
            scope.0.iter().rev().find_map(|block| {
                Some((*block, block.all("alias").chain(block.all("root")).last()?))
            });
        let Some((location, directive)) = owner else {
            return Ok(None);
        };
        let mut start = self.expand(directive.arg(0), scope)?;
        if start.head().is_empty() {
            return Err(directive
                .problem("a folder cannot start with a part of the request")
                .into());
        } else if !start.head().starts_with('/') {
            let text = "this path starts at the configuration's folder, not at nginx's --prefix";
            self.notes.differs(directive.problem(text));
            start = Text::from(self.server.context.path("").as_str()).join(&start);
        }
        let (kind, prefix) = locations::parse(location);
        let has_prefix = directive.name == "alias" && !matches!(kind, Match::Regex { .. });
        let is_folder = directive.name == "root" || (has_prefix && kind != Match::Exact);
        let mut root = start
            .as_literal()
            .filter(|_| is_folder)
            .map(|it| it.trim_end_matches('/'));
        let rest = match root {
            _ if directive.name == "root" => self.request.uri.clone(),
            // nginx would join `/img` and `/img../x` to the alias as text.
            Some(_) if !prefix.ends_with('/') && self.request.uri.is("uri") => {
                let segments = self.patterns.starting(prefix, SEGMENT_END);
                if !self.path_matches(&segments.source, directive)? {
                    return Ok(None);
                }
                Text::from("/").join(&Text::group(&segments, 1))
            }
            Some(_) if prefix.ends_with('/') && start.head().ends_with('/') => {
                Text::from("/").join(&self.tail(location, directive)?)
            }
            _ => {
                root = None;
                if has_prefix {
                    self.tail(location, directive)?
                } else {
                    Text::default()
                }
            }
        };
        // Otherwise the root is the deepest folder that does not depend on the request.
        let (root, between) = match root {
            Some(root) => (root, Text::default()),
            None => {
                let root = start.head().rsplit_once('/').unwrap_or_default().0;
                (root, start.strip_prefix(&root.into()).unwrap_or_default())
            }
        };
        Ok(Some(Folder {
            root: if root.is_empty() { "/" } else { root }.into(),
            path: self.checked(between.join(&rest), directive)?,
            alias: (directive.name == "alias").then(|| {
                if has_prefix {
                    prefix.into()
                } else {
                    String::new()
                }
            }),
        }))
    }

    /// As paths beneath the root.
    fn entries(
        &mut self,
        scope: &Scope<'a>,
        entries: &[&str],
        folder: &Folder,
        at: &Directive,
    ) -> Result<Vec<Text>> {
        let mut all = Vec::new();
        for entry in entries {
            let entry = self.expand(entry, scope)?;
            let path = match (entry.strip_prefix(&self.request.uri), &folder.alias) {
                (Some(rest), _)
                    if folder.path.as_literal().is_some_and(|it| it.ends_with('/'))
                        && rest == "/".into() =>
                {
                    continue;
                }
                (Some(rest), _) => folder.path.join(&rest),
                (None, Some(prefix)) => {
                    let rest = entry.strip_prefix(&prefix.as_str().into()).unwrap_or(entry);
                    Text::from(if rest.head().starts_with('/') {
                        ""
                    } else {
                        "/"
                    })
                    .join(&rest)
                }
                // What stands between the root and the request's path is part of nginx's root.
                (None, None) => {
                    let parts = folder.path.parts();
                    let between =
                        &parts[..parts.len().saturating_sub(self.request.uri.parts().len())];
                    between.iter().cloned().collect::<Text>().join(&entry)
                }
            };
            all.push(self.checked(path, at)?);
        }
        Ok(all)
    }

    fn write_entries(&self, mut tries: Vec<Text>, folder: &Folder, outcome: &mut Outcome) {
        let (path, fallback) = (
            Text::variable("uri"),
            outcome.settings.get("fallback").cloned(),
        );
        let is_default = |tries: &[Text]| tries == [path.clone(), path.join(&"/".into())];
        if let [Part::Literal(slash), Part::Group(tail, 1)] = folder.path.parts()
            && let Some(prefix) = tail
                .route_path()
                .filter(|_| slash == "/" && outcome.settings.get("rewrite").is_none())
        {
            let as_path = |it: &Text| match it.strip_prefix(&folder.path) {
                Some(rest) => path.join(&rest),
                None => Text::from(prefix.trim_end_matches('/')).join(it),
            };
            let tries: Vec<_> = tries.iter().map(as_path).collect();
            let tries = if is_default(&tries) {
                false.into()
            } else {
                Value::list(tries)
            };
            let mut short = Settings::one("try_files", tries).and("strip_prefix", false);
            if let Some(Value::Template(fallback)) = &fallback {
                short.set("fallback", as_path(fallback));
            }
            outcome.at_path = Some((prefix.into(), short));
        } else if outcome
            .settings
            .get("rewrite")
            .is_some_and(|it| matches!(it, Value::Table(it) if it.get("to").is_some()))
        {
            // In `try_files`, the path would be the rewritten one.
            let whole = Part::Group(self.patterns.starting("", "(.*)"), 1);
            let original = |part: &Part| {
                if [part.clone()] == path.parts() {
                    whole.clone()
                } else {
                    part.clone()
                }
            };
            tries = tries
                .iter()
                .map(|it| it.parts().iter().map(original).collect())
                .collect();
            outcome.at_path = None;
        }
        outcome.settings.remove("try_files");
        if !is_default(&tries) {
            outcome.settings.set("try_files", Value::list(tries));
        }
        outcome.settings.set("strip_prefix", false);
    }

    /// A folder that the request's path is known to be in.
    pub(super) fn folder_prefix(&self) -> String {
        let known = self
            .known
            .iter()
            .filter(|it| it.matches && it.pattern.prefix.starts_with('/'));
        let longest = known
            .map(|it| it.pattern.prefix.as_str())
            .max_by_key(|it| it.len())
            .unwrap_or("/");
        longest[..=longest.rfind('/').unwrap_or_default()].into()
    }

    /// One route has one set of headers, so it gets those of both, but for the files' lifetimes.
    pub(super) fn before_backend(
        &self,
        mut files: Outcome,
        mut backend: Outcome,
        at: &Directive,
    ) -> Result<Outcome> {
        let root = backend.settings.get("root");
        if root.is_some() && root != files.settings.get("root") {
            return Err(at
                .problem("the fallback has another root, and a route has one")
                .into());
        }
        let mut headers = files.settings.take("response_headers");
        headers
            .0
            .retain(|key, value| backend.settings.0.get(key) != Some(value));
        let is_lifetime = |key: &Vec<String>| {
            key.last().is_some_and(|it| {
                ["cache-control", "expires"].contains(&it.to_ascii_lowercase().as_str())
            })
        };
        if headers.0.extract_if(.., |key, _| is_lifetime(key)).count() > 0 {
            let text =
                "the files' Cache-Control: it would also let the backend's answers be cached";
            self.notes.missing(at.problem(text));
        }
        if !headers.0.is_empty() {
            self.notes
                .differs(at.problem("the files and the backend get each other's response headers"));
        }
        // The backend's location says whether its answers may be compressed.
        files.settings.remove("compress");
        files.settings.extend(headers);
        files.settings.extend(backend.settings);
        backend.settings = files.settings;
        Ok(backend)
    }

    fn fall_back(&self, own: &mut Outcome, next: Option<Outcome>, folder: &Folder, at: &Directive) {
        let Some(mut next) = next.filter(|it| it.kind != Kind::Reply(404)) else {
            return;
        };
        let root = Text::from(folder.root.trim_end_matches('/'));
        let file = if let Kind::Files(file) = &next.kind {
            file.strip_prefix(&root)
        } else {
            None
        };
        let Some(file) = file.filter(|it| it.head().starts_with('/')) else {
            let text = "a path that has no file gets 404: a fallback is a backend, or a file under the same root";
            return self.notes.missing(at.problem(text));
        };
        own.settings.set("fallback", file);
        if next.settings.take("response_headers") != own.settings.clone().take("response_headers") {
            self.notes.differs(at.problem(
                "the fallback gets this location's response headers, not those of its own",
            ));
        }
    }

    /// Follows a request for `path`, which leaves the run as it was if it does not end in FastCGI.
    pub(super) fn probe(&mut self, path: &str, at: &Directive) -> Result<Option<Outcome>> {
        let (request, rules) = (self.request.clone(), self.rules.clone());
        self.request.is_fallback = true;
        let outcome = self.redirect_to(
            &Text::from(path)
                .join(&"?".into())
                .join(&Text::variable("args")),
            at,
        );
        self.request = request;
        match outcome {
            Ok(outcome) if outcome.kind == Kind::FastCgi => return Ok(Some(outcome)),
            Err(Stop::Fork(test)) => return Err(Stop::Fork(test)),
            _ => self.rules = rules,
        }
        Ok(None)
    }
}

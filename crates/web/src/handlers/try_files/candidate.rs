//! An entry of `try_files`, or a `fallback`.

use crate::variables::Variables;
use anyhow::{Result, anyhow, bail};
use manyshake_http::path;
use manyshake_template::{Part, Template, UrlTemplate, Variable, percent_encode};
use std::borrow::Cow;
use std::fmt;

/// A path at which a request may find its file.
pub struct Candidate {
    text: String,
    source: Source,
    /// It is written with a slash at its end.
    pub(super) is_folder: bool,
    /// Its path up to the first variable, normalised.
    pub(super) fixed_start: Vec<u8>,
}

enum Source {
    /// The request's own path.
    Own,
    Fixed(String),
    /// With the prefix that goes before it.
    Template(String, Box<UrlTemplate>),
}

impl Candidate {
    /// `template` is a value of `setting`, for a root that stands for `prefix`.
    pub fn new(setting: &str, template: &Template, prefix: &[u8]) -> Result<Self> {
        let wrong = || {
            anyhow!(
                "give `{setting}` a path such as \"/index.html\" or \"${{request.path}}.html\", not \"{template}\""
            )
        };
        let url = UrlTemplate::new(template).map_err(|_| wrong())?;
        let is_text =
            |part: &Part, test: fn(&str) -> bool| matches!(part, Part::Text(it) if test(it));
        let (parts, path) = (template.parts(), url.path().parts());
        let has_dots = |text: &str| text.split('/').skip(1).any(|name| name == "..");
        if !url.is_local() || url.has_fragment() || path.iter().any(|it| is_text(it, has_dots)) {
            return Err(wrong());
        } else if setting == "try_files"
            && parts.iter().any(|it| is_text(it, |it| it.contains('?')))
        {
            bail!("an entry of `try_files` has no query; give that to `fallback`");
        }
        let is_own = |part: &Part| {
            use Variable::{RequestPath, RequestUrlPath};
            matches!(
                part,
                Part::Variable {
                    variable: RequestPath | RequestUrlPath,
                    ..
                }
            )
        };
        let has_prefix = path.first().is_some_and(|first| match first {
            Part::Text(text) => path::strip_prefix(text.as_bytes(), prefix).is_some(),
            _ => is_own(first),
        });
        let before = percent_encode(if has_prefix { b"" } else { prefix }, b"%?#");
        let is_folder = (path.last()).is_some_and(|last| is_text(last, |it| it.ends_with('/')));
        let fixed = url
            .path()
            .as_literal()
            .filter(|_| !template.to_string().contains('?'));
        let fixed_start = match path.first() {
            Some(Part::Text(text)) => path::normalize((before.clone() + text).as_bytes()).into(),
            _ => Vec::new(),
        };
        let source = match (parts, fixed) {
            (_, Some(fixed)) => Source::Fixed(before + fixed),
            ([first], _) if is_own(first) => Source::Own,
            ([first, Part::Text(slash)], _) if is_own(first) && slash == "/" => Source::Own,
            _ => Source::Template(before, url.into()),
        };
        Ok(Self {
            text: template.to_string(),
            source,
            is_folder,
            fixed_start,
        })
    }

    /// Those that are tried by default: the request's path as a file, and as a folder.
    pub fn defaults() -> Vec<Self> {
        let own = |is_folder| Self {
            text: String::new(),
            source: Source::Own,
            is_folder,
            fixed_start: Vec::new(),
        };
        vec![own(false), own(true)]
    }

    /// So many bytes at the start of a path that it leads to come from no variable.
    pub(super) fn fixed_len(&self) -> usize {
        match self.source {
            Source::Fixed(_) => usize::MAX,
            _ => self.fixed_start.len(),
        }
    }

    pub(super) fn is_own(&self) -> bool {
        matches!(self.source, Source::Own)
    }

    /// Its path, as a request would have it, and any query. `None` if a value makes no path.
    pub(super) fn render<'a>(
        &'a self,
        path: &'a str,
        variables: &Variables<'_>,
    ) -> Option<Cow<'a, str>> {
        match &self.source {
            Source::Own => match path::normalize_encoded(path.as_bytes()) {
                Cow::Borrowed(_) => Some(path.into()),
                Cow::Owned(normal) => String::from_utf8(normal).ok().map(Cow::Owned),
            },
            Source::Fixed(url) => Some(url.into()),
            Source::Template(before, template) => {
                let url = template.render(&variables.rewritten(), "", None)?;
                Some([&before[..], &url].concat().into())
            }
        }
    }
}

/// As it was written. Empty for a default.
impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

//! Which scripts a FastCGI backend may run, and what it is told of a request (RFC 3875, section 4).

use super::files::is_served;
use crate::variables::Variables;
use manyshake_http::fastcgi::Params;
use manyshake_template::{Place, Template, Values, Variable};
use std::hash::BuildHasher;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// A route's `fastcgi`.
#[allow(missing_docs, reason = "named as in the manual")]
pub struct FastCgi {
    pub extensions: Vec<String>,
    /// Normalised. `None` is all.
    pub scripts: Option<Vec<Vec<u8>>>,
    pub params: Vec<(String, Template)>,
    /// As the backend sees it.
    pub root: PathBuf,
    pub resolve_root: bool,
    pub keep_alive: bool,
}

/// A script that is to run.
pub struct Script {
    /// Normalised: the route's prefix, the script's path from the root, and any `PATH_INFO`.
    pub path: Vec<u8>,
    /// The second of those.
    pub file: Range<usize>,
    pub real_root: Option<Rc<Path>>,
    /// In place of the request's.
    pub query: Option<String>,
    /// The route's `fallback` names it.
    pub is_named: bool,
    /// The paths that a front controller may take the request for, with their escapes.
    pub routed_paths: Vec<String>,
}

impl Script {
    /// The path at which it would be asked for by itself.
    pub fn name(&self) -> &[u8] {
        &self.path[..self.file.end]
    }
}

impl FastCgi {
    /// Whether a file of this name is a script.
    pub fn is_script(&self, name: &[u8]) -> bool {
        (self.extensions.iter()).any(|extension| name.ends_with(extension.as_bytes()))
    }

    /// The starts of the normalised `path` that may be a script, the shortest first.
    pub(super) fn scripts_in<'a>(&self, path: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let rest = path.strip_prefix(b"/").filter(|_| !path.contains(&0));
        let names = rest.unwrap_or_default().split(|&byte| byte == b'/');
        let mut end = 0;
        (names.take_while(|name| is_served(name))).filter_map(move |name| {
            end += 1 + name.len();
            self.is_script(name).then(|| &path[..end])
        })
    }

    /// By `scripts`.
    pub(super) fn may_run(&self, script: &[u8]) -> bool {
        let has = |allowed: &Vec<u8>| match self.is_script(allowed) {
            true => script == allowed,
            false => (script.strip_prefix(&allowed[..]))
                .is_some_and(|rest| allowed.ends_with(b"/") || rest.starts_with(b"/")),
        };
        (self.scripts.as_ref()).is_none_or(|scripts| scripts.iter().any(has))
    }

    /// `is_secure` if the client has used HTTPS.
    pub(super) fn params(
        &self,
        script: &Script,
        variables: &Variables<'_>,
        is_secure: bool,
    ) -> Box<Params> {
        let mut params = Box::new(Params::new(self.keep_alive));
        let mut value = Vec::with_capacity(64);
        for (name, template) in &self.params {
            value.clear();
            template.render(variables, Place::Parameter, &mut value);
            params.push(name, &[&value]);
        }
        params.fix();
        if let Some(query) = &script.query {
            params.push("QUERY_STRING", &[query.as_bytes()]);
            params.fix();
        }
        let root = script.real_root.as_deref().unwrap_or(&self.root);
        let root = root.as_os_str().as_bytes();
        let file = [
            root.strip_suffix(b"/").unwrap_or(root),
            &script.path[script.file.clone()],
        ];
        params.script_id = rustc_hash::FxBuildHasher.hash_one(file);
        params.push("SCRIPT_FILENAME", &file);
        params.push("SCRIPT_NAME", &[script.name()]);
        // With no `PATH_TRANSLATED`, which PHP runs in the script's place if `cgi.fix_pathinfo` is 0.
        if let path_info @ [_, ..] = &script.path[script.file.end..] {
            params.push("PATH_INFO", &[path_info]);
        }
        params.push("DOCUMENT_ROOT", &[root]);
        params.push("DOCUMENT_URI", &[&script.path]);
        let raw_target = variables.request.raw_target.as_deref();
        let target = raw_target.unwrap_or(variables.target.as_bytes());
        params.push("REQUEST_URI", &[target]);
        let scheme = if is_secure { "https" } else { "http" };
        params.push("REQUEST_SCHEME", &[scheme.as_bytes()]);
        if is_secure {
            params.push("HTTPS", &[b"on"]);
        }
        for (name, variable) in [
            ("REMOTE_ADDR", Variable::ClientAddress),
            ("REMOTE_PORT", Variable::ClientPort),
            ("REMOTE_USER", Variable::ClientUser),
            ("SERVER_NAME", Variable::ServerName),
            ("SERVER_PORT", Variable::ServerPort),
        ] {
            value.clear();
            variables.write(&variable, &mut value);
            if !value.is_empty() {
                params.push(name, &[&value]);
            }
        }
        params.push("SERVER_SOFTWARE", &[b"manyshake"]);
        // php-cgi runs nothing without it.
        params.push("REDIRECT_STATUS", &[b"200"]);
        params
    }
}

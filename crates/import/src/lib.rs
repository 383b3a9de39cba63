//! Translates nginx's configuration into ours.
//!
//! `syntax` and `include` make one tree of the files. For each `server`, `route` follows a request
//! through nginx's phases, and forks wherever the answer depends on the request. That gives a list
//! of which the first match wins, and `layout` arranges it as routes that mean the same.
//!
//! Whatever is not understood closes the requests that it could guard.

#![forbid(unsafe_code)]

mod addresses;
mod condition;
mod directives;
mod document;
mod http;
mod include;
mod layout;
mod locations;
mod log;
mod notes;
mod pattern;
mod pcre;
mod route;
mod scope;
mod site;
mod stream;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod upstream;

pub use notes::{Note, Problem, Severity};

use document::Document;
use include::Loader;
use notes::Notes;
use std::path::Path;

/// A configuration of ours, and what its reader should know.
pub struct Import {
    /// It parses.
    pub toml: String,
    /// The least severe first.
    pub notes: Vec<Note>,
}

/// Reads `path` and the files that it includes.
pub fn nginx(path: &Path) -> Result<Import, Problem> {
    translate(Loader::from_disk(path)?)
}

/// Reads no file, so includes are found only if `bytes` are the output of `nginx -T`.
pub fn nginx_text(name: &Path, bytes: &[u8]) -> Result<Import, Problem> {
    translate(Loader::from_bytes(name, bytes))
}

fn translate(mut loader: Loader) -> Result<Import, Problem> {
    let notes = Notes::default();
    let main = loader.load(&notes)?;
    let context = scope::Context::new(&main, loader.prefix(), &notes);
    let mut document = Document::default();
    let mut trust = site::Trust::default();
    let mut sites = http::translate(&context, &mut trust, &mut document.settings);
    sites.extend(stream::translate(&context, &trust));
    trust.write(&mut document.settings);
    document.sites = site::arrange(sites, &notes);
    if document.sites.is_empty() {
        let errors = notes.take().into_iter();
        let mut errors = errors.filter(|note| note.severity == Severity::Error);
        let none =
            "has no `server` block; give nginx.conf, a site's file or the output of nginx -T";
        return Err(errors
            .next()
            .map_or(main.problem(none), |note| note.problem));
    }
    let toml = document.to_string();
    let refused = |why| main.problem(format!("manyshake refuses its translation: {why}"));
    document::check(&toml).map_err(refused)?;
    let notes = notes.take();
    Ok(Import { toml, notes })
}

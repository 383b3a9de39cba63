//! What can go wrong with the store, and with an order.

use std::io;
use std::path::{Path, PathBuf};

/// A fault of the store. None quotes a file's contents.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum StoreError {
    #[error("cannot use {}: {error}", path.display())]
    Io { path: PathBuf, error: io::Error },
    #[error("{} is damaged: {why}", path.display())]
    Damaged { path: PathBuf, why: &'static str },
    #[error(
        "{} has format {format}, which a newer manyshake wrote; run that one, or choose another \
         `store`",
        path.display()
    )]
    Newer { path: PathBuf, format: u64 },
    #[error(
        "{} holds other files, and no `format` file of ours; give `store` a folder of its own",
        path.display()
    )]
    Foreign { path: PathBuf },
}

impl StoreError {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Io {
            path: path.into(),
            error,
        }
    }
}

/// Why an attempt failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{}", printable(.0))]
    Acme(#[from] instant_acme::Error),
    #[error("cannot make a key or a request: {0}")]
    Key(#[from] rcgen::Error),
    /// The order can never end in a certificate.
    #[error("{}", printable(.0))]
    Dead(String),
    #[error("the authority has not finished with the order yet")]
    Slow,
}

impl Error {
    /// Whether the authority reported the problem `kind` (RFC 8555, section 6.7).
    pub(crate) fn is_problem(&self, kind: &str) -> bool {
        let Self::Acme(instant_acme::Error::Api(problem)) = self else {
            return false;
        };
        let urn = problem.r#type.as_deref().unwrap_or_default();
        urn.strip_prefix("urn:ietf:params:acme:error:") == Some(kind)
    }
}

/// The authority's words go into the log, where they must take one line of bounded length.
fn printable(text: impl ToString) -> String {
    let blank = |letter: char| if letter.is_control() { ' ' } else { letter };
    let text = text.to_string().replace("API error", "the authority says");
    text.chars().take(1000).map(blank).collect()
}

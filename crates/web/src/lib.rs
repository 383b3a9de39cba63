//! What happens to a request, whichever version of HTTP brought it.
//!
//! ```text
//! site ─► router ─► access ─► script ─► rewrite ─► access again ─► handler ─► filters ─► log
//!                                                                     │
//!                                                     proxy | files | redirect | reply
//! ```
//!
//! An [`HttpConnection`] finds the site and its [`Route`], which holds only the steps that it uses.

#![forbid(unsafe_code)]

mod access;
mod blocking;
mod connection;
mod context;
mod destination;
mod explain;
mod filters;
mod handlers;
mod headers;
mod https_redirect;
mod internal_redirect;
mod log;
mod rewrite;
mod route;
mod router;
mod scope;
mod script;
mod server;
mod spool;
mod subrequest;
mod variables;

pub use access::{
    AccessRules, AddressSet, BasicAuth, ForwardAuth, HashKind, PasswordFile, PasswordHash,
    RateLimiter, SignIn,
};
pub use connection::{HttpConnection, SiteRef};
pub use context::{HttpSettings, RequestTimeouts, RouteTimeouts};
pub use destination::Destination;
pub use explain::Explanation;
pub use filters::compression::{CompressionSettings, MediaTypes, free_spare_encoders};
pub use filters::error_pages::{ErrorPage, ErrorPages};
pub use handlers::RouteHandler;
pub use handlers::fastcgi::FastCgi;
pub use handlers::files::encoding::ContentCoding;
pub use handlers::files::{ByteRange, FilePath, FileServer, SecretFiles};
pub use handlers::proxy::{Buffering, parse_grpc_timeout};
pub use handlers::redirect::Redirect;
pub use handlers::reply::FixedReply;
pub use handlers::try_files::{Candidate, TryFiles};
pub use headers::{CookieFlags, CopiedHeaders, HeaderEdits, HeaderPolicy};
pub use rewrite::{BadTarget, Rewrite};
pub use route::Route;
pub use router::HttpRouter;
pub use scope::{Condition, Conditions, RouteScope, Subject};
pub use script::{RouteScript, ScriptSettings};
pub use server::{HttpServer, HttpSites, ListenerSites};
pub use spool::SpoolSettings;

/// The protocols that an HTTP site offers, the preferred one first.
pub const ALPN: [&str; 4] = ["h3", "h2", "http/1.1", "http/1.0"];

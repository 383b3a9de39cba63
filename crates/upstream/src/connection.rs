//! A connection to a backend that takes requests: HTTP/1.1, HTTP/2 or FastCGI.

use crate::fastcgi::FastCgiConnection;
use manyshake_http::{Error, Origin, Request, h1, h2};
use std::cell::Cell;
use std::rc::Rc;

/// A connection that can take a request.
pub(crate) enum BackendConnection {
    H1(Box<Http1Connection>),
    H2(Rc<h2::Connection>),
    FastCgi(Box<FastCgiConnection>),
}

pub(crate) struct Http1Connection {
    pub(crate) http: h1::Connection,
    /// Shared with its [`crate::stream::BackendStream`].
    pub(crate) resets: Rc<Cell<bool>>,
    /// Likewise.
    pub(crate) may_batch: Rc<Cell<bool>>,
    pub(crate) is_new: bool,
}

impl Http1Connection {
    /// Unless it gets another request, it ends with a reset, as HAProxy's do. Whoever sends the
    /// first FIN cannot use its port for a minute.
    pub(crate) fn skip_time_wait(&self) {
        self.resets.set(true);
    }
}

impl BackendConnection {
    pub(crate) fn is_reusable(&mut self) -> bool {
        match self {
            Self::H1(connection) => connection.http.is_reusable(),
            Self::H2(connection) => connection.is_open(),
            Self::FastCgi(connection) => connection.cgi.is_reusable(),
        }
    }

    pub(crate) fn start(self, request: &Request) -> Result<ActiveRequest, Error> {
        match self {
            Self::H1(mut connection) => {
                connection.resets.set(false);
                let is_new = std::mem::take(&mut connection.is_new);
                connection.may_batch.set(may_batch(request, is_new));
                connection.http.start(request);
                Ok(ActiveRequest::H1(connection))
            }
            Self::H2(connection) => {
                let stream = Box::new(connection.start(request)?);
                Ok(ActiveRequest::H2(stream, connection))
            }
            Self::FastCgi(mut connection) => {
                connection.start(request)?;
                Ok(ActiveRequest::FastCgi(connection))
            }
        }
    }
}

/// Any other request is sent again only if its write is known to have failed.
pub(crate) fn may_batch(request: &Request, is_connection_new: bool) -> bool {
    !is_connection_new && request.is_repeatable() && request.upgrade.is_none()
}

/// A request under way, with its connection.
pub(crate) enum ActiveRequest {
    H1(Box<Http1Connection>),
    H2(Box<h2::Stream>, Rc<h2::Connection>),
    FastCgi(Box<FastCgiConnection>),
}

impl ActiveRequest {
    pub(crate) fn finish(self) -> BackendConnection {
        match self {
            Self::H1(connection) => BackendConnection::H1(connection),
            Self::H2(_, connection) => BackendConnection::H2(connection),
            Self::FastCgi(connection) => BackendConnection::FastCgi(connection),
        }
    }

    /// Whether part of a head has come, on a connection of its own.
    pub(crate) fn has_heard(&self) -> bool {
        match self {
            Self::H1(connection) => connection.http.has_heard(),
            Self::H2(..) => false,
            Self::FastCgi(connection) => connection.cgi.has_heard(),
        }
    }

    pub(crate) fn origin(&mut self) -> &mut dyn Origin {
        match self {
            Self::H1(connection) => &mut connection.http,
            Self::H2(stream, _) => &mut **stream,
            Self::FastCgi(connection) => &mut connection.cgi,
        }
    }
}

//! `error_pages`: the operator's pages, in place of the text of the errors that we make.

use super::Filter;
use crate::handlers::files::media_type::type_of;
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use manyshake_http::{Cause, Piece, Request, Response};
use manyshake_keyfiles::Secret;
use manyshake_os::reader::{self, Kind};
use manyshake_upstream::is_grpc;
use std::borrow::Cow;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

const MAX_PAGE_BYTES: u64 = 4 << 20;

/// A file that `error_pages` names.
pub struct ErrorPage {
    media_type: Cow<'static, str>,
    body: Bytes,
}

impl ErrorPage {
    /// Reads all of it, so that it can be sent when the disk or the descriptors are what fails.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let is_file = matches!(reader::stat(path)?, Kind::File(..));
            ensure!(is_file, "it is not a file");
            let mut body = Vec::new();
            (reader::open(path)?.take(MAX_PAGE_BYTES + 1)).read_to_end(&mut body)?;
            ensure!(body.len() as u64 <= MAX_PAGE_BYTES, "it is over 4 MiB");
            ensure!(!Secret::may_be_in(&body), "it holds a private key");
            Ok(body.into())
        };
        let body =
            read().with_context(|| format!("cannot use the error page {}", path.display()))?;
        let media_type = type_of(path);
        Ok(Self { media_type, body })
    }
}

/// A route's `error_pages`.
#[derive(Default)]
pub struct ErrorPages {
    /// The first that has a status counts.
    pub pages: Vec<(RangeInclusive<u16>, Arc<ErrorPage>)>,
    /// The route's `reply` has a body of its own.
    pub keeps_fixed_reply: bool,
}

impl ErrorPages {
    /// `None` if no page can be sent for `request`. A gRPC client reads nothing but the status.
    pub(super) fn filter(&self, request: &Request) -> Option<ErrorPageFilter<'_>> {
        (!self.pages.is_empty() && !is_grpc(request)).then_some(ErrorPageFilter {
            pages: self,
            chosen: None,
        })
    }

    /// For an error that is made before the route's filters are set up.
    pub(crate) fn apply(&self, request: &Request, whole: (Response, Bytes)) -> (Response, Bytes) {
        let (mut head, mut body) = (whole.0, Piece::last(whole.1));
        if let Some(mut filter) = self.filter(request) {
            filter.response_head(&mut head);
            filter.response_body(&mut body);
        }
        (head, body.data)
    }
}

pub struct ErrorPageFilter<'a> {
    pages: &'a ErrorPages,
    chosen: Option<&'a ErrorPage>,
}

impl Filter for ErrorPageFilter<'_> {
    fn response_head(&mut self, response: &mut Response) {
        match response.cause {
            None | Some(Cause::ScriptReply) => return,
            Some(Cause::FixedReply) if self.pages.keeps_fixed_reply => return,
            Some(_) => {}
        }
        let mut pages = self.pages.pages.iter();
        if let Some((_, page)) = pages.find(|(statuses, _)| statuses.contains(&response.status)) {
            response.fields.remove("content-type");
            response.fields.push("Content-Type", &*page.media_type);
            (response.length, self.chosen) = (Some(page.body.len() as u64), Some(&**page));
        }
    }

    fn response_body(&mut self, piece: &mut Piece) {
        match self.chosen {
            Some(page) if piece.end.is_some() => piece.data = page.body.clone(),
            Some(_) => piece.data.clear(),
            None => {}
        }
    }
}

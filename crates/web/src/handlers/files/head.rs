//! The head of the response for a file.

use super::ByteRange;
use super::conditions::Validators;
use super::encoding::ContentCoding;
use bytes::Bytes;
use manyshake_http::{Fields, Method, Request, Response};
use manyshake_os::files::Stat;
use std::borrow::Cow;
use std::ops::Range;
use std::time::SystemTime;

pub type Whole = (Response, Bytes);

/// All that a head says of a file.
#[derive(PartialEq)]
pub struct FileInfo {
    pub stat: Stat,
    /// Of its contents, unless it is large.
    pub digest: Option<u64>,
    pub form: Representation,
    pub media_type: Cow<'static, str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Representation {
    Plain,
    /// A precompressed copy, sent as it is.
    Encoded(ContentCoding),
    /// A `.gz`, to be unpacked.
    Decoded,
}

impl FileInfo {
    /// The head for `request` and the bytes that go with it, or else a refusal.
    pub fn head(&self, request: &Request) -> Result<(Response, Range<u64>), Box<Whole>> {
        let (validators, size) = (self.validators(), self.stat.size);
        match validators.unmet(&request.fields) {
            Some(304) => return Ok((with_validators(304, &validators), 0..0)),
            Some(status) => return Err(Response::plain(status, None).into()),
            None => {}
        }
        let mut head = self.whole_head(&validators);
        // Only GET has ranges (RFC 9110, section 14.2).
        let has_ranges = request.method == Method::GET && self.form != Representation::Decoded;
        let range = (request.fields.joined("range", ","))
            .filter(|_| has_ranges && validators.allows_range(&request.fields));
        match range.map_or(ByteRange::All, |range| ByteRange::of(&range, size)) {
            ByteRange::All => Ok((head, 0..size)),
            ByteRange::Part(part) => {
                (head.status, head.length) = (206, Some(part.end - part.start));
                let range = format!("bytes {}-{}/{size}", part.start, part.end - 1);
                head.fields.push("Content-Range", range);
                Ok((head, part))
            }
            ByteRange::Outside => {
                Err(plain_with(416, "Content-Range", format!("bytes */{size}").as_bytes()).into())
            }
        }
    }

    /// The head for every request that is not [`is_conditional`], once time cannot change that.
    pub fn final_head(&self) -> Option<Response> {
        let validators = Some(self.validators()).filter(|it| it.is_date_strong)?;
        let mut head = self.whole_head(&validators);
        head.fields.prepare();
        Some(head)
    }

    fn validators(&self) -> Validators {
        // It tells the entity tags of a file's forms apart (RFC 9110, section 8.8.3.3).
        let form = match self.form {
            Representation::Plain => None,
            Representation::Encoded(coding) => Some(coding.name()),
            Representation::Decoded => Some("gunzip"),
        };
        Validators::new(&self.stat, self.digest, form, SystemTime::now())
    }

    fn whole_head(&self, validators: &Validators) -> Response {
        let mut head = with_validators(200, validators);
        head.fields.push("Content-Type", self.media_type.as_bytes());
        if let Representation::Encoded(coding) = self.form {
            head.fields.push("Content-Encoding", coding.name());
        }
        head.length = (self.form != Representation::Decoded).then_some(self.stat.size);
        (head.fields).push("Accept-Ranges", head.length.map_or("none", |_| "bytes"));
        head
    }
}

/// Whether a request may get less than the whole file.
pub fn is_conditional(fields: &Fields) -> bool {
    fields.iter().any(|(name, _)| {
        matches!(name, [b'i' | b'I', b'f' | b'F', b'-', ..]) || name.eq_ignore_ascii_case(b"range")
    })
}

fn with_validators(status: u16, validators: &Validators) -> Response {
    let mut head = Response::new(status);
    head.fields.push("ETag", &validators.etag);
    head.fields
        .push("Last-Modified", validators.last_modified());
    // Always, since to know that no other client gets another form would take three lookups.
    head.fields.push("Vary", "Accept-Encoding");
    head
}

pub fn plain_with(status: u16, name: &str, value: &[u8]) -> Whole {
    let (mut response, body) = Response::plain(status, None);
    response.fields.push(name, value);
    (response, body)
}

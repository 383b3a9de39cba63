//! Between our model and the payload of a HEADERS frame (RFC 9114, sections 4.2 and 4.3). No I/O.

use super::{Code, frame, qpack};
use crate::field_section::{FieldError, RequestBuilder, TrailersBuilder};
use crate::fields::FieldCoding;
use crate::{Fields, Request, Response, Version};

/// Why a request goes no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestError {
    /// It is answered with this.
    Status(u16),
    /// Its stream is reset.
    Stream(Code),
    /// The connection is closed.
    Connection(Code),
}

pub(super) const MALFORMED: RequestError = RequestError::Stream(Code::MessageError);

/// The head of a request, whose length is unknown unless it gives one. `limit` is on its size.
pub fn request(section: &[u8], limit: usize) -> Result<Box<Request>, RequestError> {
    let mut head = RequestBuilder::new((section.len() / 24).min(32), limit);
    qpack::decode(section, |name, value| head.add(name, value))
        .map_err(RequestError::Connection)?;
    match head.finish(Version::Http3) {
        Some(request) => request.map_err(|refused| RequestError::Status(refused.status)),
        None => Err(MALFORMED),
    }
}

/// The end-to-end fields among the trailers of a request.
pub fn trailers(section: &[u8], limit: usize) -> Result<Fields, RequestError> {
    let mut trailers = TrailersBuilder::new(limit);
    qpack::decode(section, |name, value| trailers.add(name, value))
        .map_err(RequestError::Connection)?;
    trailers.finish().map_err(|error| match error {
        FieldError::TooLarge => RequestError::Status(431),
        FieldError::Malformed => MALFORMED,
    })
}

/// Appends a HEADERS frame.
pub(super) fn put_response(response: &Response, out: &mut Vec<u8>) {
    frame::put(frame::HEADERS, out, |out| {
        out.extend(qpack::PREFIX);
        qpack::encode_status(response.status, out);
        put_fields(&response.fields, out);
        if let Some(len) = response.content_length() {
            qpack::encode_length(len, out);
        }
    });
}

/// Appends a HEADERS frame.
pub(super) fn put_trailers(trailers: &Fields, out: &mut Vec<u8>) {
    frame::put(frame::HEADERS, out, |out| {
        out.extend(qpack::PREFIX);
        put_fields(trailers, out);
    });
}

fn put_fields(fields: &Fields, out: &mut Vec<u8>) {
    let others = fields.put_prepared(FieldCoding::Qpack, qpack::encode, out);
    others.for_each(|(name, value)| qpack::encode(name, value, out));
}

//! Between our model and the types of the `http` crate, in which `h2` speaks to backends.

use crate::fields::{USUAL_FIELD_LEN, is_per_hop, parse_length};
use crate::{Error, Fields, Request, Response, Version, target};
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, TE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, response};

pub(super) fn request_out(
    request: &Request,
    scheme: &'static str,
) -> Result<http::Request<()>, Error> {
    let uri = Uri::builder()
        .scheme(scheme)
        .authority(request.host.as_str())
        .path_and_query(&*target::for_uri(&request.target));
    let mut out = http::Request::new(());
    *out.uri_mut() = uri.build().map_err(|_| Error::Malformed("target"))?;
    *out.method_mut() = request.method.clone();
    *out.headers_mut() = header_map(&request.fields)?;
    if let Some(len) = request.content_length() {
        out.headers_mut().insert(CONTENT_LENGTH, len.into());
    }
    if request.wants_trailers {
        out.headers_mut()
            .insert(TE, HeaderValue::from_static("trailers"));
    }
    Ok(out)
}

pub(super) fn response_in(parts: &response::Parts) -> Result<Response, Error> {
    // Section 8.6.
    if parts.status == StatusCode::SWITCHING_PROTOCOLS {
        return Err(Error::Malformed("status"));
    }
    Ok(Response {
        fields: fields(&parts.headers),
        length: content_length(&parts.headers)?,
        version: Version::Http2,
        ..Response::new(parts.status.as_u16())
    })
}

pub(super) fn fields(headers: &HeaderMap) -> Fields {
    let mut fields = Fields::with_capacity(headers.len(), headers.len() * USUAL_FIELD_LEN);
    for (name, value) in headers
        .iter()
        .filter(|(name, _)| !is_per_hop(name.as_ref()))
    {
        fields.push(name, value);
    }
    fields
}

pub(super) fn header_map(fields: &Fields) -> Result<HeaderMap, Error> {
    // One copy, which all the values share. There is room for a length and a TE.
    let lines = Bytes::copy_from_slice(fields.as_lines());
    let mut headers =
        HeaderMap::try_with_capacity(fields.len() + 2).map_err(|_| Error::TooLarge)?;
    let mut start = 0;
    for (name, value) in fields.iter() {
        let value_start = start + name.len() + ": ".len();
        start = value_start + value.len() + "\r\n".len();
        let value =
            HeaderValue::from_maybe_shared(lines.slice(value_start..value_start + value.len()));
        let (Ok(name), Ok(mut value)) = (HeaderName::from_bytes(name), value) else {
            return Err(Error::Malformed("field"));
        };
        value.set_sensitive(!is_harmless(name.as_str()));
        headers
            .try_append(name, value)
            .map_err(|_| Error::TooLarge)?;
    }
    Ok(headers)
}

/// Whether HPACK may index a field. Many clients share a connection to a backend, and one could
/// test guesses at the secrets of another (RFC 7541, section 7.1).
fn is_harmless(name: &str) -> bool {
    const PREFIXES: [&str; 5] = [
        "accept",
        "content-",
        "sec-ch-",
        "sec-fetch-",
        "grpc-accept-",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || matches!(
            name,
            "cache-control" | "priority" | "user-agent" | "via" | "x-forwarded-proto"
        )
}

/// `h2` has seen to it that repeated lengths agree.
fn content_length(headers: &HeaderMap) -> Result<Option<u64>, Error> {
    let parse =
        |value: &HeaderValue| parse_length(value.as_bytes()).ok_or(Error::Malformed("length"));
    headers.get(CONTENT_LENGTH).map(parse).transpose()
}

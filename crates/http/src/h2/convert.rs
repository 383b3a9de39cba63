//! Between our model and the types of the `http` crate, which `h2` speaks.

use crate::draft::Draft;
use crate::fields::{is_per_hop, parse_length};
use crate::{Error, Fields, Length, Refused, Request, Response, Version};
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, TE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, request, response};

pub(super) fn request_in(parts: request::Parts, has_ended: bool) -> Result<Request, Refused> {
    let mut draft = Draft::new(parts.headers.len());
    if let Some(authority) = parts.uri.authority() {
        draft.add(b"host", authority.as_str().as_bytes());
    }
    for (name, value) in &parts.headers {
        draft.add(name.as_ref(), value.as_bytes());
    }
    let target = parts
        .uri
        .path_and_query()
        .map_or("", |target| target.as_str());
    let mut request = draft
        .finish(parts.method.clone(), target, Version::Http2)
        .map_err(|status| Refused::of(status, Version::Http2, &parts.method, target))?;
    if has_ended && request.length == Length::Unknown {
        request.length = Length::Absent;
    }
    Ok(request)
}

pub(super) fn request_out(
    request: &Request,
    scheme: &'static str,
) -> Result<http::Request<()>, Error> {
    let uri = Uri::builder()
        .scheme(scheme)
        .authority(request.host.as_str())
        .path_and_query(request.target.as_str());
    let mut out = http::Request::new(());
    *out.uri_mut() = uri.build().map_err(|_| Error::Malformed("target"))?;
    *out.method_mut() = request.method.clone();
    *out.headers_mut() = header_map(&request.fields)?;
    if let Length::Known(len) = request.length {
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

pub(super) fn response_out(response: &Response) -> Result<http::Response<()>, Error> {
    let mut out = http::Response::new(());
    *out.status_mut() =
        StatusCode::from_u16(response.status).map_err(|_| Error::Malformed("status"))?;
    *out.headers_mut() = header_map(&response.fields)?;
    if let Some(len) = response.content_length() {
        out.headers_mut().insert(CONTENT_LENGTH, len.into());
    }
    Ok(out)
}

pub(super) fn fields(headers: &HeaderMap) -> Fields {
    const USUAL_FIELD_LEN: usize = 48;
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
        let (Ok(name), Ok(value)) = (HeaderName::from_bytes(name), value) else {
            return Err(Error::Malformed("field"));
        };
        headers
            .try_append(name, value)
            .map_err(|_| Error::TooLarge)?;
    }
    Ok(headers)
}

/// `h2` has seen to it that repeated lengths agree.
fn content_length(headers: &HeaderMap) -> Result<Option<u64>, Error> {
    let parse =
        |value: &HeaderValue| parse_length(value.as_bytes()).ok_or(Error::Malformed("length"));
    headers.get(CONTENT_LENGTH).map(parse).transpose()
}

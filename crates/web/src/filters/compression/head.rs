//! Whether a response is compressed, and what its head then says.

use super::CompressionSettings;
use crate::handlers::files::encoding::{AcceptEncoding, ContentCoding};
use manyshake_http::{Fields, Method, Request, Response};

/// Fields that vouch for the very bytes of a body (RFC 9530, RFC 3230 and RFC 1864).
const DIGESTS: [&str; 4] = ["content-digest", "repr-digest", "digest", "content-md5"];

/// What a request says of the compression of its response.
pub struct Negotiation {
    /// With its level.
    pub coding: Option<(ContentCoding, u8)>,
    is_head: bool,
    /// It asks about a copy with a weak entity tag, as a compressed one has.
    has_weak_tag: bool,
}

impl Negotiation {
    pub fn new(settings: &CompressionSettings, request: &Request) -> Self {
        let fields = &request.fields;
        let accepted = AcceptEncoding::new(fields);
        // Of several that weigh most, this finds the last.
        let offers = settings.codings.iter().copied().rev();
        let coding = offers
            .filter_map(|offer| Some((accepted.weight(offer.0)?, offer)))
            .max_by_key(|&(weight, _)| weight)
            .map(|(_, offer)| offer);
        Self {
            coding: coding.filter(|_| !lists(fields, "cache-control", "no-transform")),
            is_head: request.method == Method::HEAD,
            has_weak_tag: members(fields, "if-none-match").any(|tag| tag.starts_with(b"W/")),
        }
    }

    /// Returns whether the body is to be encoded. Otherwise `response` is ready to be sent.
    pub fn examine(&self, settings: &CompressionSettings, response: &mut Response) -> bool {
        let (status, fields) = (response.status, &mut response.fields);
        let is_compressible = match fields.get("content-type") {
            Some(media_type) => settings.types.contains(media_type),
            // It stands for a response that may be.
            None => status == 304,
        };
        if !is_compressible || matches!(status, ..200 | 204 | 205) || must_stay(fields) {
            return false;
        }
        vary(fields);
        let Some((coding, _)) = self.coding else {
            return false;
        };
        // A cache updates only the copy that has this tag (RFC 9111, section 4.3.4).
        if status == 304 && self.has_weak_tag {
            weaken_tag(fields);
            response.length = None;
        }
        // A range is of the bytes as they are (RFC 9110, section 14.1.2).
        if matches!(status, 206 | 304) || response.fields.get("content-range").is_some() {
            return false;
        }
        if self.is_head && (response.length).is_none_or(|len| len >= settings.min_bytes.max(1)) {
            mark_encoded(response, coding);
        }
        !self.is_head
    }
}

pub fn mark_encoded(head: &mut Response, coding: ContentCoding) {
    head.length = None;
    head.fields.remove("accept-ranges");
    weaken_tag(&mut head.fields);
    head.fields.push("Content-Encoding", coding.name());
}

/// For trailers, which a head need not announce.
pub fn without_digests(mut trailers: Fields) -> Fields {
    DIGESTS.iter().for_each(|name| trailers.remove(name));
    trailers
}

/// Whether a body is encoded already, or its sender relies on its bytes (RFC 9110, section 7.7).
fn must_stay(fields: &Fields) -> bool {
    let is_digest = |name: &[u8]| DIGESTS.iter().any(|it| is_token(name, it));
    let binds = |name| is_token(name, "content-encoding") || is_digest(name);
    fields.iter().any(|(name, _)| binds(name))
        || members(fields, "trailer").any(is_digest)
        || lists(fields, "cache-control", "no-transform")
}

/// In one field, since some caches read only one.
fn vary(fields: &mut Fields) {
    if lists(fields, "vary", "accept-encoding") || lists(fields, "vary", "*") {
        return;
    }
    match fields.joined("vary", ", ").filter(|it| !it.is_empty()) {
        Some(others) => {
            fields.remove("vary");
            fields.push("Vary", [&others[..], b", Accept-Encoding"].concat());
        }
        None => fields.push("Vary", "Accept-Encoding"),
    }
}

/// A strong tag promises the same bytes. A weak one still matches in `If-None-Match`, so a backend
/// recognises it (RFC 9110, section 13.1.2).
fn weaken_tag(fields: &mut Fields) {
    if let Some(tag) = fields.get("etag").filter(|tag| !tag.starts_with(b"W/")) {
        let weak = [b"W/", tag].concat();
        fields.remove("etag");
        fields.push("ETag", weak);
    }
}

fn lists(fields: &Fields, name: &str, token: &str) -> bool {
    members(fields, name).any(|member| is_token(member, token))
}

fn members<'a>(fields: &'a Fields, name: &str) -> impl Iterator<Item = &'a [u8]> {
    let lists = fields.values(name);
    lists.flat_map(|list| list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii))
}

fn is_token(text: &[u8], token: &str) -> bool {
    text.eq_ignore_ascii_case(token.as_bytes())
}

//! The parameters of a request (RFC 3875, section 4.1), as pairs (FastCGI 1.0, section 3.4).

use super::record::{MAX_CONTENT_LEN, PARAMS, RequestId};
use crate::fields::is_same;
use crate::{Error, Request};

/// What a request is sent with besides its own head.
#[derive(Clone, Debug)]
pub struct Params {
    pairs: Vec<u8>,
    /// The pairs within this many bytes replace any later ones of the same name.
    fixed: usize,
    /// Whether the connection may be used again.
    pub keep_alive: bool,
    /// Tells the script from others.
    pub script_id: u64,
}

impl Params {
    /// None yet.
    pub fn new(keep_alive: bool) -> Self {
        Self {
            pairs: Vec::with_capacity(1000),
            fixed: 0,
            keep_alive,
            script_id: 0,
        }
    }

    /// Adds one, unless its name has been [fixed](Self::fix). `value` is in parts.
    pub fn push(&mut self, name: impl AsRef<[u8]>, value: &[&[u8]]) {
        let (name, pairs) = (name.as_ref(), &mut self.pairs);
        if !each_pair(&pairs[..self.fixed]).any(|(fixed, ..)| fixed == name) {
            put_length(name.len(), pairs);
            put_length(value.iter().map(|part| part.len()).sum(), pairs);
            pairs.extend_from_slice(name);
            value.iter().for_each(|part| pairs.extend_from_slice(part));
        }
    }

    /// Each name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        each_pair(&self.pairs).map(|(name, value, _)| (name, value))
    }

    /// Has those so far replace any that follow, and those that the request itself would give.
    pub fn fix(&mut self) {
        self.fixed = self.pairs.len();
    }

    /// For a request that names its script by its path, as a health check does.
    fn by_path(request: &Request) -> Self {
        let mut params = Self::new(false);
        for name in ["SCRIPT_NAME", "SCRIPT_FILENAME"] {
            params.push(name, &[request.path().as_bytes()]);
        }
        params.push("REQUEST_URI", &[request.target_bytes()]);
        params
    }

    fn push_request(&mut self, request: &Request) {
        let target = request.target_bytes();
        let query = memchr::memchr(b'?', target).map_or(&[][..], |at| &target[at + 1..]);
        self.push("QUERY_STRING", &[query]);
        self.push("REQUEST_METHOD", &[request.method.as_str().as_bytes()]);
        self.push("SERVER_PROTOCOL", &[request.version.name().as_bytes()]);
        self.push("GATEWAY_INTERFACE", &[b"CGI/1.1"]);
        self.push("HTTP_HOST", &[request.host.as_bytes()]);
        // Empty if there is none, which is what applications know from other servers.
        let mut digits = itoa::Buffer::new();
        let length = (request.content_length()).map_or("", |len| digits.format(len));
        self.push("CONTENT_LENGTH", &[length.as_bytes()]);
        if !length.is_empty() {
            self.push("HTTP_CONTENT_LENGTH", &[length.as_bytes()]);
        }
        let content_type = request.fields.get("content-type").unwrap_or_default();
        self.push("CONTENT_TYPE", &[content_type]);
        self.push_fields(request);
    }

    /// Section 4.1.18. Fields of one name become one parameter.
    fn push_fields(&mut self, request: &Request) {
        let mut fields = Vec::with_capacity(request.fields.len());
        fields.extend(request.fields.iter().filter(|(name, _)| is_passed(name)));
        fields.sort_by(|(a, _), (b, _)| {
            let by_letters = || upper_case(a).cmp(upper_case(b));
            a.len().cmp(&b.len()).then_with(by_letters)
        });
        let mut name = Vec::with_capacity(48);
        for group in fields.chunk_by(|(a, _), (b, _)| a.eq_ignore_ascii_case(b)) {
            name.clear();
            name.extend_from_slice(b"HTTP_");
            name.extend(upper_case(group[0].0));
            if let [(_, value)] = group {
                self.push(&name, &[value]);
            } else {
                let separator = if name == b"HTTP_COOKIE" { b"; " } else { b", " };
                let parts = group.iter().flat_map(|(_, value)| [&separator[..], value]);
                self.push(&name, &Vec::from_iter(parts.skip(1)));
            }
        }
    }
}

/// Writes all that comes before the body of `request`, and returns whether it keeps the connection.
pub(super) fn put_head(id: RequestId, request: &Request, out: &mut Vec<u8>) -> Result<bool, Error> {
    let mut params = match request.fastcgi.as_deref() {
        Some(given) => {
            let mut pairs = Vec::with_capacity(given.pairs.len() + 400);
            pairs.extend_from_slice(&given.pairs);
            Params { pairs, ..*given }
        }
        None => Params::by_path(request),
    };
    params.push_request(request);
    out.reserve(params.pairs.len() + 64);
    id.put_begin_request(params.keep_alive, out);
    let mut rest = &params.pairs[..];
    while !rest.is_empty() {
        // PHP reads no pair that spans two records.
        let mut len = rest.len();
        if len > MAX_CONTENT_LEN {
            let ends = each_pair(rest).map(|(.., end)| end);
            let last = ends.take_while(|&end| end <= MAX_CONTENT_LEN).last();
            len = last.ok_or(Error::TooLarge)?;
        }
        id.put(PARAMS, &rest[..len], out);
        rest = &rest[len..];
    }
    id.put(PARAMS, &[], out);
    Ok(params.keep_alive)
}

/// `X_User` would pose as `X-User`, and `HTTP_PROXY` tells many libraries which proxy to use
/// (CVE-2016-5385).
fn is_passed(name: &[u8]) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'-';
    name.iter().all(is_plain) && !is_same(name, "proxy")
}

fn upper_case(name: &[u8]) -> impl Iterator<Item = u8> {
    name.iter().map(|&byte| match byte {
        b'-' => b'_',
        _ => byte.to_ascii_uppercase(),
    })
}

fn put_length(len: usize, out: &mut Vec<u8>) {
    match len {
        ..0x80 => out.push(len as u8),
        _ => out.extend_from_slice(&(len as u32 | 1 << 31).to_be_bytes()),
    }
}

/// The name and the value of each, and where the pair ends.
fn each_pair(pairs: &[u8]) -> impl Iterator<Item = (&[u8], &[u8], usize)> {
    let mut rest = pairs;
    std::iter::from_fn(move || {
        let (name_len, value_len) = (take_length(&mut rest)?, take_length(&mut rest)?);
        let name = rest.split_off(..name_len)?;
        let value = rest.split_off(..value_len)?;
        Some((name, value, pairs.len() - rest.len()))
    })
}

fn take_length(pairs: &mut &[u8]) -> Option<usize> {
    let size = if *pairs.first()? < 0x80 { 1 } else { 4 };
    let bytes = pairs.split_off(..size)?.iter();
    Some(bytes.fold(0, |len, &byte| len << 8 | usize::from(byte)) & !(1 << 31))
}

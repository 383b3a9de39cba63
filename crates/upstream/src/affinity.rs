//! What binds a client to a backend: the key of a consistent hash, or a cookie.

use crate::settings::{HashKey, StickyCookie};
use aws_lc_rs::hmac;
use manyshake_http::Request;
use std::net::IpAddr;
use xxhash_rust::xxh3::xxh3_64;

impl HashKey {
    /// `None` if the request has no such value.
    pub(crate) fn hash(&self, client: IpAddr, request: Option<&Request>) -> Option<u64> {
        let value = match self {
            Self::ClientAddress => {
                return Some(match client.to_canonical() {
                    IpAddr::V4(address) => xxh3_64(&address.octets()),
                    IpAddr::V6(address) => xxh3_64(&address.octets()),
                });
            }
            Self::Host => return Some(xxh3_64(request?.host_name().to_lowercase().as_bytes())),
            Self::Path => request?.path().as_bytes(),
            Self::Url => request?.target.as_bytes(),
            Self::Header(name) => request?.fields.get(name)?,
            Self::Cookie(name) => cookie(request?, name)?,
        };
        (!value.is_empty()).then(|| xxh3_64(value))
    }
}

impl StickyCookie {
    /// What stands for the address called `endpoint`, on every server that has the same secret.
    pub(crate) fn value(&self, endpoint: &str) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_bytes());
        let tag = hmac::sign(&key, endpoint.as_bytes());
        let bytes = tag.as_ref().iter().take(12);
        bytes.map(|byte| format!("{byte:02x}")).collect()
    }

    /// The value of `Set-Cookie`. The cookie lasts as long as the browser's session.
    pub(crate) fn header(&self, value: &str, is_secure: bool) -> String {
        let secure = if is_secure { "; Secure" } else { "" };
        format!("{}={value}; Path=/; HttpOnly{secure}", self.name)
    }
}

/// The value of the first cookie with that name (RFC 6265, section 5.4).
pub fn cookie<'a>(request: &'a Request, name: &str) -> Option<&'a [u8]> {
    let lines = request.fields.values("cookie");
    let mut pairs = lines.flat_map(|line| line.split(|&byte| byte == b';'));
    pairs.find_map(|pair| (pair.trim_ascii().strip_prefix(name.as_bytes()))?.strip_prefix(b"="))
}

#[cfg(test)]
mod tests {
    use super::*;
    use manyshake_http::Method;

    #[test]
    fn a_cookie_is_found_by_its_whole_name_in_any_line() {
        let mut request = Request::new(Method::GET, "/".into(), "a.test".into());
        request.fields.push("Cookie", "xid=1; idx=2;;id");
        assert_eq!(cookie(&request, "id"), None);
        request.fields.push("cookie", "a=id=3;  id=4= ; id=5");
        assert_eq!(cookie(&request, "id"), Some(&b"4="[..]));
    }
}

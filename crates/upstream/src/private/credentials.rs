//! Tells the logins that hold for a connection from those that hold for a request.

use base64ct::{Base64, Encoding};
use manyshake_http::{Fields, Response};

/// One step of a login that holds for a connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leg {
    /// NTLM's first message, which asks for a challenge.
    Opening,
    /// NTLM's last message, which is good only on the connection that gave the challenge.
    Answer,
    /// Such as a Kerberos ticket.
    Other,
}

impl Leg {
    /// `None` if a request with these fields carries no such login.
    pub fn of(fields: &Fields) -> Option<Self> {
        let mut values = fields.iter().filter(|(name, _)| is_credentials(name));
        let token = values.find_map(|(_, value)| tokens(value).next())?;
        Some(match ntlm_type(token) {
            Some(1) => Self::Opening,
            Some(3) => Self::Answer,
            _ => Self::Other,
        })
    }
}

/// Whether a backend may read this field as `Authorization` or `Proxy-Authorization`.
pub fn is_credentials(name: &[u8]) -> bool {
    let is_own = |name: &[u8]| name.eq_ignore_ascii_case(b"authorization");
    match name.split_at_checked("proxy".len()) {
        Some((start, [_, rest @ ..])) if is_own(rest) => start.eq_ignore_ascii_case(b"proxy"),
        _ => is_own(name),
    }
}

/// Whether `response` is the middle of such a login. A scheme with no token only offers one.
pub fn is_challenge(response: &Response) -> bool {
    let name = match response.status {
        401 => "www-authenticate",
        407 => "proxy-authenticate",
        _ => return false,
    };
    let mut tokens = response.fields.values(name).flat_map(tokens);
    tokens.any(|token| !token.is_empty())
}

/// What follows each such scheme in `value`. To take too much for one only costs a connection, so
/// this is as lax as any backend may be.
fn tokens(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    // `nego` is for Negotiate and Nego2.
    const SCHEMES: [&[u8]; 3] = [b"ntlm", b"nego", b"kerberos"];
    value.split(|&byte| byte == b',').filter_map(|member| {
        let member = &member[member.iter().position(u8::is_ascii_alphanumeric)?..];
        let starts = |scheme: &&[u8]| {
            (member.get(..scheme.len())).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
        };
        SCHEMES.iter().any(starts).then(|| {
            let blank = member.iter().position(u8::is_ascii_whitespace);
            member[blank.unwrap_or(member.len())..].trim_ascii()
        })
    })
}

/// The type of the NTLM message in `token`, by itself or inside SPNEGO (MS-NLMP, section 2.2).
fn ntlm_type(token: &[u8]) -> Option<u8> {
    /// In base64. SPNEGO's own fields before the message are far shorter.
    const LOOKED_AT: usize = 256;
    let mut start = [0; LOOKED_AT];
    let start = Base64::decode(&token[..token.len().min(LOOKED_AT)], &mut start).ok()?;
    let mut windows = start.windows("NTLMSSP\0".len() + 1);
    windows.find_map(|window| window.strip_prefix(b"NTLMSSP\0")?.first().copied())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leg(name: &str, value: &[u8]) -> Option<Leg> {
        let mut fields = Fields::default();
        fields.push(name, value);
        Leg::of(&fields)
    }

    #[test]
    fn legs_are_told_by_scheme_and_token() {
        let wrapped =
            Base64::encode_string(&[&[0xa1; 22][..], b"NTLMSSP\0\x03", &[0; 400]].concat());
        for (value, wanted) in [
            ("NTLM TlRMTVNTUAABAAAAB4IIog==", Some(Leg::Opening)),
            (&format!("Negotiate {wrapped}"), Some(Leg::Answer)),
            ("Basic YTpi,\t\"kerberos\" YII=", Some(Leg::Other)),
            ("nego2", Some(Leg::Other)),
            ("Bearer ntlm", None),
            (",, ", None),
        ] {
            for name in ["Authorization", "proxy_AUTHORIZATION"] {
                assert_eq!(leg(name, value.as_bytes()), wanted, "{value}");
            }
            assert_eq!(leg("other-authorization", value.as_bytes()), None);
        }
    }

    #[test]
    fn whatever_follows_a_scheme_it_is_a_login() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let len = random.usize(..300);
            let rest = (0..len).map(|_| b"AAAAAAAAlT=, \t\xff"[random.usize(..15)]);
            let value: Vec<u8> = b"nTlM".iter().copied().chain(rest).collect();
            assert!(leg("authorization", &value).is_some());
        }
    }
}

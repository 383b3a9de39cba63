//! Which content codings a client takes (RFC 9110, section 12.5.3).

use manyshake_http::Fields;
use std::cmp::Reverse;

/// A way to compress a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum ContentCoding {
    Brotli,
    Zstd,
    Gzip,
}

impl ContentCoding {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Brotli => "br",
            Self::Zstd => "zstd",
            Self::Gzip => "gzip",
        }
    }

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Brotli => "br",
            Self::Zstd => "zst",
            Self::Gzip => "gz",
        }
    }
}

/// A client's weights, in thousandths.
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct AcceptEncoding {
    /// The heaviest first, and among equals the one that usually packs best.
    codings: [(ContentCoding, u16); 3],
    identity: u16,
}

impl AcceptEncoding {
    /// With no `Accept-Encoding` any coding is allowed, but such clients seldom unpack one.
    pub fn new(fields: &Fields) -> Self {
        let mut codings = [
            ContentCoding::Brotli,
            ContentCoding::Zstd,
            ContentCoding::Gzip,
        ]
        .map(|coding| (coding, None));
        let (mut identity, mut others) = (None, None);
        let lists = fields.values("accept-encoding");
        for member in lists.flat_map(|list| list.split(|&byte| byte == b',')) {
            let mut parts = member
                .splitn(2, |&byte| byte == b';')
                .map(<[u8]>::trim_ascii);
            let name = parts.next().unwrap_or_default();
            let is = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
            // Section 8.4.1.3.
            let is_coding = |coding: ContentCoding| {
                is(coding.name()) || (coding == ContentCoding::Gzip && is("x-gzip"))
            };
            let slot = match codings.iter_mut().find(|(coding, _)| is_coding(*coding)) {
                Some((_, slot)) => slot,
                None if is("identity") => &mut identity,
                None if is("*") => &mut others,
                None => continue,
            };
            *slot = Some(parts.next().map_or(1000, |text| weight(text).unwrap_or(0)));
        }
        let settle = |weight: Option<u16>| weight.or(others).unwrap_or(0);
        let mut codings = codings.map(|(coding, weight)| (coding, settle(weight)));
        codings.sort_by_key(|&(_, weight)| Reverse(weight));
        Self {
            codings,
            identity: settle(identity),
        }
    }

    /// `None` if the client does not take `coding`, or prefers a body as it is.
    pub fn weight(&self, coding: ContentCoding) -> Option<u16> {
        let (_, weight) = self.codings.into_iter().find(|it| it.0 == coding)?;
        (weight >= self.identity.max(1)).then_some(weight)
    }

    /// The codings to look for, in order. If there is a plain file, they must be wanted no less.
    pub fn codings(&self, has_plain: bool) -> impl Iterator<Item = ContentCoding> {
        let least = if has_plain { self.identity.max(1) } else { 1 };
        let wanted = self
            .codings
            .into_iter()
            .filter(move |&(_, weight)| weight >= least);
        wanted.map(|(coding, _)| coding)
    }
}

/// Section 12.4.2.
fn weight(parameter: &[u8]) -> Option<u16> {
    let [b'q' | b'Q', b'=', number @ ..] = parameter else {
        return None;
    };
    let number: f32 = str::from_utf8(number).ok()?.parse().ok()?;
    (0.0..=1.0)
        .contains(&number)
        .then(|| (number * 1000.0).round() as u16)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(values: &[&str], has_plain: bool) -> String {
        let mut fields = Fields::default();
        values
            .iter()
            .for_each(|value| fields.push("Accept-Encoding", value));
        let names: Vec<_> = AcceptEncoding::new(&fields)
            .codings(has_plain)
            .map(ContentCoding::name)
            .collect();
        names.join(" ")
    }

    #[test]
    fn weights_come_first_and_then_our_own_order() {
        for (value, expected) in [
            ("", ""),
            ("gzip, deflate, br, zstd", "br zstd gzip"),
            ("br;q=0.5, GZIP ; Q=0.501", "gzip br"),
            ("x-gzip", "gzip"),
            ("*", "br zstd gzip"),
            ("*;q=0.1, br;q=0, gzip", "gzip zstd"),
            ("gzip;q=0.000, brotli", ""),
            ("gzip;q=2, br;q=, zstd;q=NaN", ""),
            ("gzip;q=0.5, identity;q=0.6, br", "br"),
            ("gzip;q=0.5, *", "br zstd"),
        ] {
            assert_eq!(order(&[value], true), expected, "{value}");
        }
        assert_eq!(order(&[], true), "");
        assert_eq!(order(&["gzip", "zstd"], true), "zstd gzip");
    }

    #[test]
    fn identity_outweighs_nothing_when_there_is_no_plain_file() {
        assert_eq!(order(&["gzip;q=0.5, identity, br;q=0"], false), "gzip");
    }
}

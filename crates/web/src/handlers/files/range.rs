//! The `Range` field (RFC 9110, section 14).

use std::ops::Range;

/// How much of a file is asked for.
#[derive(Debug, PartialEq, Eq)]
pub enum ByteRange {
    /// The whole.
    All,
    /// Never empty.
    Part(Range<u64>),
    /// None of it, which is an error.
    Outside,
}

impl ByteRange {
    /// Section 14.2 lets a server ignore the field. We do so if it is malformed or has several
    /// ranges, and for an empty file, of which no part can be named.
    pub fn of(value: &[u8], size: u64) -> Self {
        match single(value, size).filter(|_| size > 0) {
            None => Self::All,
            Some(part) if part.is_empty() => Self::Outside,
            Some(part) => Self::Part(part),
        }
    }
}

fn single(value: &[u8], size: u64) -> Option<Range<u64>> {
    let (unit, list) = str::from_utf8(value).ok()?.split_once('=')?;
    let mut ranges = list
        .split(',')
        .map(str::trim_ascii)
        .filter(|range| !range.is_empty());
    let range = ranges.next()?;
    if !unit.eq_ignore_ascii_case("bytes") || ranges.next().is_some() {
        return None;
    }
    match range.split_once('-')? {
        ("", suffix) => Some(size.saturating_sub(number(suffix)?)..size),
        (first, "") => Some(number(first)?..size),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then(|| first..last.saturating_add(1).min(size))
        }
    }
}

/// One that is too large to hold is still valid (section 14.1.2).
fn number(text: &str) -> Option<u64> {
    let is_digits = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_digits.then(|| text.parse().unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use super::ByteRange::{self, All, Outside, Part};

    #[test]
    fn ranges_of_ten_bytes() {
        for (value, extent) in [
            ("bytes=0-0", Part(0..1)),
            ("Bytes=2-5,", Part(2..6)),
            ("bytes=9-", Part(9..10)),
            ("bytes=-3", Part(7..10)),
            ("bytes=-11", Part(0..10)),
            ("bytes=4-99999999999999999999999", Part(4..10)),
            ("bytes=10-", Outside),
            ("bytes=10-20", Outside),
            ("bytes=-0", Outside),
            ("bytes=99999999999999999999999-", Outside),
            ("bytes=0-1,3-4", All),
            ("bytes=5-4", All),
            ("bytes=+1-2", All),
            ("bytes=-", All),
            ("bytes=", All),
            ("lines=1-2", All),
        ] {
            assert_eq!(ByteRange::of(value.as_bytes(), 10), extent, "{value}");
        }
        assert_eq!(ByteRange::of(b"bytes=-1", 0), All);
    }
}

//! The names that log rotation, compressors and editors give to a copy of a file.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

const ENDINGS: [&str; 15] = [
    "gz", "br", "zst", "xz", "bz2", "lz4", "Z", "old", "new", "bak", "backup", "orig", "save",
    "tmp", "",
];

/// Whether `name` is one of `originals` with numbers or [`ENDINGS`] after it, as in
/// `access.log.2.gz` and `key.pem~`, or with a date before its extension.
pub fn is_copy(name: &OsStr, originals: &HashSet<OsString>) -> bool {
    let is_original = |name: &[u8]| originals.contains(OsStr::from_bytes(name));
    let is_ending =
        |piece: &[u8]| is_number(piece) || ENDINGS.iter().any(|e| e.as_bytes() == piece);
    shortened(name.as_bytes(), is_ending).any(|name| {
        let dot = name.iter().rposition(|&byte| byte == b'.');
        let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
        shortened(stem, is_number).any(|stem| is_original(&[stem, extension].concat()))
    })
}

/// `name`, and then each that is left when a last piece that `is_spare` is taken off.
fn shortened(name: &[u8], is_spare: impl Fn(&[u8]) -> bool) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(name), move |name| {
        let separator = name.iter().rposition(|byte| b".-_~".contains(byte))?;
        is_spare(&name[separator + 1..]).then(|| &name[..separator])
    })
}

/// Or a part of a date, such as `02T15:04`.
fn is_number(piece: &[u8]) -> bool {
    let is_part = |byte: &u8| byte.is_ascii_digit() || b"T:".contains(byte);
    piece.first().is_some_and(u8::is_ascii_digit) && piece.iter().all(is_part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_told_from_a_name_that_only_starts_alike() {
        let originals = ["access.log", "users"].map(OsString::from).into();
        let copies = "access.log.1 access.log.2.gz access.log-20270102.zst access-2027-01-02.log.gz \
                      access.1.log access.log~ users.bak users.~1~";
        let others =
            "access.html access.login access-denied.log users.html users-1.png users2 1.gz";
        for (names, expected) in [(copies, true), (others, false)] {
            for name in names.split(' ') {
                assert_eq!(is_copy(name.as_ref(), &originals), expected, "{name}");
            }
        }
    }
}

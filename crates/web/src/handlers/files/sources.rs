//! The names under which a script's source may lie.

use super::media_type;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A name such as `mode.php.js` only tells of the language.
const ASSETS: [&str; 7] = [
    "audio/",
    "font/",
    "image/",
    "text/css",
    "text/html",
    "text/javascript",
    "video/",
];

/// Whether the name has `extension` in any letter case, and no further letter after that, as
/// `a.PHP`, `a.php5`, `a.php~` and `a.php.gz` have.
pub fn is_source(path: &Path, extension: &str) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    // If the name has it, whether that is at its end.
    let find = |extension: &'_ str| {
        let (len, mut found) = (extension.len(), None);
        for (at, part) in name.windows(len).enumerate() {
            let next = name.get(at + len);
            if part.eq_ignore_ascii_case(extension.as_bytes())
                && !next.is_some_and(u8::is_ascii_alphabetic)
            {
                found = Some(next.is_none());
            }
        }
        found
    };
    let template = || (extension == ".php").then(|| find(".phtml"))?;
    find(extension).max(template()).is_some_and(|is_last| {
        let kind = media_type::type_of(path);
        is_last || !ASSETS.iter().any(|asset| kind.starts_with(asset))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_told_from_a_name_that_only_has_its_letters() {
        let sources = "a.php a/b.PhP a.php5 a.php~ a.php. a.php.gz a.php.bak a.php.txt a.php_old \
                       #a.php# a.js.php a.phtml a.php.js.gz";
        let others = "php a.php/b.txt a.phpx mode.php.js logo.php.PNG a.ph";
        for (names, expected) in [(sources, true), (others, false)] {
            for name in names.split(' ') {
                assert_eq!(is_source(name.as_ref(), ".php"), expected, "{name}");
            }
        }
    }
}

//! The media type of a file, by its extension.

use std::borrow::Cow;
use std::path::Path;

/// Where `mime_guess` has no type, or not the registered one.
const CORRECTIONS: [(&str, &str); 7] = [
    // RFC 9239.
    ("cjs", "text/javascript"),
    ("mjs", "text/javascript"),
    // RFC 8081.
    ("otf", "font/otf"),
    ("woff", "font/woff"),
    // RFC 8216.
    ("m3u8", "application/vnd.apple.mpegurl"),
    ("ts", "video/mp2t"),
    // RFC 8878.
    ("zst", "application/zstd"),
];

/// The value of `Content-Type`.
pub fn type_of(path: &Path) -> Cow<'static, str> {
    let extension = path
        .extension()
        .and_then(|text| text.to_str())
        .unwrap_or("");
    let corrected = CORRECTIONS
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(extension));
    let name = corrected
        .map(|&(_, name)| name)
        .or_else(|| mime_guess::from_ext(extension).first_raw());
    match name.unwrap_or("application/octet-stream") {
        name if name.starts_with("text/") => [name, "; charset=utf-8"].concat().into(),
        name => name.into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn types_that_browsers_insist_on() {
        for (name, expected) in [
            ("a.HTML", "text/html; charset=utf-8"),
            ("a.min.css", "text/css; charset=utf-8"),
            ("a.js", "text/javascript; charset=utf-8"),
            ("a.MJS", "text/javascript; charset=utf-8"),
            ("a.wasm", "application/wasm"),
            ("a.json", "application/json"),
            ("a.svg", "image/svg+xml"),
            ("a.tar.gz", "application/gzip"),
            ("a.html/html", "application/octet-stream"),
        ] {
            assert_eq!(super::type_of(name.as_ref()), expected, "{name}");
        }
    }
}

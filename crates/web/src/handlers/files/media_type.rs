//! The media type of a file, by its extension.

use std::borrow::Cow;
use std::path::Path;

/// Where `mime_guess` has no type, or not the one that is registered with IANA. A few have no
/// registered type, and get the usual one. In the order of the alphabet.
const CORRECTIONS: &[(&str, &str)] = &[
    ("aif", "audio/x-aiff"),
    ("aifc", "audio/x-aiff"),
    ("aiff", "audio/x-aiff"),
    ("asf", "application/vnd.ms-asf"),
    ("cab", "application/vnd.ms-cab-compressed"),
    ("cbor", "application/cbor"),
    ("cbr", "application/vnd.comicbook-rar"),
    ("cbz", "application/vnd.comicbook+zip"),
    ("cer", "application/pkix-cert"),
    ("cjs", "text/javascript"),
    ("class", "application/java-vm"),
    ("deb", "application/vnd.debian.binary-package"),
    ("dll", "application/vnd.microsoft.portable-executable"),
    ("dtd", "application/xml-dtd"),
    ("dwg", "image/vnd.dwg"),
    ("dxf", "image/vnd.dxf"),
    ("emf", "image/emf"),
    ("exe", "application/vnd.microsoft.portable-executable"),
    ("ico", "image/vnd.microsoft.icon"),
    ("java", "text/plain"),
    ("jsonl", "application/x-ndjson"),
    ("m2ts", "video/mp2t"),
    ("m3u8", "application/vnd.apple.mpegurl"),
    ("m4a", "audio/mp4"),
    ("m4b", "audio/mp4"),
    ("m4s", "video/iso.segment"),
    ("m4v", "video/mp4"),
    ("map", "application/json"),
    ("mid", "audio/midi"),
    ("midi", "audio/midi"),
    ("mjs", "text/javascript"),
    ("mk3d", "video/matroska-3d"),
    ("mka", "audio/matroska"),
    ("mkv", "video/matroska"),
    ("mml", "application/mathml+xml"),
    ("mts", "video/mp2t"),
    ("ndjson", "application/x-ndjson"),
    ("obj", "model/obj"),
    ("otf", "font/otf"),
    ("p12", "application/pkcs12"),
    ("p7b", "application/pkcs7-mime"),
    ("pem", "application/pem-certificate-chain"),
    ("pfx", "application/pkcs12"),
    ("pls", "audio/x-scpls"),
    ("psd", "image/vnd.adobe.photoshop"),
    ("rar", "application/vnd.rar"),
    ("rpm", "application/x-redhat-package-manager"),
    ("sql", "application/sql"),
    ("sqlite", "application/vnd.sqlite3"),
    ("sqlite3", "application/vnd.sqlite3"),
    ("step", "model/step"),
    ("stl", "model/stl"),
    ("stp", "model/step"),
    ("swf", "application/vnd.adobe.flash.movie"),
    ("tgz", "application/gzip"),
    ("toml", "application/toml"),
    ("ts", "video/mp2t"),
    ("udeb", "application/vnd.debian.binary-package"),
    ("usdz", "model/vnd.usdz+zip"),
    ("vcf", "text/vcard"),
    ("wmf", "image/wmf"),
    ("woff", "font/woff"),
    ("wsdl", "application/wsdl+xml"),
    ("xlf", "application/xliff+xml"),
    ("xml", "application/xml"),
    ("xsd", "application/xml"),
    ("xsl", "application/xslt+xml"),
    ("xslt", "application/xslt+xml"),
    ("yaml", "application/yaml"),
    ("yml", "application/yaml"),
    ("zst", "application/zstd"),
];

/// The value of `Content-Type`.
pub fn type_of(path: &Path) -> Cow<'static, str> {
    let extension = path
        .extension()
        .and_then(|text| text.to_str())
        .unwrap_or("");
    let lowered = extension.bytes().map(|byte| byte.to_ascii_lowercase());
    let name = match CORRECTIONS.binary_search_by(|(known, _)| known.bytes().cmp(lowered.clone())) {
        Ok(position) => Some(CORRECTIONS[position].1),
        Err(_) => mime_guess::from_ext(extension).first_raw(),
    };
    match name.unwrap_or("application/octet-stream") {
        name if name.starts_with("text/") => [name, "; charset=utf-8"].concat().into(),
        name => name.into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_corrections_can_be_searched() {
        assert!(super::CORRECTIONS.is_sorted_by(|a, b| a.0 < b.0));
    }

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

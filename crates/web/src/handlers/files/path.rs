//! From the path of a request to a path beneath the root.

use manyshake_http::path;
use manyshake_template::percent_encode;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// What a request asks of a folder.
pub struct FilePath {
    /// Relative, and made of plain names. Empty for the root.
    pub path: PathBuf,
    /// It is asked for as a folder.
    pub has_slash: bool,
}

impl FilePath {
    /// `None` if no file may be served under this path. Its `prefix` stands for the root.
    pub fn new(requested: &str, prefix: &[u8]) -> Option<Self> {
        let rest = path::strip_prefix(requested.as_bytes(), prefix)?;
        let segments = rest.split(|&byte| byte == b'/');
        let mut path = PathBuf::with_capacity(rest.len());
        for (position, segment) in segments.filter(|segment| !segment.is_empty()).enumerate() {
            let name = path::decode(segment);
            // RFC 8615, section 3.
            let is_well_known = prefix.is_empty() && position == 0 && name == b".well-known";
            if !is_served(&name) && !is_well_known {
                return None;
            }
            path.push(OsStr::from_bytes(&name));
        }
        Some(Self {
            path,
            has_slash: requested.ends_with('/'),
        })
    }
}

/// Whether `name` is one name, and not hidden. That rules out `.` and `..` too.
pub fn is_served(name: &[u8]) -> bool {
    !matches!(name, [] | [b'.', ..]) && !name.contains(&b'/') && !name.contains(&0)
}

/// The target with a slash after its path. Browsers take `//x` and `/\x` for the host `x`, and
/// skip tabs, so none of those is left in it.
pub fn with_slash(target: &str) -> String {
    let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
    let mut location = String::from("/");
    for segment in path.split('/').filter(|segment| !segment.is_empty()) {
        location += &percent_encode(segment.as_bytes(), b"#");
        location.push('/');
    }
    location + query
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_decoded_once_and_loses_its_prefix() {
        for (requested, prefix, expected) in [
            ("/", "", ""),
            ("//a//b/", "", "a/b"),
            ("/a%20b/%C3%A9+%3f", "", "a b/é+?"),
            ("/%252e%252e/100%", "", "%2e%2e/100%"),
            ("/.well-known/a", "", ".well-known/a"),
            ("/%C3%A9/a", "/é", "a"),
            ("//%61ssets/etc", "/assets", "etc"),
            ("/assets//etc", "/assets", "etc"),
        ] {
            let target = FilePath::new(requested, prefix.as_bytes()).unwrap();
            assert_eq!(target.path.to_str(), Some(expected));
        }
    }

    #[test]
    fn dots_slashes_and_nul_name_nothing() {
        for requested in [
            "/..",
            "/a/./b",
            "/a/%2e%2E/b",
            "/a%2fb",
            "/%2fetc",
            "/a%00",
            "/%2egit/x",
            "/a/.well-known/b",
            "/.well-known/.a",
            "/.well-known-not",
        ] {
            assert!(FilePath::new(requested, b"").is_none(), "{requested}");
        }
        assert!(FilePath::new("/a/.well-known/b", b"/a").is_none());
    }

    #[test]
    fn a_redirect_stays_on_the_site() {
        for (target, expected) in [
            ("/a/b%20c?x=/?y", "/a/b%20c/?x=/?y"),
            ("///a.example", "/a.example/"),
            ("/\\a.example", "/%5Ca.example/"),
            ("/\t/a.example", "/%09/a.example/"),
        ] {
            assert_eq!(with_slash(target), expected, "{target}");
        }
    }
}

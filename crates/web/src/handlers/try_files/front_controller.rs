//! Applications take `/index.php/admin` for `/admin`, so that path's rules must apply.

use super::TryFiles;
use manyshake_http::path;
use manyshake_template::percent_encode;

impl TryFiles {
    /// The paths that the normalised `script` may take a request for, with their escapes. None
    /// unless it is a folder's index or the fallback. `asked` is the path in `REQUEST_URI`.
    ///
    /// Some applications read `PATH_INFO`. Most cut the script's name off `REQUEST_URI`, which they
    /// get as the fallback too. Symfony does so even if no slash follows the name.
    pub(super) fn routed_paths(&self, script: &[u8], path_info: &[u8], asked: &str) -> Vec<String> {
        let slash = script.iter().rposition(|&byte| byte == b'/');
        let (folder, name) = script.split_at(slash.map_or(0, |at| at + 1));
        let is_front_controller = self.index.iter().any(|it| it.as_bytes() == name)
            || (self.fallback.as_ref()).is_some_and(|it| {
                matches!(it.fixed_start.strip_prefix(script), Some([] | [b'/', ..]))
            });
        let mut paths = Vec::new();
        if !is_front_controller {
            return paths;
        }
        // `special` has the bytes of `rest` that need an escape.
        let mut add = |rest: &[u8], special: &[u8]| {
            if !rest.is_empty() {
                let rest = rest.strip_prefix(b"/").unwrap_or(rest);
                paths.push(percent_encode(folder, b"%?#") + &percent_encode(rest, special));
            }
        };
        add(path_info, b"%?#");
        for asked in [asked.as_bytes(), &path::normalize_encoded(asked.as_bytes())] {
            let has_name = match asked.contains(&b'%') {
                true => path::decode(asked).starts_with(script),
                false => asked.starts_with(script),
            };
            if has_name {
                add(path::skip_decoded(asked, script.len()), b"");
            }
        }
        paths.dedup();
        paths
    }
}

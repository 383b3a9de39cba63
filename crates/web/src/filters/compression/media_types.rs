//! The media types that are worth compressing.

const USUAL: &[&str] = &[
    "text/*",
    "application/json",
    "application/javascript",
    "*+json",
    "*+xml",
    "application/xml",
    "application/x-javascript",
    "application/x-ndjson",
    "application/yaml",
    "application/toml",
    "application/wasm",
    "application/vnd.apple.mpegurl",
    "application/vnd.ms-fontobject",
    "font/ttf",
    "font/otf",
    "image/bmp",
    "image/x-icon",
    "image/vnd.microsoft.icon",
];

/// Patterns, each of which may have a `*` at its start or its end. `None` is the usual ones.
pub struct MediaTypes(pub Option<Vec<String>>);

impl MediaTypes {
    /// Whether the value of a `Content-Type` is among them.
    pub(super) fn contains(&self, value: &[u8]) -> bool {
        let essence = value.split(|&byte| byte == b';').next();
        let essence = essence.unwrap_or_default().trim_ascii();
        // gRPC compresses each message by itself, and its clients know no `Content-Encoding`.
        if matches("application/grpc*", essence) {
            return false;
        }
        // A stream of events would keep its encoder for hours, so it must be named.
        let needs_name = matches("text/event-stream", essence);
        let takes = |it: &str| matches(it, essence) && !(needs_name && it.contains('*'));
        match &self.0 {
            Some(patterns) => patterns.iter().any(|pattern| takes(pattern)),
            None => USUAL.iter().any(|pattern| takes(pattern)),
        }
    }
}

fn matches(pattern: &str, essence: &[u8]) -> bool {
    let (part, wanted) = match pattern.as_bytes() {
        [start @ .., b'*'] => (essence.get(..start.len()), start),
        [b'*', end @ ..] => (essence.get(essence.len().saturating_sub(end.len())..), end),
        whole => (Some(essence), whole),
    };
    part.is_some_and(|part| part.eq_ignore_ascii_case(wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_take_a_type_whatever_its_case_and_parameters() {
        let own = |patterns: &[&str]| Some(patterns.iter().map(ToString::to_string).collect());
        for (patterns, value, expected) in [
            (None, "Text/HTML ; charset=utf-8", true),
            (None, "image/svg+xml", true),
            (None, "application/json-seq", false),
            (None, "image/png; name=a+json", false),
            (None, "", false),
            (None, "text/event-stream", false),
            (None, "application/grpc+json", false),
            (own(&["*"]), "image/png", true),
            (own(&["*"]), "application/grpc-web", false),
            (own(&["text/event-stream"]), "text/event-stream", true),
            (own(&["text/css"]), "text/html", false),
        ] {
            let found = MediaTypes(patterns).contains(value.as_bytes());
            assert_eq!(found, expected, "{value}");
        }
    }
}

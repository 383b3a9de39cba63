//! A route's `response_cookies`.

use manyshake_http::Fields;

/// What is added to each cookie that a backend sets without it.
pub struct CookieFlags {
    /// Whole attributes, such as `Secure` and `SameSite=Lax`.
    pub attributes: Vec<String>,
    /// `None` is all cookies.
    pub names: Option<Vec<String>>,
}

impl CookieFlags {
    pub(crate) fn apply(&self, fields: &mut Fields) {
        replace_values(fields, "Set-Cookie", |cookie| {
            let text = String::from_utf8_lossy(cookie);
            let mut names = text.split(';').map(|part| attribute(part).0);
            let name = names.next()?;
            if (self.names.as_ref()).is_some_and(|all| !all.iter().any(|it| it == name)) {
                return None;
            }
            let end = cookie.iter().rposition(|byte| !b"; \t".contains(byte))?;
            let mut flagged = cookie[..=end].to_vec();
            for wanted in &self.attributes {
                let (wanted_name, _) = attribute(wanted);
                if !names.clone().any(|it| it.eq_ignore_ascii_case(wanted_name)) {
                    flagged.extend(b"; ".iter().chain(wanted.as_bytes()));
                }
            }
            Some(flagged)
        });
    }
}

/// The name and the value in a part of a `Set-Cookie` (RFC 6265, section 5.2).
pub fn attribute(part: &str) -> (&str, &str) {
    let (name, value) = part.split_once('=').unwrap_or((part, ""));
    (name.trim_ascii(), value.trim_ascii())
}

/// Each value of `name` stays, unless `change` gives another.
pub fn replace_values(fields: &mut Fields, name: &str, change: impl Fn(&[u8]) -> Option<Vec<u8>>) {
    let values = fields
        .values(name)
        .map(|old| change(old).unwrap_or_else(|| old.into()));
    let values: Vec<_> = values.collect();
    if !fields.values(name).eq(values.iter().map(Vec::as_slice)) {
        fields.remove(name);
        values.iter().for_each(|value| fields.push(name, value));
    }
}

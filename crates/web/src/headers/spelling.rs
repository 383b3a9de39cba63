//! The names of fields, as CGI and its heirs read them. `X-User`, `x_user` and `X.User` all become
//! the variable `HTTP_X_USER`, so what holds for one must hold for all.

/// Whether `name` reads as `other`.
pub fn reads_as(name: &[u8], other: &str) -> bool {
    name.len() == other.len() && starts_as(name, other)
}

/// Whether the start of `name` reads as `start`.
pub fn starts_as(name: &[u8], start: &str) -> bool {
    let is_same = |(&byte, other): (&u8, u8)| fold(byte) == fold(other);
    name.len() >= start.len() && name.iter().zip(start.bytes()).all(is_same)
}

fn fold(byte: u8) -> u8 {
    match byte.is_ascii_alphanumeric() {
        true => byte.to_ascii_lowercase(),
        false => b'-',
    }
}

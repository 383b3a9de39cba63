//! Text with variables, such as `/user?id=${match.id}`, and the regular expressions that fill some.
//!
//! A [`Template`] is parsed at load. Each request gives its [`Values`], and every value is escaped
//! for the [`Place`] where it lands, so that a client's text stays text.

#![forbid(unsafe_code)]

mod escape;
mod nginx;
mod regex;
mod template;
#[cfg(test)]
mod tests;
mod url;
mod variable;

pub use self::regex::{Regex, RegexSet};
pub use escape::{Form, Place, percent_encode};
pub use nginx::nginx_equivalent;
pub use template::{LITERAL_DOLLAR, Part, Template, Values};
pub use url::UrlTemplate;
pub use variable::Variable;

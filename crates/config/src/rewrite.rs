//! `rewrite`, and `response_cookies`.

use crate::backend::CookieName;
use crate::forms::{one_of, parse};
use crate::values::{List, Text};
use serde::Deserialize;
use std::str::FromStr;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rewrite {
    pub to: Option<Text>,
    pub keep_path: Option<bool>,
    pub keep_query: Option<bool>,
    pub map_back: Option<bool>,
}

impl FromStr for Rewrite {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self {
            to: Some(text.parse()?),
            ..Self::default()
        })
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResponseCookies {
    pub secure: bool,
    pub http_only: bool,
    pub same_site: Option<SameSite>,
    pub names: Option<List<CookieName>>,
}

/// As the attribute spells it.
#[derive(Clone, Copy)]
pub struct SameSite(pub &'static str);

parse!(SameSite, |text| {
    let choices = [("strict", "Strict"), ("lax", "Lax"), ("none", "None")];
    one_of("value", &text.to_ascii_lowercase(), choices).map(Self)
});

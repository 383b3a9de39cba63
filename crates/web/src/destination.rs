//! Where a redirect or a rewrite leads.

use crate::scope::RouteScope;
use anyhow::{Error, Result, anyhow};
use manyshake_template::{Template, UrlTemplate, Variable};
use std::fmt;

/// The `to` of either, with what it keeps of a request.
pub struct Destination {
    pub(crate) url: UrlTemplate,
    /// The start of a request's path that `url` stands for, if the rest is kept.
    pub(crate) prefix: Option<Vec<u8>>,
    keeps_query: bool,
    shown: String,
}

impl Destination {
    /// By default the path and the query are kept, but for one that `to` puts in by itself.
    pub fn new(
        setting: &str,
        to: &Template,
        scope: &RouteScope,
        keep_path: Option<bool>,
        keep_query: Option<bool>,
    ) -> Result<Self> {
        use Variable::{RequestPath, RequestQuery, RequestUrl};
        let in_setting = |why| anyhow!("in `{setting}`, {why}");
        to.refuse_nginx_groups().map_err(in_setting)?;
        scope
            .check_groups(to)
            .map_err(|why| in_setting(why.to_string()))?;
        let url = UrlTemplate::new(to);
        let url = url.map_err(|what| Error::msg(format!("give `{setting}` {what}")))?;
        let has_path = (to.variables())
            .any(|it| matches!(it, RequestPath | RequestUrl) || scope.is_group_of_path(it));
        let has_query = (to.variables()).any(|it| matches!(it, RequestQuery | RequestUrl));
        Ok(Self {
            url,
            prefix: (keep_path.unwrap_or(!has_path)).then(|| scope.stem().into()),
            keeps_query: keep_query.unwrap_or(!has_query && keep_path != Some(false)),
            shown: to.to_string(),
        })
    }

    /// That of `target`, if it is kept.
    pub(crate) fn query<'a>(&self, target: &'a str) -> Option<&'a str> {
        let (_, query) = target.split_once('?').filter(|_| self.keeps_query)?;
        Some(query)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

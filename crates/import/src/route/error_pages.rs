//! `error_page`, which may name a file, a place to sign in, or a location that takes over.

use super::access::AUTH_HEADER;
use super::{Outcome, Result, Run};
use crate::document::{Settings, Value};
use crate::locations::PASSES;
use crate::scope::Scope;
use crate::syntax::Directive;
use crate::text::Text;

/// The `error_page` that hands requests with `status` on and takes their new status, and its target.
fn handler<'a>(scope: &Scope<'a>, status: u16) -> Option<(&'a Directive, &'a str)> {
    let (page, target) = page_for(scope, status)?;
    let takes_over = page.has("=") || page.has("=200");
    (takes_over && target.starts_with(['@', '/'])).then_some((page, target))
}

fn page_for<'a>(scope: &Scope<'a>, status: u16) -> Option<(&'a Directive, &'a str)> {
    let page =
        (scope.list(&["error_page"]).into_iter()).find(|page| page.has(&status.to_string()))?;
    Some((page, page.args.last()?))
}

impl<'a> Run<'_, 'a> {
    /// As [`handler`], but nginx hands a request on only once.
    pub(super) fn handler(
        &self,
        scope: &Scope<'a>,
        status: u16,
    ) -> Option<(&'a Directive, &'a str)> {
        handler(scope, status).filter(|_| {
            !self.request.has_failed || self.server.scope.is_on("recursive_error_pages")
        })
    }

    pub(super) fn hand_over(&mut self, target: &str, page: &Directive) -> Result<Outcome> {
        self.request.has_failed = true;
        if target.starts_with('/') && !self.method_is(vec!["GET".into(), "HEAD".into()])? {
            let text = "`error_page`: other methods than GET and HEAD get 405, and are not turned into GET";
            self.notes.differs(page.problem(text));
            return Ok(Outcome::reply(405));
        }
        self.redirect_internally(target, page)
    }

    pub(super) fn error_pages(&mut self, scope: &Scope<'a>, settings: &mut Settings) -> Result<()> {
        let mut table = Settings::default();
        for page in scope.list(&["error_page"]).into_iter().rev() {
            let mut statuses: Vec<u16> =
                page.args.iter().filter_map(|it| it.parse().ok()).collect();
            // The rest of the translation follows these. 418 comes only from a `return`.
            statuses.retain(|&status| match status {
                401 => scope.unless_off("auth_request").is_none(),
                404 | 418 => handler(scope, status).is_none(),
                _ => true,
            });
            let is_plain = statuses.iter().all(|it| (400..600).contains(it))
                && !page.args.iter().any(|it| it.starts_with('='));
            match self.page_file(page.args.last().map_or("", String::as_str))? {
                _ if statuses.is_empty() => {}
                Some(file) if is_plain => statuses
                    .iter()
                    .for_each(|it| table.set(&it.to_string(), file.as_str())),
                _ => self.notes.missing(
                    page.problem("`error_page`: a page here is a file, and keeps its status"),
                ),
            }
        }
        let mut interceptions = ["proxy", "fastcgi"]
            .iter()
            .filter_map(|it| scope.unless_off(&format!("{it}_intercept_errors")));
        if let Some(it) = interceptions
            .next()
            .filter(|_| scope.get("error_page").is_some())
        {
            self.notes.missing(it.problem(format!(
                "`{}`: a backend's own error pages are passed on",
                it.name
            )));
        }
        if !table.0.is_empty() {
            settings.set("error_pages", table);
        }
        Ok(())
    }

    fn page_file(&mut self, target: &str) -> Result<Option<String>> {
        let found = self
            .server
            .locations
            .at(target)
            .filter(|_| target.starts_with('/') && !target.contains(['$', '?']));
        let is_action = |it: &Directive| {
            PASSES.contains(&it.name.as_str()) || ["return", "rewrite"].contains(&it.name.as_str())
        };
        let Some(found) = found.filter(|it| !it.scope.own().children().iter().any(is_action))
        else {
            return Ok(None);
        };
        let uri = std::mem::replace(&mut self.request.uri, target.into());
        let folder = self.folder(&found.scope);
        self.request.uri = uri;
        Ok(folder?.and_then(|it| it.file().as_literal().map(Into::into)))
    }

    /// Where a 401 of the `auth_request` leads.
    pub(super) fn sign_in(&mut self, scope: &Scope<'a>) -> Result<Option<Value>> {
        let Some((page, target)) = page_for(scope, 401) else {
            return Ok(None);
        };
        let mut named = self
            .server
            .scope
            .own()
            .all("location")
            .filter(|it| it.arg(0) == target);
        let returned = named
            .next()
            .and_then(|it| it.all("return").next())
            .and_then(|it| it.args.get(1));
        let url = self.expand(returned.map_or(target, String::as_str), scope)?;
        if url.is(&format!("{AUTH_HEADER}location")) {
            return Ok(Some(true.into()));
        } else if url.unknown().is_some() || url.head().starts_with('@') {
            self.notes
                .missing(page.problem("`error_page 401`: give `forward_auth` its `sign_in`"));
            return Ok(None);
        } else if returned.is_some()
            || !url.head().starts_with('/')
            || url.split_query().1.is_some()
        {
            return Ok(Some(url.into()));
        }
        self.notes.differs(
            page.problem("the client is redirected to this page, with its own URL in `rd`"),
        );
        Ok(Some(
            url.join(&"?rd=".into())
                .join(&Text::variable("request_uri"))
                .into(),
        ))
    }
}

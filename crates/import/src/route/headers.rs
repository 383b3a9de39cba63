//! What becomes of the headers of a request and of its response.

use super::access::AUTH_HEADER;
use super::{Kind, Outcome, Result, Run};
use crate::directives::lists;
use crate::document::{Settings, Value};
use crate::scope::{self, Scope};
use crate::syntax::Directive;
use crate::text::{Part, Text};
use std::collections::BTreeMap;

/// manyshake writes these itself, and lets no rule touch them.
const MANAGED: &str = "connection content-length expect keep-alive proxy-connection te trailer transfer-encoding upgrade";

/// Of the files whose scripts a browser runs, given their usual types.
const ACTIVE_EXTENSIONS: &str = "htm html svg xhtml xml";

/// A response that lacks one of these is less safe.
const PROTECTIVE: &str = "cache-control content-disposition content-security-policy \
    cross-origin-embedder-policy cross-origin-opener-policy cross-origin-resource-policy \
    permissions-policy referrer-policy set-cookie strict-transport-security x-content-type-options x-frame-options";

impl<'a> Run<'_, 'a> {
    /// `module` is `proxy` or `grpc`, and `host` the backend's.
    pub(super) fn request_headers(
        &mut self,
        scope: &Scope<'a>,
        module: &str,
        host: &str,
        settings: &mut Settings,
    ) -> Result<()> {
        self.request
            .variables
            .insert("proxy_host".into(), host.into());
        let lines = scope.list(&[&format!("{module}_set_header")]);
        if !lines
            .iter()
            .any(|line| line.arg(0).eq_ignore_ascii_case("host"))
        {
            settings.set("request_headers.set.Host", Text::from(host));
        }
        let mut removed = Vec::new();
        for line in lines {
            let (name, lower) = (line.arg(0), line.arg(0).to_ascii_lowercase());
            if lists(MANAGED, &lower) {
                continue;
            }
            let value = self.expand(line.arg(1), scope)?;
            if value
                .parts()
                .contains(&Part::Variable("remote_addr".into()))
            {
                self.server.trust.check_passed_on(scope, line)?;
            }
            let is_done_anyway = match lower.as_str() {
                "host" => value.is("http_host"),
                "x-forwarded-for" => value.is("proxy_add_x_forwarded_for"),
                "x-forwarded-proto" => {
                    self.server.trust.is_empty() && value == self.expand("$scheme", scope)?
                }
                _ => false,
            };
            if let Some(theirs) = value
                .as_variable()
                .and_then(|it| it.strip_prefix(AUTH_HEADER))
            {
                self.rules
                    .copied
                    .push((theirs.replace('_', "-"), name.into()));
            } else if value.is_empty() && lower != "host" {
                removed.push(name);
            } else if !is_done_anyway {
                settings.set_in("request_headers.set", name, self.checked(value, line)?);
            }
        }
        if !removed.is_empty() {
            settings.set("request_headers.remove", Value::list(removed));
        }
        Ok(())
    }

    /// Adds what `scope` does to every response.
    pub(super) fn respond(&mut self, scope: &Scope<'a>, mut outcome: Outcome) -> Result<Outcome> {
        if outcome.kind == Kind::Closed || self.request.is_subrequest {
            return Ok(outcome);
        }
        let Outcome { kind, settings, .. } = &mut outcome;
        let types = scope.list(&["types"]);
        let has_no_types = !types.is_empty() && types.iter().all(|it| it.children().is_empty());
        if matches!(kind, Kind::Files(_)) && !types.is_empty() && !has_no_types {
            self.keep_files_inert(scope, &types, settings)?;
        }
        let default_type = scope.value("default_type").filter(|_| match kind {
            Kind::Reply(_) => matches!(settings.get("reply"), Some(Value::Table(_))),
            Kind::Files(_) => has_no_types,
            _ => false,
        });
        // For a reply, the first is ours too, and the second just what nginx.conf comes with.
        let is_plain =
            |it: &&str| ["text/plain", "application/octet-stream"].contains(it) && !has_no_types;
        if let Some(name) = default_type.filter(|it| !is_plain(it)) {
            settings.set(
                "response_headers.on_success.set.Content-Type",
                Text::from(name),
            );
        }
        self.added_headers(scope, settings)?;
        self.expires(scope, settings)?;
        if matches!(kind, Kind::Files(_) | Kind::Proxy(_) | Kind::FastCgi) {
            compress(scope, settings);
        }
        if *kind != Kind::Redirect {
            self.error_pages(scope, settings)?;
        }
        Ok(outcome)
    }

    /// Where `types` keeps a browser from running the scripts in a file, as among uploads.
    fn keep_files_inert(
        &mut self,
        scope: &Scope<'a>,
        types: &[&Directive],
        settings: &mut Settings,
    ) -> Result<()> {
        // Those of the `http` block are the stock ones, or additions to them.
        if scope
            .0
            .iter()
            .all(|it| !lists("server location", &it.name) || it.all("types").next().is_none())
        {
            return Ok(());
        }
        let mut inert = BTreeMap::<_, Vec<_>>::new();
        for extension in ACTIVE_EXTENSIONS.split(' ') {
            let mut entries = types.iter().flat_map(|it| it.children()).rev();
            let name = entries
                .find(|it| it.has(extension))
                .map(|it| it.name.as_str())
                .or(scope.value("default_type"))
                .unwrap_or("text/plain");
            if !name.contains("html") && !name.contains("xml") {
                inert.entry(name).or_default().push(extension);
            }
        }
        for (name, extensions) in inert {
            if self.path_matches(&format!(r"(?i)\.(?:{})$", extensions.join("|")), types[0])? {
                settings.set(
                    "response_headers.on_success.set.Content-Type",
                    Text::from(name),
                );
                break;
            }
        }
        Ok(())
    }

    fn added_headers(&mut self, scope: &Scope<'a>, settings: &mut Settings) -> Result<()> {
        for line in scope.list(&["add_header"]) {
            let (mut name, lower) = (line.arg(0), line.arg(0).to_ascii_lowercase());
            let value = self.expand(line.arg(1), scope)?;
            // `forward_auth` passes its service's cookies on.
            if lists(MANAGED, &lower)
                || value.is_empty()
                || value.is(&format!("{AUTH_HEADER}set_cookie"))
            {
                continue;
            } else if let Some(variable) = value.unknown().filter(|_| !lists(PROTECTIVE, &lower)) {
                self.notes.missing(
                    line.problem(format!("the header {name}: ${variable} has no value here")),
                );
                continue;
            }
            let statuses = if line.arg(2) == "always" {
                ""
            } else {
                ".on_success"
            };
            // A response has only one of these.
            let is_single = ["content-type", "etag", "last-modified"].contains(&lower.as_str());
            if lower == "content-type" {
                name = "Content-Type";
            }
            let table = format!(
                "response_headers{statuses}.{}",
                if is_single { "set" } else { "add" }
            );
            let value = one_line(&self.checked(value, line)?).into();
            let all = match settings.take_in(&table, name).filter(|_| !is_single) {
                Some(Value::List(earlier)) => [earlier, vec![value]].concat(),
                earlier => earlier.into_iter().chain([value]).collect(),
            };
            settings.set_in(&table, name, Value::several(all));
        }
        Ok(())
    }

    fn expires(&mut self, scope: &Scope<'a>, settings: &mut Settings) -> Result<()> {
        let Some(expires) = scope.get("expires") else {
            return Ok(());
        };
        let time = match expires.arg(0).contains("$sent_http_") {
            true => Text::variable(""),
            false => self.expand(expires.arg(0), scope)?,
        };
        let control = match time.as_literal() {
            Some("off" | "") => return Ok(()),
            Some("max") => Some("max-age=315360000".into()),
            Some(time) if time == "epoch" || time.starts_with('-') => Some("no-cache".into()),
            time => (time.and_then(|it| scope::milliseconds(it.trim_start_matches('+'))))
                .map(|it| format!("max-age={}", it / 1000)),
        };
        match control {
            Some(text) => settings.set(
                "response_headers.on_success.set.Cache-Control",
                Text::from(text.as_str()),
            ),
            None => self
                .notes
                .missing(expires.problem("`expires` can be only a fixed time from now")),
        }
        Ok(())
    }
}

/// `module` is `proxy`, `grpc` or `fastcgi`.
pub fn hide(scope: &Scope<'_>, module: &str, settings: &mut Settings) {
    let names = scope
        .list(&[&format!("{module}_hide_header")])
        .into_iter()
        .map(|it: &Directive| it.arg(0));
    let names: Vec<_> = names
        .filter(|name| !lists(MANAGED, &name.to_ascii_lowercase()))
        .collect();
    if !names.is_empty() {
        settings.set("response_headers.remove", Value::list(names));
    }
}

fn compress(scope: &Scope<'_>, settings: &mut Settings) {
    let Some(module) = ["gzip", "brotli", "zstd"]
        .into_iter()
        .find(|it| scope.is_on(it))
    else {
        return;
    };
    let listed = scope
        .list(&[&format!("{module}_types")])
        .into_iter()
        .flat_map(|it| &it.args);
    let mut types = vec!["text/html"];
    for name in listed {
        // nginx has older names for the types of these files than we have.
        let ours = name.ends_with("javascript").then_some("text/javascript");
        for name in [name.as_str()].into_iter().chain(ours) {
            if !types.contains(&name) && (name.contains('/') || name == "*") {
                types.push(name);
            }
        }
    }
    settings.set("compress", Settings::one("types", Value::list(types)));
}

/// Long policies are often written over several lines.
fn one_line(text: &Text) -> Text {
    let parts = text.parts().iter().map(|part| match part {
        Part::Literal(text) => Part::Literal(text.replace('\n', " ")),
        other => other.clone(),
    });
    parts.collect()
}

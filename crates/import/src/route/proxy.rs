//! `proxy_pass` and `grpc_pass`.

use super::script::{split_target, with_query};
use super::{Kind, Outcome, Query, Result, Run, headers};
use crate::document::{Settings, Value};
use crate::locations::{self, Match};
use crate::scope::{self, Scope};
use crate::syntax::Directive;
use crate::text::{Part, Text};
use crate::upstream::Backends;

impl<'a> Run<'_, 'a> {
    pub(super) fn proxy(&mut self, scope: &Scope<'a>, pass: &'a Directive) -> Result<Outcome> {
        let module = pass.name.trim_end_matches("_pass");
        self.check_whole_request(scope)?;
        self.check_backend(scope, module)?;
        let url = self.expand(pass.arg(0), scope)?;
        let (scheme, host, target) = split_url(&url, module)
            .ok_or_else(|| pass.problem("a backend's address cannot depend on the request"))?;
        let backends = Backends::new(self.server.context, scope, scheme, host, pass)?;
        let mut settings = backends.settings;
        if scheme == "https" {
            self.backend_tls(
                scope,
                pass,
                backends.is_group.then_some(host),
                &mut settings,
            )?;
        }
        let default_port = if scheme == "https" { ":443" } else { ":80" };
        let host = if host.starts_with("unix:") {
            "localhost"
        } else {
            host.trim_end_matches(default_port)
        };
        self.request_headers(scope, module, host, &mut settings)?;
        headers::hide(scope, module, &mut settings);
        timeouts(scope, module, &mut settings)?;
        // Ours holds no response back, so it is only a streamed request that rules it out.
        if module == "proxy" && !scope.is_off("proxy_request_buffering") {
            settings.set("buffer", true);
        }
        self.retarget(scope, pass, &target)?;
        let maps_back = self.cookies(scope, &mut settings)
            | self.maps_redirects(
                scope,
                pass,
                settings.get("request_headers.set.Host") == Some(&Text::from(host).into()),
            );
        let mut outcome = Outcome::new(Kind::Proxy(backends.urls), settings);
        self.write_rewrite(maps_back, pass, &mut outcome)?;
        Ok(outcome)
    }

    /// Fails if nginx kept this backend from leading to `internal` locations.
    pub(super) fn check_backend(&self, scope: &Scope<'a>, module: &str) -> Result<()> {
        let is_redirect = |name: &String| name.eq_ignore_ascii_case("x-accel-redirect");
        let mut lines = scope
            .list(&[&format!("{module}_ignore_headers")])
            .into_iter();
        match lines.find(|it| it.args.iter().any(is_redirect)) {
            Some(line) if self.server.has("internal") && !self.request.is_subrequest => {
                let text = "on a site with an `internal` route, every backend's X-Accel-Redirect is followed";
                Err(line.problem(text).into())
            }
            _ => Ok(()),
        }
    }

    /// These keep parts of the request from the backend.
    fn check_whole_request(&self, scope: &Scope<'a>) -> Result<()> {
        let switches = ["proxy_pass_request_headers", "proxy_pass_request_body"].into_iter();
        let mut off = switches
            .filter(|it| scope.is_off(it))
            .filter_map(|it| scope.get(it));
        match off
            .next()
            .or(scope.get("proxy_method"))
            .filter(|_| !self.request.is_subrequest)
        {
            Some(it) => Err(it
                .problem(format!(
                    "`{}`: a backend gets the client's method, headers and body",
                    it.name
                ))
                .into()),
            None => Ok(()),
        }
    }

    /// `target` is what follows the host in `pass`.
    fn retarget(&mut self, scope: &Scope<'a>, pass: &Directive, target: &Text) -> Result<()> {
        let has_variables = pass.arg(0).contains('$');
        if target.is_empty() || (self.request.has_left_prefix && !has_variables) {
            return Ok(());
        } else if has_variables {
            self.request.replace_target(target);
            return Ok(());
        }
        let (uri, query) = split_target(&target.join(&self.tail(scope.location(), pass)?));
        self.request.uri = uri;
        if let Some(query) = query {
            self.request.query.own = query.own;
        }
        Ok(())
    }

    /// What follows the prefix of `location` in the path.
    pub(super) fn tail(&self, location: &Directive, at: &Directive) -> Result<Text> {
        let tail = match locations::parse(location) {
            (Match::Exact, _) => Some(Text::default()),
            (Match::Regex { .. } | Match::Named, _) => None,
            (_, prefix) if self.request.uri.is("uri") => {
                Some(Text::group(&self.patterns.starting(prefix, "(.*)"), 1))
            }
            (_, prefix) => self.request.uri.strip_prefix(&prefix.into()),
        };
        Ok(tail.ok_or_else(|| at.problem(format!("`{}` has no prefix to replace here", at.name)))?)
    }

    pub(super) fn write_rewrite(
        &self,
        maps_back: bool,
        at: &Directive,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let (uri, query) = (&self.request.uri, &self.request.query);
        let mut table = Settings::default();
        if maps_back {
            table.set("map_back", true);
        }
        if let [Part::Literal(new), Part::Group(old, 1)] = uri.parts()
            && let Some(path) = old
                .route_path()
                .filter(|it| it.ends_with('/') && new.ends_with('/'))
            && *query == Query::default()
        {
            let new = Text::from(new.as_str());
            let short = if maps_back {
                table.clone().and("to", new).into()
            } else {
                Value::from(new)
            };
            outcome.at_path = Some((path.into(), Settings::one("rewrite", short)));
        }
        if !uri.is("uri") || *query != Query::default() {
            table.set("to", self.checked(with_query(uri, &query.own), at)?);
            table = table
                .and("keep_path", false)
                .and("keep_query", !query.drops_original);
        }
        if !table.0.is_empty() {
            outcome.settings.set("rewrite", table);
        }
        Ok(())
    }

    /// By default, nginx changes only a `Location` that names the backend.
    fn maps_redirects(&self, scope: &Scope<'a>, pass: &Directive, sends_own_host: bool) -> bool {
        let lines = scope.list(&["proxy_redirect"]);
        if let Some(line) = lines.iter().find(|line| line.args.len() > 1) {
            let text = "`proxy_redirect` becomes `map_back`, which turns the backend's address and path into the client's";
            self.notes.differs(line.problem(text));
            return true;
        }
        let is_default = lines
            .first()
            .map_or(!pass.arg(0).contains('$'), |it| it.arg(0) == "default");
        is_default && sends_own_host && pass.name == "proxy_pass"
    }

    /// Returns whether their paths or domains are to be mapped back.
    fn cookies(&self, scope: &Scope<'a>, settings: &mut Settings) -> bool {
        let (mut table, mut names, mut maps_back) = (Settings::default(), Some(Vec::new()), false);
        let lines = [
            "proxy_cookie_flags",
            "proxy_cookie_path",
            "proxy_cookie_domain",
        ]
        .map(|it| scope.list(&[it]));
        for line in lines
            .concat()
            .into_iter()
            .filter(|line| line.args.len() > 1)
        {
            let mut flags: Vec<_> = line.args[1..].iter().flat_map(|it| it.split(';')).collect();
            let is_for_flags = line.name == "proxy_cookie_flags";
            // Before there were flags, people hung them on the path.
            if !is_for_flags && flags.remove(0) != line.arg(0) {
                maps_back = true;
                let text = format!(
                    "`{}` becomes `map_back`, which undoes just what the route changes",
                    line.name
                );
                self.notes.differs(line.problem(text));
            }
            match &mut names {
                _ if flags.is_empty() => {}
                Some(names) if is_for_flags && !line.arg(0).starts_with('~') => {
                    names.push(line.arg(0))
                }
                _ => names = None,
            }
            for flag in flags.iter().map(|it| it.trim().to_ascii_lowercase()) {
                match flag.split_once('=') {
                    None if flag == "secure" => table.set("secure", true),
                    None if flag == "httponly" => table.set("http_only", true),
                    Some(("samesite", value)) => table.set("same_site", value),
                    _ => self
                        .notes
                        .missing(line.problem(format!("the cookie flag `{flag}`"))),
                }
            }
        }
        if !table.0.is_empty() {
            names
                .into_iter()
                .for_each(|names| table.set("names", Value::list(names)));
            settings.set("response_cookies", table);
        }
        maps_back
    }

    /// `group` is the name of its `upstream` block.
    fn backend_tls(
        &mut self,
        scope: &Scope<'a>,
        pass: &Directive,
        group: Option<&str>,
        settings: &mut Settings,
    ) -> Result<()> {
        let module = pass.name.trim_end_matches("_pass");
        let get = |name| scope.get(&format!("{module}_ssl_{name}"));
        for (theirs, ours) in [
            ("trusted_certificate", "ca"),
            ("certificate", "cert"),
            ("certificate_key", "key"),
        ] {
            if let Some(directive) = get(theirs) {
                settings.set(
                    &format!("backend_{ours}"),
                    self.server.context.file(directive)?,
                );
            }
        }
        let verifies = scope.is_on(&format!("{module}_ssl_verify"));
        if !verifies {
            let text = "an https:// backend is always verified; if it signs its own certificate, give that as `backend_ca`";
            self.notes.differs(pass.problem(text));
        }
        if let Some(name) = get("name").filter(|it| it.arg(0) != "$proxy_host") {
            match self.expand(name.arg(0), scope)?.as_literal() {
                Some(text) => settings.set("backend_name", text),
                None => {
                    return Err(name
                        .problem("a backend's name cannot depend on the request")
                        .into());
                }
            }
        } else if let Some(group) = group.filter(|_| verifies) {
            settings.set("backend_name", group);
        }
        if module == "proxy" {
            settings.set("backend_http2", false);
        }
        Ok(())
    }
}

pub fn timeouts(scope: &Scope<'_>, module: &str, settings: &mut Settings) -> Result<()> {
    let (connect, read) = (
        format!("{module}_connect_timeout"),
        format!("{module}_read_timeout"),
    );
    let names = [
        (&*connect, "connect"),
        (&read, "first_byte"),
        (&read, "idle"),
        ("client_body_timeout", "request_body"),
    ];
    for (theirs, ours) in names {
        if let Some(it) = scope.get(theirs) {
            let time = scope::milliseconds(it.arg(0)).ok_or_else(|| it.invalid())?;
            settings.set_in("timeouts", ours, Value::time(time));
        }
    }
    Ok(())
}

/// Our scheme, the host and the rest. `None` if a variable may be part of the host.
fn split_url<'t>(url: &'t Text, module: &str) -> Option<(&'static str, &'t str, Text)> {
    let head = url.head();
    let (scheme, rest) = head.split_once("://").unwrap_or(("grpc", head));
    let scheme = match (module, scheme.to_ascii_lowercase().as_str()) {
        ("proxy", "http") => "http",
        ("grpc", "grpc") => "h2c",
        ("proxy", "https") | ("grpc", "grpcs") => "https",
        _ => return None,
    };
    let (host, start) = match rest.strip_prefix("unix:") {
        Some(path) => path.split_once(':').map_or((rest, ""), |(_, after)| {
            (&rest[..rest.len() - after.len() - 1], after)
        }),
        None => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
    };
    let target = Text::from(start).join(&url.strip_prefix(&head.into())?);
    let starts_with_slash = match target.parts().first() {
        None | Some(Part::Literal(_)) => true,
        Some(Part::Variable(name)) => ["uri", "request_uri"].contains(&name.as_str()),
        Some(_) => false,
    };
    (starts_with_slash && !host.is_empty()).then_some((scheme, host, target))
}

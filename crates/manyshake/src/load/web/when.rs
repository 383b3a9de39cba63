//! The requests that a route takes: its `host`, `path` and `when`.

use anyhow::{Result, bail};
use manyshake_config::Site;
use manyshake_config::site::{Options, Route};
use manyshake_config::values::{FieldName, List, Name};
use manyshake_config::when::{Expression, MethodName, Test, When};
use manyshake_http::{Fields, path};
use manyshake_web::{Condition, Conditions, RouteScope, Subject};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

pub(super) fn scope(route: &Route) -> Result<RouteScope> {
    Ok(RouteScope {
        host: route.host.clone().map(|host| host.0),
        prefix: prefix(route),
        when: route
            .when
            .as_ref()
            .map(conditions)
            .transpose()?
            .map(Into::into),
    })
}

/// A site's routes that have no `when`, by their hosts and prefixes.
pub(super) struct PlainRoutes<'a>(HashMap<(&'a Option<Name>, Vec<u8>), &'a Route>);

impl<'a> PlainRoutes<'a> {
    pub fn new(site: &'a Site) -> Self {
        let all = site.routes.iter().map(|route| route.get_ref());
        let plain = all.filter(|route| route.when.is_none());
        Self(plain.map(|it| ((&it.host, prefix(it)), it)).collect())
    }

    /// The options that are laid over the site's for `route`. One with a `when` and nothing to answer
    /// with only varies the plain route that would have had its requests, and so inherits from that.
    pub fn layers(&self, route: &'a Route, folder: &Path) -> Vec<Options> {
        let own = route.options(folder);
        let answers = !own.to.0.is_empty()
            || own.root.is_some()
            || own.redirect.is_some()
            || own.reply.is_some()
            || own.first_for_backends().is_some();
        let varies = route.when.is_some() && !answers;
        let Some(plain) = self.0.get(&(&route.host, prefix(route))).filter(|_| varies) else {
            return vec![own];
        };
        // What is only looked for in a route's last layer.
        let given = plain.options(folder);
        let merged = Options {
            to: given.to,
            balance: given.balance,
            sticky_cookie: given.sticky_cookie,
            slow_start: given.slow_start,
            health_check: given.health_check,
            backend_ca: given.backend_ca,
            backend_name: given.backend_name,
            backend_cert: given.backend_cert,
            backend_key: given.backend_key,
            backend_http2: given.backend_http2,
            root: given.root,
            redirect: given.redirect,
            reply: given.reply,
            strip_prefix: own.strip_prefix.or(given.strip_prefix),
            try_files: own.try_files.or(given.try_files),
            fallback: own.fallback.or(given.fallback),
            fastcgi: own.fastcgi.or(given.fastcgi),
            rewrite: own.rewrite.or(given.rewrite),
            script: own.script.or(given.script),
            ..own
        };
        vec![plain.options(folder), merged]
    }
}

fn prefix(route: &Route) -> Vec<u8> {
    path::normalize(route.path.0.as_bytes()).into()
}

fn conditions(when: &When) -> Result<Conditions> {
    let (mut wanted, mut unwanted, not) = (Vec::new(), Vec::new(), &when.not);
    add_method_and_paths(&when.method, &when.path, &mut wanted)?;
    add_method_and_paths(&not.method, &not.path, &mut unwanted)?;
    add_tests(&when.header, &when.query, &mut wanted, &mut unwanted)?;
    add_tests(&not.header, &not.query, &mut unwanted, &mut wanted)?;
    if wanted.is_empty() && unwanted.is_empty() {
        bail!("`when` is empty; give it a path, method, header or query, or leave it out");
    }
    Ok(Conditions { wanted, unwanted })
}

fn add_method_and_paths(
    methods: &Option<List<MethodName>>,
    paths: &List<Expression>,
    to: &mut Vec<Condition>,
) -> Result<()> {
    if let Some(List(methods)) = methods {
        if methods.is_empty() {
            bail!("`when` has an empty list of methods");
        }
        to.push(Condition::Method(
            methods.iter().map(|it| it.0.clone()).collect(),
        ));
    }
    for Expression(regex) in &paths.0 {
        to.push(Condition::matches(Subject::Path, regex)?);
    }
    Ok(())
}

/// What must be absent goes to the `opposite` list.
fn add_tests(
    headers: &BTreeMap<FieldName, Test>,
    arguments: &BTreeMap<String, Test>,
    to: &mut Vec<Condition>,
    opposite: &mut Vec<Condition>,
) -> Result<()> {
    for FieldName(name) in headers.keys() {
        let is_kept = ["host", "upgrade", "content-length"].contains(&&*name.to_ascii_lowercase());
        if !is_kept && !Fields::is_end_to_end(name) {
            bail!("`when` cannot see {name}, which belongs to one hop; for WebSocket use Upgrade");
        }
    }
    let headers = (headers.iter()).map(|(name, test)| (Subject::Header(name.0[..].into()), test));
    let arguments = (arguments.iter()).map(|(name, test)| (Subject::Query(name[..].into()), test));
    for (subject, test) in headers.chain(arguments) {
        match test {
            Test::IsPresent(true) => to.push(Condition::Present(subject)),
            Test::IsPresent(false) => opposite.push(Condition::Present(subject)),
            Test::Matches(regex) => to.push(Condition::matches(subject, regex)?),
        }
    }
    Ok(())
}

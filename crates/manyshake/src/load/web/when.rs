//! The requests that a route takes: its `host`, `path` and `when`.

use anyhow::{Result, bail};
use manyshake_config::site::Route;
use manyshake_config::values::{FieldName, List};
use manyshake_config::when::{Expression, MethodName, Test, When};
use manyshake_http::{Fields, path};
use manyshake_web::{Condition, Conditions, RouteScope, Subject};
use std::collections::BTreeMap;

pub(super) fn scope(route: &Route) -> Result<RouteScope> {
    Ok(RouteScope {
        host: route.host.clone().map(|host| host.0),
        prefix: path::normalize(route.path.0.as_bytes()).into(),
        when: route
            .when
            .as_ref()
            .map(conditions)
            .transpose()?
            .map(Into::into),
    })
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

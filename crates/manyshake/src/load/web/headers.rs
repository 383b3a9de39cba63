//! What a route does to the headers that pass through it.

use super::last;
use anyhow::{Context, Result, bail};
use manyshake_config::site::{HeaderRules, HeaderValues, Options};
use manyshake_web::{HeaderEdits, HeaderPolicy, RouteScope};

/// Edits add up over `layers`. Of the other options, the last that is set counts.
pub(super) fn header_policy(scope: &RouteScope, layers: &[&Options]) -> Result<HeaderPolicy> {
    let hints = last(layers, |layer| layer.early_hints.as_ref()).map_or(&[][..], |list| &list.0);
    let mut policy = HeaderPolicy {
        has_own_request_edits: layers[1..]
            .iter()
            .any(|own| !own.request_headers.is_empty()),
        forwarding_headers: last(layers, |layer| layer.forwarding_headers).unwrap_or(true),
        via: last(layers, |layer| layer.via).unwrap_or(false),
        early_hints: hints.iter().map(|hint| hint.0.clone()).collect(),
        early_hints_http1: last(layers, |layer| layer.early_hints_http1).unwrap_or(false),
        server_timing: last(layers, |layer| layer.server_timing).unwrap_or(false),
        ..HeaderPolicy::default()
    };
    for layer in layers {
        if layer.request_headers.on_success.is_some() {
            bail!("`request_headers.on_success` is unknown; it belongs in `response_headers`");
        }
        check_groups(scope, "request_headers", &layer.request_headers)?;
        check_groups(scope, "response_headers", &layer.response_headers)?;
        let mut request = layer.request_headers.clone();
        let hosts = (request.set).extract_if(.., |name, _| name.0.eq_ignore_ascii_case("host"));
        for (_, mut values) in hosts {
            policy.host = values.0.pop().map(|host| host.0);
        }
        add_edits(&mut policy.request, &request)?;
        add_edits(&mut policy.response, &layer.response_headers)?;
    }
    Ok(policy)
}

fn check_groups(scope: &RouteScope, setting: &str, rules: &HeaderRules) -> Result<()> {
    let on_success = rules.on_success.iter().flat_map(|it| [&it.set, &it.add]);
    let tables = [&rules.set, &rules.add].into_iter().chain(on_success);
    let mut values = tables
        .flat_map(|table| table.values())
        .flat_map(|list| &list.0);
    (values.try_for_each(|value| scope.check_groups(&value.0))).context(format!("in `{setting}`"))
}

fn add_edits(edits: &mut HeaderEdits, rules: &HeaderRules) -> Result<()> {
    (rules.remove.0.iter()).try_for_each(|name| edits.remove(&name.0))?;
    add_values(edits, &rules.set, &rules.add)?;
    if let Some(rules) = &rules.on_success {
        edits.is_for_success = true;
        add_values(edits, &rules.set, &rules.add)?;
        edits.is_for_success = false;
    }
    Ok(())
}

fn add_values(edits: &mut HeaderEdits, set: &HeaderValues, add: &HeaderValues) -> Result<()> {
    set.keys().try_for_each(|name| edits.remove(&name.0))?;
    for (name, values) in set.iter().chain(add) {
        edits.add(&name.0, values.0.iter().map(|value| &value.0))?;
    }
    Ok(())
}

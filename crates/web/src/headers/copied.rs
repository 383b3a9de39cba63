//! The headers that `forward_auth` copies, and those that its service is shown.

use super::client_cert::is_identity;
use super::spelling::{reads_as, starts_as};
use super::{Downstream, is_forwarding};
use crate::filters::FilteredClient;
use anyhow::{Result, bail};
use manyshake_http::{Fields, Request};

const AUTHORIZATION: &str = "authorization";

/// Those of every `forward_auth` of a site. Its backends believe them on any route, so no client's
/// are ever passed on.
#[derive(Clone, Default)]
pub struct CopiedHeaders(Vec<String>);

impl CopiedHeaders {
    /// Fails for a `name` that no service can set.
    pub fn add(&mut self, name: &str) -> Result<()> {
        let needed = ["cookie", "x-forwarded-for", "x-forwarded-proto"];
        if !Fields::is_end_to_end(name)
            || name.contains('*')
            || is_identity(name.as_bytes())
            || needed.iter().any(|it| reads_as(name.as_bytes(), it))
        {
            bail!(
                "`forward_auth` cannot copy a header to `{name}`; `rename` gives it another name"
            );
        }
        if !self.has(name.as_bytes()) {
            self.0.push(name.into());
        }
        Ok(())
    }

    /// In any spelling.
    pub(crate) fn has(&self, name: &[u8]) -> bool {
        self.0.iter().any(|own| reads_as(name, own))
    }

    /// Before anything looks at a request. `Authorization` stays for the access rules.
    pub(crate) fn remove_forged(&self, fields: &mut Fields) {
        if !self.0.is_empty() {
            fields.remove_where(|name| self.has(name) && !reads_as(name, AUTHORIZATION));
        }
    }

    /// Once the access rules are through, unless a service has put its own there.
    pub(crate) fn remove_credentials(&self, fields: &mut Fields, client: &FilteredClient<'_>) {
        let is_copied = || (client.state.as_ref()).is_some_and(|it| it.has_copied_authorization);
        if self.has(AUTHORIZATION.as_bytes()) && !is_copied() {
            fields.remove(AUTHORIZATION);
        }
    }
}

/// Those of `request`, less what a service would take for our word, or as meant for itself: a gRPC
/// server answers 200 to any call.
pub fn for_auth_service(
    request: &Request,
    client: &FilteredClient<'_>,
    downstream: &Downstream,
) -> Fields {
    let mut fields = request.fields.clone_with_room();
    fields.remove_where(|name| {
        is_forwarding(name)
            || is_identity(name)
            || ["x-original-", "if-"].iter().any(|it| starts_as(name, it))
            || ["content-type", "expect", "range"]
                .iter()
                .any(|it| reads_as(name, it))
    });
    let certificate = downstream.certificate.as_ref();
    if let Some(certificate) = certificate.filter(|_| client.site.asks_for_certificate) {
        certificate.add_to(&mut fields);
    }
    fields
}

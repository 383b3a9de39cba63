//! The rules that can refuse a request.

use super::ServiceLoader;
use crate::load::Loading;
use anyhow::{Result, ensure};
use manyshake_config::rules::{Clients, Switch};
use manyshake_config::site::Options;
use manyshake_config::values::{List, Size};
use manyshake_web::{AccessRules, AddressSet, BasicAuth, PasswordFile, RateLimiter, RouteScope};

impl ServiceLoader<'_, '_> {
    /// `None` if `own` has no such rule. `index` is that of the files in `scope`.
    pub(super) fn access(
        &mut self,
        scope: &RouteScope,
        own: &Options,
        index: &[String],
        internal: Option<bool>,
    ) -> Result<Option<AccessRules>> {
        let set = |list: &List<Clients>| AddressSet::new(list.0.iter().flat_map(|it| &it.0));
        let (allow, deny) = (own.allow.as_ref().map(set), own.deny.as_ref().map(set));
        let mut rules = AccessRules::new(scope, index, allow, deny)?;
        rules.internal = internal.map(|is_on| is_on.then_some(()));
        // The same from one load to the next, and different for each site and route.
        let listen = self.site.listen.as_ref().map(|list| &list.0);
        let key = (&self.site.names.0, &self.site.cert.0, listen, scope);
        rules.rate_limit = own.rate_limit.as_ref().map(|Switch(limit)| {
            limit.map(|it| RateLimiter::new(it.rate.count, it.rate.period, it.burst, key))
        });
        rules.max_body_bytes =
            (own.max_body_bytes.as_ref()).map(|Switch(size)| size.map(|Size(bytes)| bytes));
        if let Some(Switch(auth)) = &own.basic_auth {
            let Loading {
                previous,
                passwords,
                loader,
                ..
            } = &mut *self.loading;
            let earlier = previous.map(|loaded| &loaded.passwords);
            let auth = auth.as_ref().map(|auth| {
                let users = || {
                    let users = PasswordFile::load(&auth.file, passwords, earlier, loader);
                    // That error would show the password, on the status page too.
                    let is_login = auth.file.to_string_lossy().contains(':') && !auth.file.exists();
                    ensure!(
                        users.is_ok() || !is_login,
                        "`basic_auth` names no file; give a password file, not USER:PASSWORD"
                    );
                    users
                };
                BasicAuth::new(auth.realm.as_deref(), users)
            });
            rules.basic_auth = Some(auth.transpose()?);
        }
        if let Some(Switch(rule)) = &own.forward_auth {
            let rule = rule
                .as_ref()
                .map(|rule| self.forward_auth(scope, rule).map(Box::new));
            rules.forward_auth = Some(rule.transpose()?);
        }
        Ok((!rules.is_empty()).then_some(rules))
    }
}

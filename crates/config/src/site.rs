//! The `[[site]]` and `[[site.route]]` tables.

use crate::backend::{Backend, Balance, HealthCheck, StickyCookie};
use crate::compress::Compress;
use crate::error_pages::ErrorPageFiles;
use crate::files::{Fallback, FastCgi};
use crate::forward_auth::ForwardAuth;
use crate::rewrite::{ResponseCookies, Rewrite};
use crate::rules::{BasicAuth, Clients, FixedReply, RateLimit, Redirect, Short, Switch};
use crate::script::Script;
use crate::tls::{ClientCert, GroupName, MinVersion, SuiteName, TlsMode};
use crate::values::{
    Address, Delay, FieldName, FieldText, FieldValue, Key, List, Name, PathPrefix, Protocol,
    ProxyVersion, Size, Text, Time,
};
use crate::when::When;
use manyshake_credentials::{KeyFiles, KeySource};
use manyshake_upstream::Scheme;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use toml::Spanned;

/// Defines a table with its own fields and all those of [`Options`]. serde's `flatten` would do
/// the same, but it loses the line numbers and lets unknown names pass.
macro_rules! tables {
    ($shared:tt $($(#[$doc:meta])* $name:ident $own:tt)*) => {
        tables!(@struct /** What both a site and a route can set. */ Options {} $shared);
        $(tables!(@struct $(#[$doc])* $name $own $shared); tables!(@take $name $shared);)*
    };
    (@struct $(#[$doc:meta])* $name:ident { $($own:tt)* } { $($field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $($own)* $(pub $field: $type,)* }
    };
    (@take $name:ident { $($field:ident: $type:ty,)* }) => {
        impl $name {
            /// Its options, with relative paths starting at `folder`.
            pub fn options(&self, folder: &Path) -> Options {
                Options { $($field: self.$field.clone(),)* }.anchored(folder)
            }
        }
    };
}

tables! {
    {
        to: List<Backend>,
        balance: Option<Short<Balance>>,
        sticky_cookie: Option<StickyCookie>,
        slow_start: Option<Delay>,
        health_check: Option<HealthCheck>,
        backend_ca: Option<PathBuf>,
        backend_name: Option<Name>,
        backend_cert: Option<PathBuf>,
        backend_key: Option<PathBuf>,
        backend_http2: Option<bool>,
        root: Option<PathBuf>,
        strip_prefix: Option<bool>,
        index: Option<List<String>>,
        try_files: Option<List<Text>>,
        fallback: Option<Fallback>,
        listing: Option<bool>,
        fastcgi: Option<FastCgi>,
        request_headers: HeaderRules,
        response_headers: HeaderRules,
        forwarding_headers: Option<bool>,
        via: Option<bool>,
        early_hints: Option<List<FieldValue>>,
        early_hints_http1: Option<bool>,
        server_timing: Option<bool>,
        response_cookies: Option<ResponseCookies>,
        rewrite: Option<Switch<Rewrite>>,
        redirect: Option<Short<Redirect>>,
        reply: Option<Short<FixedReply>>,
        allow: Option<List<Clients>>,
        deny: Option<List<Clients>>,
        rate_limit: Option<Switch<RateLimit>>,
        basic_auth: Option<Switch<BasicAuth>>,
        forward_auth: Option<Switch<ForwardAuth>>,
        script: Option<Switch<Script>>,
        max_body_bytes: Option<Switch<Size>>,
        buffer: Option<bool>,
        compress: Option<Compress>,
        error_pages: Option<ErrorPageFiles>,
        timeouts: SiteTimeouts,
    }
    /// A `[[site]]`.
    Site {
        pub names: List<Name>,
        pub listen: Option<List<Address>>,
        pub tls: TlsMode,
        pub cert: List<PathBuf>,
        pub key: List<Key>,
        pub key_password_file: Option<PathBuf>,
        pub ocsp: List<PathBuf>,
        pub client_ca: Option<List<PathBuf>>,
        pub client_crl: List<PathBuf>,
        pub client_cert: Option<ClientCert>,
        pub tls_min_version: Option<MinVersion>,
        pub tls_suites: Option<List<SuiteName>>,
        pub tls_groups: Option<List<GroupName>>,
        pub alpn: List<Protocol>,
        pub send_proxy: Option<ProxyVersion>,
        #[serde(rename = "route")]
        pub routes: Vec<Spanned<Route>>,
    }
    /// A `[[site.route]]`.
    Route {
        pub host: Option<Name>,
        pub path: PathPrefix,
        pub when: Option<When>,
        pub internal: Option<bool>,
    }
}

impl Site {
    /// Whether it passes bytes through, rather than speak HTTP.
    pub fn is_relay(&self) -> bool {
        (self.to.0.iter()).any(|backend| backend.0.url.scheme == Scheme::Tcp)
    }

    pub fn key_files(&self) -> KeyFiles {
        KeyFiles {
            certs: self.cert.0.clone(),
            keys: self.key.0.iter().map(|key| key.0.clone()).collect(),
            password_file: self.key_password_file.clone(),
        }
    }

    /// Makes the paths of its certificates and keys start at `folder`.
    pub(crate) fn anchor_keys(&mut self, folder: &Path) -> Result<(), &'static str> {
        // It would stand for the folder, with whatever keys are there.
        let empty = PathBuf::new();
        if self.cert.0.contains(&empty) {
            return Err("`cert` is empty; give a file, or leave it out");
        } else if (self.key.0.iter()).any(|key| key.0 == KeySource::File(empty.clone())) {
            return Err("`key` is empty; give a file, or leave it out");
        }
        let keys = self.key.0.iter_mut().map(|key| key.0.path_mut());
        for path in (self.cert.0.iter_mut().chain(keys)).chain(&mut self.key_password_file) {
            *path = folder.join(&*path);
        }
        Ok(())
    }
}

impl Options {
    fn anchored(mut self, folder: &Path) -> Self {
        let sockets = self
            .to
            .0
            .iter_mut()
            .filter_map(|backend| backend.0.url.unix_path_mut());
        // An empty root must not become the configuration's own folder, where the keys are.
        let root = self
            .root
            .iter_mut()
            .filter(|root| !root.as_os_str().is_empty());
        let tls = [
            &mut self.backend_ca,
            &mut self.backend_cert,
            &mut self.backend_key,
        ];
        for path in sockets.chain(tls.into_iter().flatten()).chain(root) {
            *path = folder.join(&*path);
        }
        for page in self.error_pages.iter_mut().flat_map(BTreeMap::values_mut) {
            *page = folder.join(&*page);
        }
        if let Some(Switch(Some(BasicAuth { file, .. }))) = &mut self.basic_auth {
            *file = folder.join(&*file);
        }
        if let Some(Switch(Some(rule))) = &mut self.forward_auth {
            rule.anchor(folder);
        }
        if let Some(Switch(Some(script))) = &mut self.script {
            script.anchor(folder);
        }
        self
    }

    /// The name of an option that is set and means nothing without a `to`, if there is one.
    pub fn first_for_backends(&self) -> Option<&'static str> {
        let set = [
            ("balance", self.balance.is_some()),
            ("sticky_cookie", self.sticky_cookie.is_some()),
            ("slow_start", self.slow_start.is_some()),
            ("health_check", self.health_check.is_some()),
            ("backend_ca", self.backend_ca.is_some()),
            ("backend_name", self.backend_name.is_some()),
            ("backend_cert", self.backend_cert.is_some()),
            ("backend_key", self.backend_key.is_some()),
            ("backend_http2", self.backend_http2.is_some()),
        ];
        set.into_iter()
            .find_map(|(name, is_set)| is_set.then_some(name))
    }

    /// The name of an option that is set and means nothing without HTTP, if there is one.
    pub fn first_for_http(&self) -> Option<&'static str> {
        let set = [
            ("sticky_cookie", self.sticky_cookie.is_some()),
            ("request_headers", !self.request_headers.is_empty()),
            ("response_headers", !self.response_headers.is_empty()),
            ("forwarding_headers", self.forwarding_headers.is_some()),
            ("via", self.via.is_some()),
            ("early_hints", self.early_hints.is_some()),
            ("early_hints_http1", self.early_hints_http1.is_some()),
            ("server_timing", self.server_timing.is_some()),
            ("index", self.index.is_some()),
            ("root", self.root.is_some()),
            ("strip_prefix", self.strip_prefix.is_some()),
            ("try_files", self.try_files.is_some()),
            ("fallback", self.fallback.is_some()),
            ("listing", self.listing.is_some()),
            ("fastcgi", self.fastcgi.is_some()),
            ("response_cookies", self.response_cookies.is_some()),
            ("rewrite", self.rewrite.is_some()),
            ("redirect", self.redirect.is_some()),
            ("reply", self.reply.is_some()),
            ("basic_auth", self.basic_auth.is_some()),
            ("forward_auth", self.forward_auth.is_some()),
            ("script", self.script.is_some()),
            ("max_body_bytes", self.max_body_bytes.is_some()),
            ("buffer", self.buffer.is_some()),
            ("compress", self.compress.is_some()),
            ("error_pages", self.error_pages.is_some()),
            (
                "timeouts.request_body",
                self.timeouts.request_body.is_some(),
            ),
            ("timeouts.first_byte", self.timeouts.first_byte.is_some()),
        ];
        set.into_iter()
            .find_map(|(name, is_set)| is_set.then_some(name))
    }
}

/// Those of the server's time limits that a site or a route can replace.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SiteTimeouts {
    pub connect: Option<Time>,
    pub request_body: Option<Time>,
    pub first_byte: Option<Time>,
    pub idle: Option<Time>,
}

/// Applied in the order of the fields.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HeaderRules {
    pub remove: List<FieldName>,
    pub set: HeaderValues,
    pub add: HeaderValues,
    /// Only for responses.
    pub on_success: Option<SuccessHeaders>,
}

pub type HeaderValues = BTreeMap<FieldName, List<FieldText>>;

/// For responses whose status is below 400.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SuccessHeaders {
    pub set: HeaderValues,
    pub add: HeaderValues,
}

impl HeaderRules {
    pub fn is_empty(&self) -> bool {
        self.remove.0.is_empty()
            && self.set.is_empty()
            && self.add.is_empty()
            && self.on_success.is_none()
    }
}

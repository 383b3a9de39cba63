//! Loads each site: its names and keys, what serves it, and its TLS settings.

mod names;

use super::acme::Managed;
use super::listeners::NameTable;
use super::{Loading, Service, tls, upstream};
use anyhow::Result;
use manyshake_config::{self as config, tls::TlsMode};
use manyshake_credentials::{KeyRing, SiteIdentities, new_key_algorithm};
use manyshake_http::h3;
use manyshake_net::postgres;
use manyshake_tls::{Pattern, TlsSite};
use manyshake_upstream::Upstreams;
use std::collections::HashSet;
use std::sync::Arc;
use toml::Spanned;

type Entry = Spanned<config::Site>;

/// Four lists with a member for each site, and what the sites share.
pub struct SiteLoader {
    pub sites: Vec<TlsSite>,
    pub services: Vec<Service>,
    pub summaries: Vec<SiteIdentities>,
    /// Their URLs.
    pub backends: Vec<Vec<String>>,
    /// One for each listener.
    pub names: Vec<NameTable>,
    pub upstreams: Upstreams,
    pub ring: KeyRing,
    pub tls_files: tls::TlsFiles,
}

impl SiteLoader {
    pub fn load(loading: &mut Loading<'_>, acme: Option<&Managed>) -> Result<Self> {
        let mut all = Self {
            upstreams: upstream::registry(loading),
            ring: KeyRing::new(new_key_algorithm(
                loading.config.provider.0,
                &loading.config.providers.0,
            )),
            sites: Vec::new(),
            services: Vec::new(),
            summaries: Vec::new(),
            backends: Vec::new(),
            names: Vec::new(),
            tls_files: Default::default(),
        };
        for entry in &loading.config.sites {
            let summary = all.summary(entry, acme, loading);
            let located = |error| loading.config.source.error(&entry.span(), error);
            all.summaries.push(summary.map_err(located)?);
            let service = all.service(entry, loading)?;
            all.services.push(service);
            let mut names = all.summaries.last().into_iter().flat_map(|it| &it.names);
            let name = names.find(|it| !it.is_wildcard()).map(ToString::to_string);
            all.backends
                .push(all.upstreams.finish_site(name.as_deref()));
        }
        all.names = all.assign_names(loading)?;
        let tables = all.names.clone();
        let owned: HashSet<_> = (tables.iter().flat_map(|table| &table[..]))
            .map(|(name, site)| (name, *site))
            .collect();
        for position in 0..all.summaries.len() {
            let mut names = all.summaries[position].names.clone();
            names.retain(|name| owned.contains(&(name, position)));
            all.add_tls(names, loading)?;
        }
        Ok(all)
    }

    fn add_tls(&mut self, names: Vec<Pattern>, loading: &mut Loading<'_>) -> Result<()> {
        let (config, position) = (loading.config, self.sites.len());
        let (entry, service) = (&config.sites[position], &self.services[position]);
        let settings = entry.get_ref();
        let located = |error| config.source.error(&entry.span(), error);
        let identities = || self.summaries[position].identities.iter();
        let mut site = TlsSite {
            names,
            certificates: identities().map(|own| own.certificate.clone()).collect(),
            validity: identities().map(|own| own.valid.clone()).collect(),
            alpn: (settings.alpn.0.iter().map(|name| name.0.clone().into())).collect(),
            ..TlsSite::default()
        };
        if !settings.tls.ends_tls() {
            site.names.clear();
        } else if settings.tls == TlsMode::Postgres {
            site.alpn = vec![postgres::ALPN.into()];
        } else if matches!(service, Service::Web(_)) {
            if site.alpn.is_empty() {
                site.alpn = manyshake_web::ALPN.map(Vec::from).into();
            }
            site.is_http = true;
            // What stays in `alpn` is for TCP.
            site.http3 = config.http3.unwrap_or(true) && site.alpn.iter().any(|it| it == h3::ALPN);
            site.alpn.retain(|name| name != h3::ALPN);
        }
        (self.tls_files.apply(settings, &mut site, loading)).map_err(located)?;
        self.sites.push(site);
        Ok(())
    }

    fn summary(
        &mut self,
        entry: &Entry,
        acme: Option<&Managed>,
        loading: &mut Loading<'_>,
    ) -> Result<SiteIdentities> {
        let (config, settings) = (loading.config, entry.get_ref());
        let names: Vec<_> = settings.names.0.iter().map(|name| name.0.clone()).collect();
        if !settings.tls.ends_tls() {
            return Ok(SiteIdentities::new(names, Arc::default()));
        }
        let acme = acme.filter(|_| config.orders_for(settings));
        let previous =
            (loading.previous).map(|old| (&old.keys, &*old.server.sites, &old.summaries[..]));
        let identities = match acme {
            Some(acme) => acme.identities(&names),
            None => self
                .ring
                .get(settings.key_files(), &names, previous, loading)?,
        };
        let site = SiteIdentities::new(names, identities);
        for name in settings
            .names
            .0
            .iter()
            .filter(|name| !site.is_certified(&name.0))
        {
            let warning = format!(
                "no certificate of the site {} is valid for that name",
                name.0
            );
            loading.warnings.push(warning);
        }
        if site.is_made_up && acme.is_none() && !entry.span().is_empty() {
            let warning = "this site has no `cert`, so it gets a made-up one that no client trusts";
            let warning = config.source.error(&entry.span(), warning);
            loading.warnings.push(warning.to_string());
        }
        Ok(site)
    }

    fn service(&mut self, entry: &Entry, loading: &mut Loading<'_>) -> Result<Service> {
        let service = Service::new(loading, entry, &mut self.upstreams);
        // Its `root` may be away for a moment.
        let earlier =
            (loading.previous).and_then(|old| old.server.services.get(self.services.len()));
        loading.or_last_good(service, earlier)
    }
}

//! Loads each site: its names and keys, what serves it, and its TLS settings.

mod names;

use super::{Loading, Service, Summary, tls};
use crate::acme::Managed;
use crate::config;
use crate::keys::{Identity, Ring};
use crate::quic::Offer;
use crate::upstream::Upstreams;
use crate::web;
use anyhow::Result;
use manyshake_tls::{Pattern, Site};
use std::collections::HashSet;
use toml::Spanned;

type Entry = Spanned<config::Site>;

/// Three lists with a member for each site, and what the sites share.
#[derive(Default)]
pub struct Gathered {
    pub sites: Vec<Site>,
    pub services: Vec<Service>,
    pub summaries: Vec<Summary>,
    pub upstreams: Upstreams,
    pub ring: Ring,
    pub tls_files: tls::Files,
}

impl Gathered {
    pub fn load(loading: &mut Loading<'_>, acme: Option<&Managed>) -> Result<Self> {
        let earlier = loading.previous.map(|old| &old.server.upstreams);
        let mut all = Self {
            upstreams: Upstreams::after(earlier),
            ..Self::default()
        };
        if let Some(earlier) = earlier.filter(|_| loading.is_refresh) {
            all.upstreams.keep_trust(earlier);
        }
        for entry in &loading.config.sites {
            let summary = all.summary(entry, acme, loading);
            let located = |error| loading.config.source.error(&entry.span(), error);
            all.summaries.push(summary.map_err(located)?);
            let service = all.service(entry, loading)?;
            all.services.push(service);
        }
        for names in all.share_out_names(loading)? {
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
        let mut site = Site {
            names,
            certificates: identities().map(|own| own.certificate.clone()).collect(),
            validity: identities().map(|own| own.valid.clone()).collect(),
            alpn: (settings.alpn.0.iter().map(|name| name.0.clone().into())).collect(),
            ..Site::default()
        };
        if matches!(service, Service::Web(_)) {
            if site.alpn.is_empty() {
                site.alpn = web::ALPN.map(Vec::from).into();
            }
            Offer::take_from_alpn(config, &mut site);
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
    ) -> Result<Summary> {
        let (config, settings) = (loading.config, entry.get_ref());
        let mut names: Vec<_> = settings.names.0.iter().map(|name| name.0.clone()).collect();
        let acme = acme.filter(|_| config.orders_for(settings));
        let identities = match acme {
            Some(acme) => acme.identities(&names),
            None => self.ring.get(settings, &names, loading)?,
        };
        let certified = || identities.iter().flat_map(|own| &own.certificate.names);
        for name in &names {
            if !certified().any(|pattern| pattern.covers(name)) {
                let warning = format!("no certificate of the site {name} is valid for that name");
                loading.warnings.push(warning);
            }
        }
        if names.is_empty() {
            names = certified_names(&identities);
        }
        let is_made_up = identities[0].key_file.is_none();
        if is_made_up && acme.is_none() && !entry.span().is_empty() {
            let warning = "this site has no `cert`, so it gets a made-up one that no client trusts";
            let warning = config.source.error(&entry.span(), warning);
            loading.warnings.push(warning.to_string());
        }
        Ok(Summary {
            names,
            identities,
            is_made_up,
        })
    }

    fn service(&mut self, entry: &Entry, loading: &mut Loading<'_>) -> Result<Service> {
        match (
            Service::new(loading, entry, &mut self.upstreams),
            loading.previous,
        ) {
            // Its `root` may be away for a moment.
            (Err(error), Some(previous)) => {
                loading.tolerate(error)?;
                Ok(previous.server.services[self.services.len()].clone())
            }
            (service, _) => service,
        }
    }
}

/// Each once, in the order of the certificates.
fn certified_names(identities: &[Identity]) -> Vec<Pattern> {
    let mut seen = HashSet::new();
    let names = identities.iter().flat_map(|own| &own.certificate.names);
    names.filter(|name| seen.insert(*name)).cloned().collect()
}

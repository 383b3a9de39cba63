//! Loads each site: its names and keys, what serves it, and its TLS settings.

use super::{Loading, Service, Summary, tls};
use crate::acme::Managed;
use crate::config;
use crate::keys::Ring;
use crate::quic::Offer;
use crate::upstream::Upstreams;
use crate::web;
use anyhow::{Result, bail};
use manyshake_tls::{Pattern, Site};
use std::collections::{HashMap, HashSet};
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
    /// The position of the site that has each name in its `names`.
    owners: HashMap<Pattern, usize>,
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
            all.add(entry, acme, loading)?;
        }
        // A name that was taken from a certificate gives way to another site's.
        for (position, site) in all.sites.iter_mut().enumerate() {
            (site.names).retain(|name| all.owners.get(name).is_none_or(|&owner| owner == position));
        }
        Ok(all)
    }

    fn add(
        &mut self,
        entry: &Entry,
        acme: Option<&Managed>,
        loading: &mut Loading<'_>,
    ) -> Result<()> {
        let (config, settings) = (loading.config, entry.get_ref());
        let located = |error| config.source.error(&entry.span(), error);
        let summary = self.summary(entry, acme, loading).map_err(located)?;
        self.claim_names(settings, &summary, config)
            .map_err(located)?;
        let service = self.service(entry, loading)?;
        let identities = summary.identities.iter();
        let mut site = Site {
            names: summary.names.clone(),
            certificates: identities.map(|own| own.certificate.clone()).collect(),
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
        self.services.push(service);
        self.summaries.push(summary);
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
            let mut seen = HashSet::new();
            names.extend(certified().filter(|name| seen.insert(*name)).cloned());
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

    fn claim_names(
        &mut self,
        settings: &config::Site,
        summary: &Summary,
        config: &config::Config,
    ) -> Result<()> {
        let position = self.sites.len();
        for name in settings.names.0.iter().map(|name| &name.0) {
            let owner = *self.owners.entry(name.clone()).or_insert(position);
            if owner != position {
                let line = config.source.line(&config.sites[owner].span());
                bail!("the site on line {line} has the name {name} too");
            }
        }
        if summary.names.is_empty() && position > 0 {
            bail!("no client can reach this site: give it `names`");
        }
        Ok(())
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

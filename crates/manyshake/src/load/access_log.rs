//! The access log's settings.

use super::Loading;
use anyhow::{Result, anyhow};
use manyshake_accesslog::Destination;
use manyshake_credentials::SiteIdentities;
use manyshake_net::AccessLog;
use std::sync::Arc;

/// Opens nothing.
pub fn load(loading: &mut Loading<'_>, sites: &[SiteIdentities]) -> Result<Option<Arc<AccessLog>>> {
    let config = loading.config;
    // A bad format is an error even while the log is off.
    let format = Arc::new(config.log.format(&config.source)?);
    let Some(setting) = config.log.destination() else {
        return Ok(None);
    };
    let (span, destination) = (setting.span(), setting.into_inner());
    let earlier = loading.previous.and_then(|old| old.server.log.as_ref());
    let earlier = earlier.filter(|earlier| earlier.destination == destination);
    if earlier.is_none() {
        destination.check().map_err(|error| {
            let message = anyhow!("cannot write the access log {destination}: {error}");
            config.source.error(&span, message)
        })?;
    }
    if let Destination::File(path) = &destination {
        loading.keep_secret(path);
    }
    let first_name = |site: &SiteIdentities| Some(site.names.first()?.to_string().into());
    Ok(Some(Arc::new(AccessLog {
        destination,
        format,
        sink: earlier.map_or_else(Arc::default, |earlier| earlier.sink.clone()),
        site_names: sites.iter().map(first_name).collect(),
    })))
}

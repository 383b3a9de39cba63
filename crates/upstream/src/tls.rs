//! TLS to `https://` backends, which are always verified.

use crate::roots::Roots;
use crate::settings::UpstreamSettings;
use crate::url::BackendUrl;
use anyhow::{Context, Result};
use manyshake_os::stream::Stream;
use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;

/// The authorities in each CA file, and the system's, read once each.
#[derive(Clone, Default)]
pub(crate) struct RootsCache(HashMap<Option<PathBuf>, Arc<Roots>>);

impl RootsCache {
    pub(crate) fn connector(
        &mut self,
        url: &BackendUrl,
        settings: &UpstreamSettings,
    ) -> Result<Connector> {
        let key = settings.ca.clone();
        let roots = match self.0.get(&key) {
            Some(roots) => roots.clone(),
            None => self
                .0
                .entry(key)
                .or_insert(Arc::new(crate::roots::read(
                    settings.ca.as_deref(),
                    "backend_ca",
                )?))
                .clone(),
        };
        let name = settings
            .server_name
            .as_deref()
            .unwrap_or(url.host())
            .to_owned();
        let name = ServerName::try_from(name).context("`backend_name` is not a host's name")?;
        Ok(Connector {
            connector: Arc::new(roots.client_config()?).into(),
            name,
            trust: roots.digest(),
        })
    }
}

pub(crate) struct Connector {
    connector: TlsConnector,
    name: ServerName<'static>,
    /// Changes with the authorities.
    pub(crate) trust: u64,
}

impl Connector {
    /// Also returns whether the backend chose HTTP/2.
    pub(crate) async fn connect(
        &self,
        stream: Stream,
        offers_h2: bool,
    ) -> io::Result<(TlsStream<Stream>, bool)> {
        let offers = ["h2", "http/1.1"]
            .into_iter()
            .skip(usize::from(!offers_h2))
            .map(Vec::from);
        let stream = self
            .connector
            .with_alpn(offers.collect())
            .connect(self.name.clone(), stream)
            .await?;
        let is_h2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((stream, is_h2))
    }
}

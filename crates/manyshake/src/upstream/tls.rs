//! TLS to `https://` backends, which are always verified.

use crate::config::target::Target;
use crate::config::values::Name;
use crate::roots::Roots;
use anyhow::{Context, Result};
use manyshake_os::stream::Stream;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;

/// The authorities in each CA file, and the system's, read once each.
#[derive(Clone, Default)]
pub(super) struct Trust(HashMap<Option<PathBuf>, Arc<Roots>>);

impl Trust {
    pub(super) fn connector(
        &mut self,
        target: &Target,
        ca: Option<&Path>,
        name: Option<&Name>,
    ) -> Result<Connector> {
        let key = ca.map(PathBuf::from);
        let roots = match self.0.get(&key) {
            Some(roots) => roots.clone(),
            None => self
                .0
                .entry(key)
                .or_insert(Arc::new(crate::roots::read(ca, "backend_ca")?))
                .clone(),
        };
        let name = name.map_or(target.host().into(), |name| name.0.to_string());
        let name = ServerName::try_from(name).context("`backend_name` is not a host's name")?;
        Ok(Connector {
            connector: Arc::new(roots.client_config()?).into(),
            name,
            trust: roots.digest(),
        })
    }
}

pub(super) struct Connector {
    connector: TlsConnector,
    name: ServerName<'static>,
    /// Changes with the authorities.
    pub(super) trust: u64,
}

impl Connector {
    /// Also returns whether the backend chose HTTP/2.
    pub(super) async fn connect(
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

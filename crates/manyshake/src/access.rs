//! Watches requests and relayed connections go by, for the access log and the metrics.

mod caller;
mod passage;
mod pen;
mod tap;

pub use caller::Caller;
pub use passage::Passage;
pub use pen::Pen;
pub use tap::Tap;

use crate::server::{Loading, Summary};
use crate::web::routes::Secrets;
use anyhow::{Context, Result, anyhow};
use manyshake_accesslog::{Destination, Format, Sink, Tally};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

/// How long a log that takes nothing can hold up the exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

static TALLY: LazyLock<Arc<Tally>> = LazyLock::new(Arc::default);

/// The access log of one configuration.
pub struct Log {
    pub destination: Destination,
    format: Arc<Format>,
    /// Empty until it is opened. It outlives a reload that keeps the destination.
    sink: Arc<OnceLock<Sink>>,
    /// The first name of each site.
    site_names: Vec<Option<Box<str>>>,
}

impl Log {
    /// Opens nothing.
    pub fn load(loading: &mut Loading<'_>, sites: &[Summary]) -> Result<Option<Arc<Self>>> {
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
        let first_name = |site: &Summary| Some(site.names.first()?.to_string().into());
        Ok(Some(Arc::new(Self {
            destination,
            format,
            sink: earlier.map_or_else(Arc::default, |earlier| earlier.sink.clone()),
            site_names: sites.iter().map(first_name).collect(),
        })))
    }

    /// A file that this creates is given to `owner`. If the log is open, it is opened again in
    /// case it has been moved, and that never waits or fails.
    pub fn open(&self, owner: Option<u32>) -> Result<()> {
        if self.sink.get().is_some() {
            self.reopen();
            return Ok(());
        }
        let sink = Sink::open(
            self.destination.clone(),
            owner,
            TALLY.clone(),
            Secrets::add_open,
        )
        .with_context(|| format!("cannot open the access log {}", self.destination))?;
        self.sink.get_or_init(|| sink);
        Ok(())
    }

    pub fn reopen(&self) {
        self.sink.get().inspect(|sink| sink.reopen());
    }
}

pub fn dropped_lines() -> u64 {
    TALLY.dropped_lines()
}

/// Waits a little for the lines that the workers have left behind.
pub fn finish() {
    // It says nothing if that fails: standard error may be the same blocked pipe.
    TALLY.wait_until_written(EXIT_PATIENCE);
}

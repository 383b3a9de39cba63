//! One module for each command.

mod check;
mod ech_key;
mod explain;
mod import;
mod manual;
mod providers;
mod reader;
mod reload;
mod serve;
mod speed;
mod status;

pub use check::check;
pub use ech_key::{EchKeyFlags, ech_key};
pub use explain::{ExplainFlags, explain};
pub use import::{ImportSource, import};
pub use manual::{completions, man};
pub use providers::{ProvidersFlags, providers};
pub use reader::{ReaderFlags, reader};
pub use reload::{ReloadFlags, reload};
pub use serve::serve;
pub use speed::{SpeedFlags, speed};
pub use status::{StatusFlags, status};

use crate::load::{LoadReason, Loaded};
use anyhow::{Context, Result};
use manyshake_config::{Config, ServeFlags};

/// What `serve` and `check` both start with.
fn configure(flags: ServeFlags) -> Result<Config> {
    manyshake_os::process::hide_memory().context("cannot turn core dumps off")?;
    reader::find();
    let config = Config::load(flags)?;
    crate::log::start(config.log.level.0);
    Ok(config)
}

fn load(config: &Config) -> Result<Loaded> {
    let loaded = crate::load::load(config, LoadReason::Start)?;
    for warning in &loaded.warnings {
        tracing::warn!("{warning}");
    }
    Ok(loaded)
}

//! `manyshake import`.

use anyhow::{Result, ensure};
use clap::Subcommand;
use manyshake_import::Severity;
use std::io::Write;
use std::path::PathBuf;

#[derive(Subcommand)]
pub enum ImportSource {
    /// From nginx. The configuration goes to standard output, and the notes to standard error.
    Nginx {
        /// nginx.conf, the output of `nginx -T`, or a file of `server` and `upstream` blocks
        file: PathBuf,
    },
}

pub fn import(ImportSource::Nginx { file }: &ImportSource) -> Result<()> {
    let import = manyshake_import::nginx(file)?;
    // Whoever stops reading early must still learn of a failure.
    let written = std::io::stdout().write_all(import.toml.as_bytes());
    let mut notes = import.notes.iter();
    let noted = notes.try_for_each(|note| writeln!(std::io::stderr(), "{note}"));
    ensure!(
        import.notes.iter().all(|it| it.severity != Severity::Error),
        "what is marked `closed` could not be translated, and is not served; \
         change those lines and import again, or edit the result"
    );
    Ok(written.and(noted)?)
}

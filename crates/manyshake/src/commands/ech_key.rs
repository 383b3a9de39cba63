//! `manyshake ech-key`.

use anyhow::{Context, Result, bail};
use clap::Args;
use manyshake_credentials::ech_keys;
use manyshake_tls::ech::{EchKey, EchKeyError};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct EchKeyFlags {
    /// The name that observers see in place of the site's; the server needs a certificate for it
    #[arg(long, value_name = "NAME", value_parser = public_name)]
    public_name: String,
    /// The file to create
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub fn ech_key(EchKeyFlags { public_name, out }: &EchKeyFlags) -> Result<()> {
    manyshake_os::process::hide_memory().context("cannot turn core dumps off")?;
    let (pkcs8, list) = EchKey::generate(public_name)?;
    let name = out.display();
    match create(out, &ech_keys::to_pem(&pkcs8, &list)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{name} exists and is left as it is; give --out another name")
        }
        result => result.with_context(|| format!("cannot write {name}"))?,
    }
    eprintln!(
        "wrote {name}; serve with --ech-key {name}, and then publish this record under each name \
         that is to be hidden:"
    );
    let value = ech_keys::dns_value(&list);
    Ok(writeln!(
        io::stdout(),
        "{public_name}. 300 IN HTTPS 1 . {value}"
    )?)
}

fn public_name(text: &str) -> Result<String, EchKeyError> {
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    EchKey::check_public_name(&name).map(|()| name)
}

/// The key is on the disk before anyone can publish it. A file that is not whole is removed.
fn create(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut options = File::options();
    let mut file = options
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?;
    let written = file.write_all(contents).and_then(|()| file.sync_all());
    written.inspect_err(|_| drop(fs::remove_file(path)))?;
    // Not every folder can be read, or synced.
    let _ = File::open(path.with_file_name(".")).and_then(|folder| folder.sync_all());
    Ok(())
}

//! The flags of `serve` and `check`.

use crate::values::{Address, AesGcm, ProviderChoice, Workers};
use clap::Args;
use manyshake_credentials::KeySource;
use manyshake_upstream::BackendUrl;
use std::path::PathBuf;

/// A flag overrides the configuration file's setting of the same name.
#[derive(Args, Clone)]
pub struct ServeFlags {
    /// The configuration file
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where to accept TLS; repeatable [default: 127.0.0.1:8443]
    #[arg(long, value_name = "ADDR")]
    pub listen: Vec<Address>,
    /// Where to accept plain HTTP, and redirect it to HTTPS; repeatable
    #[arg(long, value_name = "ADDR")]
    pub listen_http: Vec<Address>,
    /// The backend: http://, https:// or h2c:// proxies HTTP, fastcgi:// runs the PHP in --root, and
    /// HOST:PORT, tcp:// or unix:PATH passes bytes through; repeatable [default: a built-in page]
    #[arg(long, value_name = "URL")]
    pub to: Vec<BackendUrl>,
    /// Serve the files in this folder, ahead of any backend
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// A file or folder of certificates, which may hold the keys too; repeatable [default: a
    /// made-up one for localhost]
    #[arg(long, value_name = "PATH")]
    pub cert: Vec<PathBuf>,
    /// The private key, if it is in a file of its own, or a pkcs11: URI; repeatable
    // A key pasted in place of its file name starts with hyphens, and clap would print it.
    #[arg(
        long,
        value_name = "FILE_OR_URI",
        requires = "cert",
        allow_hyphen_values = true
    )]
    pub key: Vec<KeySource>,
    /// Holds the password of an encrypted key or a PKCS#12 file
    #[arg(long, value_name = "FILE", requires = "cert")]
    pub key_password_file: Option<PathBuf>,
    /// The account to become once the ports are bound
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    pub workers: Option<Workers>,
    /// Sign with this provider alone: scalar, simd, gpu or pkcs11 [default: auto]
    #[arg(long, value_name = "NAME")]
    pub provider: Option<ProviderChoice>,
    /// Run AES-GCM on this path: avx512, vaes, aesni or library [default: auto]
    #[arg(long, value_name = "NAME")]
    pub aes_gcm: Option<AesGcm>,
    /// Turn session resumption off
    #[arg(long)]
    pub no_tickets: bool,
    /// At least 32 random bytes. Servers that share the file resume each other's sessions
    #[arg(long, value_name = "FILE")]
    pub ticket_key: Option<PathBuf>,
    /// A key for Encrypted Client Hello; repeatable, and the first is offered to clients with an
    /// old one
    #[arg(long, value_name = "FILE")]
    pub ech_key: Vec<PathBuf>,
    /// Serve /metrics, /healthz and a status page here, over plain HTTP
    #[arg(long, value_name = "ADDR")]
    pub admin: Option<Address>,
    /// Append a line for each request to this file; - is standard output
    #[arg(long, value_name = "FILE")]
    pub access_log: Option<PathBuf>,
}

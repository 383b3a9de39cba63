//! What QUIC takes from the configuration and from the host.

use manyshake_config::Config;
use manyshake_config::values::Congestion;
use manyshake_quic::{CongestionControl, HostKey};
use manyshake_web::SecretFiles;
use std::path::PathBuf;

const TCP_CONGESTION_CONTROL: &str = "/proc/sys/net/ipv4/tcp_congestion_control";

pub fn congestion_control(config: &Config) -> CongestionControl {
    let tcp_has_bbr =
        || std::fs::read(TCP_CONGESTION_CONTROL).is_ok_and(|it| it.starts_with(b"bbr"));
    match config.http3_congestion_control {
        Congestion::Bbr => CongestionControl::Bbr,
        Congestion::Auto if tcp_has_bbr() => CongestionControl::Bbr,
        Congestion::Auto | Congestion::Cubic => CongestionControl::Cubic,
    }
}

/// It is kept in a folder that lives in memory, so that no image or backup takes it to another host.
/// The process must have become the user that it stays.
pub fn host_key(serves_http3: bool) -> HostKey {
    // systemd sets it, to a list.
    let listed = std::env::var_os("RUNTIME_DIRECTORY").filter(|list| !list.is_empty());
    let folder = listed.and_then(|list| std::env::split_paths(&list).next());
    let name = format!("manyshake-{}.quic-key", manyshake_os::locks::user_id());
    let path = folder.unwrap_or(PathBuf::from("/dev/shm")).join(name);
    let key = HostKey::open(&path);
    // A site may be served from that folder.
    if let Ok(file) = std::fs::symlink_metadata(&path) {
        SecretFiles::add_open(&file);
    }
    key.unwrap_or_else(|error| {
        if serves_http3 {
            let path = path.display();
            tracing::warn!(
                "cannot keep a key in {path}: {error}. After a restart, HTTP/3 clients will wait for \
                 their own timeout. Set RUNTIME_DIRECTORY to a folder that this user can write to"
            );
        }
        HostKey::ephemeral()
    })
}

//! Pairs a site's OCSP responses with its certificates.

use crate::file_cache::FileCache;
use crate::loader::Loader;
use anyhow::Result;
use manyshake_keyfiles::{OcspResponse, OcspStatus, date};
use manyshake_tls::{Certificate, Staple};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// How far a responder's clock may be ahead of ours.
const SKEW: Duration = Duration::from_secs(5 * 60);
/// For how long a response that names no end is stapled.
const DEFAULT_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// The responses of every site.
#[derive(Default)]
pub struct OcspResponses {
    files: FileCache<OcspResponse>,
    /// By file and leaf, what is stapled: it outlasts a wrong response that takes its place.
    in_use: HashMap<(PathBuf, Vec<u8>), Arc<OcspResponse>>,
}

/// What a response is good for.
enum Verdict {
    Staple(Staple),
    /// It says that the certificate is not good, so no earlier response may say that it is.
    NotGood,
    Expired(SystemTime),
    Unrelated,
}

impl OcspResponses {
    /// A response that no longer fits is only warned of: certificates are renewed, and responses
    /// expire, while nobody is there to mend the configuration.
    pub fn staples(
        &mut self,
        files: impl Iterator<Item = PathBuf>,
        certificates: &[Certificate],
        earlier: Option<&Self>,
        loader: &mut Loader,
    ) -> Result<Vec<Staple>> {
        let mut staples = Vec::new();
        for path in files {
            staples.extend(self.pair(&path, certificates, earlier, loader)?);
        }
        // Of two for one certificate, the last counts.
        staples.sort_by_key(|staple| staple.valid.start);
        Ok(staples)
    }

    fn pair(
        &mut self,
        path: &Path,
        certificates: &[Certificate],
        earlier: Option<&Self>,
        loader: &mut Loader,
    ) -> Result<Vec<Staple>> {
        let read = |path: &Path| Ok(OcspResponse::read(path)?);
        let newest = (self.files).get(path, earlier.map(|old| &old.files), loader, read)?;
        let mut staples = Vec::new();
        let mut complaint = Some("is for none of this site's certificates".to_owned());
        for (position, certificate) in certificates.iter().enumerate() {
            let key = (path.to_owned(), certificate.chain[0].clone());
            let mut response = &newest;
            let mut verdict = judge(response, position, certificate).or_else(|error| {
                complaint = None;
                loader.tolerate(error).map(|()| Verdict::Unrelated)
            })?;
            match verdict {
                Verdict::Staple(_) => complaint = None,
                Verdict::NotGood => {
                    complaint = Some("says that the certificate is revoked or unknown".into());
                }
                Verdict::Expired(end) => complaint = Some(format!("expired on {}", date(end))),
                Verdict::Unrelated => {}
            }
            if matches!(verdict, Verdict::Expired(_) | Verdict::Unrelated)
                && let Some(last_good) = earlier.and_then(|earlier| earlier.in_use.get(&key))
            {
                response = last_good;
                verdict = judge(response, position, certificate).unwrap_or(Verdict::Unrelated);
            }
            if let Verdict::Staple(staple) = verdict {
                self.in_use.insert(key, response.clone());
                staples.push(staple);
            }
        }
        loader.warnings.extend(complaint.map(|complaint| {
            let path = path.display();
            format!("{path}: the OCSP response {complaint}, so it is not stapled; get a new one")
        }));
        Ok(staples)
    }
}

fn judge(response: &OcspResponse, position: usize, certificate: &Certificate) -> Result<Verdict> {
    let Some(OcspStatus {
        is_good,
        this_update,
        next_update,
    }) = response.status(&certificate.chain)?
    else {
        return Ok(Verdict::Unrelated);
    };
    let end = next_update.unwrap_or(this_update + DEFAULT_LIFE);
    let seconds = |time: SystemTime| {
        time.duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs()
    };
    Ok(if !is_good {
        Verdict::NotGood
    } else if end <= SystemTime::now() {
        Verdict::Expired(end)
    } else {
        Verdict::Staple(Staple {
            certificate: position,
            response: response.der().into(),
            valid: seconds(this_update - SKEW)..seconds(end),
        })
    })
}

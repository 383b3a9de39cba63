//! What answers a route's requests.

use crate::config::site::Options;
use crate::web::answer::{Fixed, Redirect};
use crate::web::files::Files;
use crate::web::routes::Secrets;
use crate::web::scope::Scope;
use anyhow::{Result, bail};
use manyshake_upstream::{Upstream, Upstreams};
use std::fmt;
use std::sync::Arc;

#[derive(Clone)]
pub enum Destination {
    Proxy(Arc<Upstream>),
    Files(Files),
    Redirect(Arc<Redirect>),
    Fixed(Arc<Fixed>),
    Welcome,
    Nowhere,
}

impl Destination {
    /// `layers` are the site's options and then the route's own. If the last names no
    /// destination, it is `unset`.
    pub fn new(
        scope: &Scope,
        layers: &[&Options],
        unset: &Self,
        upstreams: &mut Upstreams,
        secrets: &Arc<Secrets>,
    ) -> Result<Self> {
        let own = layers[layers.len() - 1];
        let has_to = !own.to.0.is_empty();
        if !has_to
            && (own.balance.is_some()
                || own.health_check.is_some()
                || own.backend_ca.is_some()
                || own.backend_name.is_some())
        {
            bail!(
                "`balance`, `health_check`, `backend_ca` and `backend_name` belong beside a `to`"
            );
        }
        let mut destination = match (has_to, &own.root, &own.redirect, &own.reply) {
            (true, None, None, None) => match crate::load::upstream::group(upstreams, own)? {
                upstream if upstream.is_http() => Self::Proxy(upstream),
                _ => bail!("a route's backend must speak HTTP: put http:// before it"),
            },
            (false, Some(root), None, None) if root.as_os_str().is_empty() => {
                bail!("`root` is empty; give a folder")
            }
            (false, Some(root), None, None) => {
                Self::Files(Files::new(root, scope.stem(), secrets.clone())?)
            }
            (false, None, Some(redirect), None) => {
                Self::Redirect(Redirect::new(&redirect.0, scope)?.into())
            }
            (false, None, None, Some(reply)) => Self::Fixed(Fixed::new(&reply.0)?.into()),
            (false, None, None, None) => unset.clone(),
            (true, Some(_), ..) => bail!("give `to` or `root`, not both"),
            _ => bail!("give only one of `to`, `root`, `redirect` and `reply`"),
        };
        let index = layers.iter().rev().find_map(|layer| layer.index.as_ref());
        match (&mut destination, index) {
            (Self::Files(files), Some(index)) => files.set_index(&index.0)?,
            // A site may have it just for its routes.
            _ if own.index.is_some() && layers.len() > 1 => {
                bail!("`index` is for files, but this route has no `root`")
            }
            _ => {}
        }
        Ok(destination)
    }

    /// The names of the files that a folder may stand for. A backend's are not known.
    pub fn index(&self) -> &[String] {
        match self {
            Self::Files(files) => files.index(),
            _ => &[],
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Proxy(upstream) => upstream.fmt(f),
            Self::Files(files) => files.fmt(f),
            Self::Redirect(redirect) => redirect.fmt(f),
            Self::Fixed(fixed) => fixed.fmt(f),
            Self::Welcome => f.write_str("the built-in page"),
            Self::Nowhere => f.write_str("404 Not Found"),
        }
    }
}

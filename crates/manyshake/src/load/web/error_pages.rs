//! Reads the files that `error_pages` names.

use super::last;
use crate::load::Loading;
use anyhow::{Result, ensure};
use manyshake_config::site::Options;
use manyshake_web::{ErrorPage, ErrorPages};

pub(super) fn load(loading: &mut Loading<'_>, layers: &[&Options]) -> Result<ErrorPages> {
    let earlier = loading.previous.map(|loaded| &loaded.error_pages);
    let (cache, loader) = (&mut loading.error_pages, &mut loading.loader);
    let mut pages = Vec::new();
    let files = last(layers, |layer| layer.error_pages.as_ref());
    for (statuses, path) in files.into_iter().flatten() {
        ensure!(
            !loading.secrets.is_source(path),
            "the error page {} is a script, whose source would be sent; give a page such as 404.html, or have a `fallback` run the script",
            path.display()
        );
        let page = cache.get(path, earlier, loader, ErrorPage::read)?;
        pages.push((statuses.range(), page));
    }
    let reply = last(layers, |layer| layer.reply.as_ref());
    Ok(ErrorPages {
        pages,
        keeps_fixed_reply: reply.is_some_and(|reply| reply.0.body.is_some()),
    })
}

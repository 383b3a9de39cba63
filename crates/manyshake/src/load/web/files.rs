//! What goes with a `root`: `index`, `try_files`, `fallback`, `listing` and `fastcgi`.

use super::{ServiceLoader, last};
use anyhow::{Result, bail};
use manyshake_config::Site;
use manyshake_config::files::Extension;
use manyshake_config::site::Options;
use manyshake_http::path;
use manyshake_template::Template;
use manyshake_upstream::Scheme;
use manyshake_web::{
    Candidate, FastCgi, FileServer, RouteHandler, RouteScope, SecretFiles, TryFiles,
};
use std::collections::BTreeMap;
use std::path::{Path, absolute};

/// Keeps every root from serving the scripts of `site`.
pub(super) fn hide_sources(site: &Site, folder: &Path, secrets: &mut SecretFiles) {
    let of_site = site.options(folder);
    let of_routes = site
        .routes
        .iter()
        .map(|route| route.get_ref().options(folder));
    for own in of_routes.chain([Options::default()]) {
        let extensions = script_extensions(&[&of_site, &own]);
        (extensions.iter().flatten()).for_each(|it| secrets.add_script_extension(it));
    }
}

/// Those of the scripts that a route with these `layers` runs, if its backend speaks FastCGI.
fn script_extensions(layers: &[&Options]) -> Option<Vec<String>> {
    let to = last(layers, |layer| layer.to.0.first())?;
    let given = last(layers, |layer| layer.fastcgi.as_ref()?.extensions.as_ref());
    let given = given.map(|all| all.0.iter().map(|Extension(it)| it.clone()).collect());
    (to.0.url.scheme == Scheme::FastCgi).then(|| given.unwrap_or_else(|| vec![".php".into()]))
}

impl ServiceLoader<'_, '_> {
    /// Completes the `handler` that the last of `layers` names or inherits. `mount` is the start of
    /// a path that a root of its own stands for.
    pub(super) fn with_files(
        &self,
        handler: RouteHandler,
        (scope, mount): (&RouteScope, &[u8]),
        layers: &[&Options],
    ) -> Result<RouteHandler> {
        let (site, own) = (layers[0], layers[layers.len() - 1]);
        let mut backend = handler.upstream().cloned();
        let is_fastcgi = backend.as_ref().is_some_and(|it| it.is_fastcgi());
        let has_to = !own.to.0.is_empty();
        let has_own_root = has_root(own);
        let prefix = match (own.strip_prefix, &handler) {
            (Some(_), _) if !has_own_root => bail!("`strip_prefix` belongs beside a `root`"),
            (None | Some(true), _) if has_own_root => mount,
            (_, RouteHandler::Files(inherited)) => inherited.prefix(),
            (_, RouteHandler::TryFiles(inherited)) => &inherited.prefix,
            _ => &[],
        };
        let mut files = match (&own.root, &site.root) {
            (Some(root), _) => Some(self.file_server(root, prefix)?),
            (None, Some(root)) if is_fastcgi && has_to && !has_own_root => {
                Some(self.file_server(root, prefix)?)
            }
            _ => handler.files().cloned(),
        };
        // A site may have it just for its routes.
        let is_shared = layers.len() == 1 && !self.site.routes.is_empty();
        if own.fastcgi.is_some() && !is_fastcgi && !is_shared {
            bail!("`fastcgi` needs a `to` that starts with fastcgi://");
        } else if files.is_none() && !is_fastcgi {
            return refuse_file_settings(own, layers.len() == 1).map(|()| handler);
        }
        if let (Some(files), Some(index)) = (&mut files, last(layers, |it| it.index.as_ref())) {
            files.set_index(&index.0)?;
        }
        let from = |has: fn(&Options) -> bool| {
            &layers[layers.iter().rposition(|it| has(it)).unwrap_or(0)..]
        };
        let inherited = from(|layer| !layer.to.0.is_empty() || layer.root.is_some());
        let tried = last(inherited, |layer| layer.try_files.as_ref());
        let fallback = last(inherited, |layer| layer.fallback.as_ref());
        let listing = last(layers, |layer| layer.listing).unwrap_or(false);
        if fallback.is_some() && !is_fastcgi {
            if has_to {
                bail!("give `fallback` or `to`, not both: each takes what has no file");
            }
            backend = None;
        }
        let mut fallback = fallback.map(|it| it.0.as_ref().map(|text| text.0.clone()));
        let is_plain = tried.is_none() && !matches!(fallback, Some(Some(_))) && !listing;
        if let Some(files) = files.take_if(|_| is_plain && backend.is_none()) {
            return Ok(RouteHandler::Files(files.into()));
        }
        let mut index: Vec<_> = files.as_ref().map_or(Vec::new(), |it| it.index().into());
        let mut fastcgi = None;
        if is_fastcgi {
            let remote = last(from(has_root), remote_root);
            let settings = fastcgi.insert(load_fastcgi(scope, layers, files.as_ref(), remote)?);
            let script = index_script(layers, settings)?;
            fallback.get_or_insert(Some(Template::literal(&format!("/{script}"))));
            if !index.contains(&script) {
                index.insert(0, script);
            }
        }
        let candidate = |setting, template: &Template| {
            scope.check_groups(template)?;
            Candidate::new(setting, template, prefix)
        };
        let tried = tried.map(|all| {
            all.0
                .iter()
                .map(|it| candidate("try_files", &it.0))
                .collect()
        });
        let buffer = last(layers, |layer| layer.buffer);
        let buffers = is_fastcgi || (backend.is_some() && buffer == Some(true));
        let settings = TryFiles {
            files,
            prefix: prefix.into(),
            candidates: tried.unwrap_or_else(|| Ok(Candidate::defaults()))?,
            index,
            listing,
            fallback: (fallback.flatten().map(|it| candidate("fallback", &it))).transpose()?,
            backend,
            fastcgi,
            buffering: buffers.then(|| self.buffering(layers)).transpose()?,
            buffers_only_for_length: buffer == Some(false),
        };
        Ok(RouteHandler::TryFiles(settings.into()))
    }

    fn file_server(&self, root: &Path, prefix: &[u8]) -> Result<FileServer> {
        if root.as_os_str().is_empty() {
            bail!("`root` is empty; give a folder");
        }
        FileServer::new(root, prefix, self.loading.secrets.clone())
    }
}

/// Here, or at its own backend.
fn has_root(layer: &Options) -> bool {
    layer.root.is_some() || (!layer.to.0.is_empty() && remote_root(layer).is_some())
}

fn remote_root(layer: &Options) -> Option<&Path> {
    layer.fastcgi.as_ref()?.root.as_deref()
}

/// For `own` options with no root. Routes inherit some of a site's.
fn refuse_file_settings(own: &Options, is_site: bool) -> Result<()> {
    let set = [
        ("index", own.index.is_some() && !is_site),
        ("listing", own.listing == Some(true) && !is_site),
        ("try_files", own.try_files.is_some()),
        ("fallback", own.fallback.is_some()),
    ];
    let table = if is_site { "site" } else { "route" };
    match set.iter().find(|(_, is_set)| *is_set) {
        Some((name, _)) => bail!("`{name}` is for files, but this {table} has no `root`"),
        None => Ok(()),
    }
}

/// `remote` is the root as the backend sees it, if that is another path.
fn load_fastcgi(
    scope: &RouteScope,
    layers: &[&Options],
    files: Option<&FileServer>,
    remote: Option<&Path>,
) -> Result<FastCgi> {
    let given = layers.iter().filter_map(|layer| layer.fastcgi.as_ref());
    let resolve_root = last(layers, |it| it.fastcgi.as_ref()?.resolve_root).unwrap_or(false);
    let root = match (remote, files) {
        (Some(root), _) if root.is_relative() => {
            bail!("`fastcgi.root` is a path on the backend, so it must start with /")
        }
        (Some(_), _) if resolve_root => {
            bail!("`fastcgi.resolve_root` follows links here, so it cannot go with `fastcgi.root`")
        }
        (Some(root), _) => root.into(),
        (None, Some(files)) => absolute(files.root())?,
        (None, None) => bail!(
            "a fastcgi:// `to` needs a `root` with its scripts, or `fastcgi.root` if only the backend has them"
        ),
    };
    let params: BTreeMap<_, _> = given.flat_map(|it| &it.params).collect();
    (params.values()).try_for_each(|value| scope.check_groups(&value.0))?;
    let scripts = last(layers, |it| it.fastcgi.as_ref()?.scripts.as_ref()).map(|all| {
        let normal = all
            .0
            .iter()
            .map(|it| path::normalize(it.0.as_bytes()).into());
        normal.collect()
    });
    let fastcgi = FastCgi {
        extensions: script_extensions(layers).unwrap_or_default(),
        scripts: scripts.or(files.is_none().then(Vec::new)),
        params: (params
            .iter()
            .map(|(name, it)| (name.0.clone(), it.0.clone())))
        .collect(),
        root: root.components().collect(),
        resolve_root,
        keep_alive: last(layers, |it| it.fastcgi.as_ref()?.keep_alive).unwrap_or(true),
    };
    if files.is_none()
        && !fastcgi
            .scripts
            .iter()
            .flatten()
            .all(|it| fastcgi.is_script(it))
    {
        bail!(
            "`fastcgi.scripts` can name a folder only beside a `root`, in which to look for them"
        );
    }
    Ok(fastcgi)
}

fn index_script(layers: &[&Options], fastcgi: &FastCgi) -> Result<String> {
    let Some(extension) = fastcgi.extensions.first() else {
        bail!("`fastcgi.extensions` is empty; to run no script, set `fastcgi.scripts = []`");
    };
    let given = last(layers, |layer| layer.fastcgi.as_ref()?.index.clone());
    let name = given.unwrap_or_else(|| format!("index{extension}"));
    if !fastcgi.is_script(name.as_bytes()) || name.starts_with('.') || name.contains('/') {
        bail!(
            "`fastcgi.index` takes the name of a script, such as \"index{extension}\", not {name:?}"
        );
    }
    Ok(name)
}

//! Reads and compiles the file that `script` names.

use super::ServiceLoader;
use anyhow::{Context, Result, bail};
use manyshake_config::rules::Switch;
use manyshake_config::script::Script;
use manyshake_config::site::Options;
use manyshake_upstream::{Scheme, UpstreamSettings};
use manyshake_web::{RouteScript, ScriptSettings};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_millis(100);
const MEMORY_LIMIT: u64 = 32 << 20;

impl ServiceLoader<'_, '_> {
    /// The routes that inherit their site's script share it, with its globals.
    pub(super) fn script(&mut self, layers: &[&Options]) -> Result<Option<Arc<RouteScript>>> {
        let script = match &layers[layers.len() - 1].script {
            None => return Ok(self.site_script.clone()),
            Some(Switch(None)) => None,
            Some(Switch(Some(table))) => Some(Arc::new(self.compile(table)?)),
        };
        if layers.len() == 1 {
            self.site_script.clone_from(&script);
        }
        Ok(script)
    }

    /// A file that goes bad while it is in use keeps its last good text.
    fn compile(&mut self, table: &Script) -> Result<RouteScript> {
        let settings = self.script_settings(table)?;
        let earlier = self.loading.previous.map(|loaded| &loaded.scripts);
        let (sources, loader) = (&mut self.loading.scripts, &mut self.loading.loader);
        let mut compiled = None;
        let read = |path: &Path| {
            let text = manyshake_keyfiles::read_text(path)?.to_string();
            compiled = Some(RouteScript::new(settings.clone(), text.clone().into())?);
            Ok(text)
        };
        let source = sources.get(&table.file, earlier, loader, read);
        loader.keep_secret(&table.file);
        let script =
            source.and_then(|it| compiled.map_or_else(|| RouteScript::new(settings, it), Ok));
        script.context("cannot use the `script`")
    }

    fn script_settings(&mut self, table: &Script) -> Result<ScriptSettings> {
        let memory_limit = table.memory_limit.map_or(MEMORY_LIMIT, |size| size.0);
        if table.file.as_os_str().is_empty() || table.file.is_dir() {
            bail!("give `script` the name of a Lua file");
        }
        let mut backends = Vec::new();
        for (name, list) in &table.backends {
            let is_http = |scheme| matches!(scheme, Scheme::Http | Scheme::Https | Scheme::H2c);
            if list.0.is_empty() || !list.0.iter().all(|it| is_http(it.0.url.scheme)) {
                bail!("give {name} in `script.backends` a URL with http://, https:// or h2c://");
            }
            let settings = UpstreamSettings {
                backends: list.0.iter().map(|it| it.0.clone()).collect(),
                ..UpstreamSettings::default()
            };
            backends.push((name.clone(), self.upstreams.get(settings, self.loading)?));
        }
        Ok(ScriptSettings {
            file: table.file.clone(),
            time_limit: table.time_limit.map_or(TIME_LIMIT, |time| time.0),
            memory_limit: memory_limit as usize,
            backends,
            copied: self.copied.clone(),
        })
    }
}

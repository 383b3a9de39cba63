//! `script`.

use crate::backend::Backend;
use crate::forms::parse;
use crate::values::{List, Size, Time};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    pub file: PathBuf,
    pub time_limit: Option<Time>,
    pub memory_limit: Option<ScriptMemory>,
    #[serde(default)]
    pub backends: BTreeMap<String, List<Backend>>,
}

impl Script {
    pub(crate) fn anchor(&mut self, folder: &Path) {
        let backends = self.backends.values_mut().flat_map(|list| &mut list.0);
        let sockets = backends.filter_map(|backend| backend.0.url.unix_path_mut());
        for path in sockets.chain([&mut self.file]) {
            *path = folder.join(&*path);
        }
    }
}

impl FromStr for Script {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self {
            file: text.into(),
            time_limit: None,
            memory_limit: None,
            backends: BTreeMap::new(),
        })
    }
}

/// In bytes.
#[derive(Clone, Copy)]
pub struct ScriptMemory(pub u64);

parse!(ScriptMemory, |text| match text.parse() {
    Ok(Size(bytes @ 1_048_576..)) => Ok(Self(bytes)),
    _ => Err(r#"give a size of 1MiB or more, such as "32MiB""#.into()),
});

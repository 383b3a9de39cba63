//! Finds every setting in the schema's own types. A table that is given an unknown key lists
//! those that it knows, and each of those is then tried as a table in turn.

use crate::markdown::code_spans;
use manyshake_config::Config;
use std::collections::BTreeSet;

const PROBE: &str = "no_such_key";

/// Names are dotted, as in `site.route.health_check.port`.
#[derive(Default)]
pub struct Schema {
    pub tables: BTreeSet<String>,
    pub values: BTreeSet<String>,
}

impl Schema {
    pub fn discover() -> Self {
        let mut schema = Self::default();
        let keys = keys_of(&format!("{PROBE} = 0")).unwrap();
        schema.add("", keys, "", "");
        schema
    }

    /// `open` and `close` are the TOML that goes around a key of the table at `prefix`.
    fn add(&mut self, prefix: &str, keys: Vec<String>, open: &str, close: &str) {
        for key in keys {
            let name = format!("{prefix}{key}");
            let table = [("{", "}"), ("[{", "}]")].into_iter().find_map(|form| {
                let open = format!("{open}{key} = {}", form.0);
                let close = format!("{}{close}", form.1);
                Some((keys_of(&format!("{open}{PROBE} = 0{close}"))?, open, close))
            });
            if let Some((keys, open, close)) = table {
                self.add(&format!("{name}."), keys, &open, &close);
                self.tables.insert(name);
            } else {
                self.values.insert(name);
            }
        }
    }
}

/// `None` if the probe is not in a table with fixed keys.
fn keys_of(text: &str) -> Option<Vec<String>> {
    let error = toml::from_str::<Config>(text).err()?;
    let (_, rest) = error.message().split_once(&format!("`{PROBE}`"))?;
    // The first is serde's wording, and the second that of our own visitors.
    if let Some(list) = rest.strip_prefix(", expected ") {
        return Some(code_spans(list).map(Into::into).collect());
    }
    let list = rest.split_once("(valid: ")?.1.strip_suffix(')')?;
    Some(list.split(", ").map(Into::into).collect())
}

#[test]
fn it_sees_into_each_kind_of_table() {
    let schema = Schema::discover();
    for name in [
        "workers",
        "timeouts.idle",
        "providers.simd.rsa2048",
        "site.balance.hash",
        "site.route.to.weight",
        "site.route.when.not.path",
    ] {
        assert!(schema.values.contains(name), "{name} is missing");
    }
}

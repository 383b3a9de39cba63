//! The configuration that is made, and its TOML.

use crate::notes::OneLine;
use crate::text::Text;
use manyshake_config::Config;
use manyshake_config::environment::{Environment, Literals};
use manyshake_template::LITERAL_DOLLAR;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fmt;
use toml::de::{DeTable, Deserializer};
use toml_writer::{ToTomlKey, ToTomlValue};

/// The order in which settings are written. Others follow, by name.
const ORDER: &str = "names listen tls cert key path when root strip_prefix try_files fallback \
    to balance rewrite redirect reply internal deny allow rate_limit basic_auth forward_auth \
    max_body_bytes url file";
/// A longer list gets a line for each member.
const MAX_LINE: usize = 100;

#[derive(Default)]
pub struct Document {
    pub settings: Settings,
    pub sites: Vec<Section>,
}

/// A site or a route.
#[derive(Clone, Default)]
pub struct Section {
    pub comments: Vec<String>,
    pub settings: Settings,
    pub routes: Vec<Section>,
}

/// By the parts of their dotted keys.
#[derive(Clone, Default, PartialEq)]
pub struct Settings(pub BTreeMap<Vec<String>, Value>);

#[derive(Clone, PartialEq)]
pub enum Value {
    Bool(bool),
    Number(u64),
    Bytes(u64),
    String(String),
    Template(Text),
    List(Vec<Value>),
    Table(Settings),
}

/// Whether manyshake can read `toml`. No file that it names is opened.
pub fn check(toml: &str) -> Result<(), String> {
    let (message, literals) = (
        |error: toml::de::Error| error.message().to_owned(),
        Literals::new(),
    );
    let mut table = DeTable::parse(toml).map_err(message)?;
    (Environment::default().expand("", table.get_mut(), &literals)).map_err(|(_, why)| why)?;
    Config::deserialize(Deserializer::from(table))
        .map(drop)
        .map_err(message)
}

impl Settings {
    pub fn one(key: &str, value: impl Into<Value>) -> Self {
        Self::default().and(key, value)
    }

    pub fn and(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.set(key, value);
        self
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.0.insert(parts(key), value.into());
    }

    /// The entry of a table whose keys are the operator's, and may have dots.
    pub fn set_in(&mut self, table: &str, name: &str, value: impl Into<Value>) {
        self.0
            .insert([parts(table), vec![name.into()]].concat(), value.into());
    }

    pub fn take_in(&mut self, table: &str, name: &str) -> Option<Value> {
        self.0.remove(&[parts(table), vec![name.into()]].concat())
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(&parts(key))
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        self.0.remove(&parts(key))
    }

    /// Takes out those whose key starts with `name`.
    pub fn take(&mut self, name: &str) -> Self {
        Self(self.0.extract_if(.., |key, _| key[0] == name).collect())
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Every template, however deep.
    pub fn templates(&mut self) -> Vec<&mut Text> {
        let (mut pending, mut found): (Vec<_>, _) = (self.0.values_mut().collect(), Vec::new());
        while let Some(value) = pending.pop() {
            match value {
                Value::Template(text) => found.push(text),
                Value::List(members) => pending.extend(members),
                Value::Table(table) => pending.extend(table.0.values_mut()),
                _ => {}
            }
        }
        found
    }

    fn lines(&self) -> Vec<String> {
        let rank = |key: &str| {
            ORDER
                .split(' ')
                .position(|it| it == key)
                .unwrap_or(usize::MAX)
        };
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_by_key(|(key, _)| (rank(&key[0]), key[0] == "when" && key[1] == "not"));
        let line = |(key, value): (&Vec<String>, &Value)| {
            let key: Vec<_> = key.iter().map(ToTomlKey::to_toml_key).collect();
            format!("{} = {}", key.join("."), value.toml())
        };
        all.into_iter().map(line).collect()
    }
}

impl Value {
    pub fn list<T: Into<Self>>(members: impl IntoIterator<Item = T>) -> Self {
        Self::List(members.into_iter().map(Into::into).collect())
    }

    /// A list, or its only member.
    pub fn several<T: Into<Self>>(members: impl IntoIterator<Item = T>) -> Self {
        match Self::list(members) {
            Self::List(mut members) if members.len() == 1 => members.remove(0),
            list => list,
        }
    }

    /// Up to a year, which is our longest.
    pub fn time(milliseconds: u64) -> Self {
        let time = milliseconds.clamp(1, 365 * 86_400_000);
        in_units(
            time,
            &[(3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")],
        )
        .into()
    }

    fn toml(&self) -> String {
        match self {
            Self::Bool(value) => value.to_toml_value(),
            Self::Number(value) => value.to_toml_value(),
            Self::Bytes(bytes) => {
                let units = [
                    (1 << 30, "GiB"),
                    (1 << 20, "MiB"),
                    (1 << 10, "KiB"),
                    (1, "B"),
                ];
                in_units(*bytes, &units).to_toml_value()
            }
            // It would be taken for a variable of the environment.
            Self::String(text) if text.contains("${") => {
                text.replace('$', LITERAL_DOLLAR).to_toml_value()
            }
            Self::String(text) => text.to_toml_value(),
            Self::Template(text) => text.template().to_toml_value(),
            Self::List(members) => {
                let members: Vec<_> = members.iter().map(Self::toml).collect();
                let line = format!("[{}]", members.join(", "));
                match line.len() > MAX_LINE && members.len() > 1 {
                    true => format!("[\n  {},\n]", members.join(",\n  ")),
                    false => line,
                }
            }
            Self::Table(table) => format!("{{ {} }}", table.lines().join(", ")),
        }
    }
}

macro_rules! conversions {
    ($($type:ty => $variant:ident,)*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions! {
    bool => Bool,
    u64 => Number,
    &str => String,
    String => String,
    Text => Template,
    Settings => Table,
}

impl Section {
    /// Whether manyshake can read it as a site.
    pub fn check(&self) -> Result<(), String> {
        let sites = vec![self.clone()];
        check(
            &Document {
                sites,
                ..Document::default()
            }
            .to_string(),
        )
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, heading: &str) -> fmt::Result {
        writeln!(f)?;
        (self.comments.iter()).try_for_each(|comment| writeln!(f, "# {}", OneLine(comment)))?;
        writeln!(f, "[[{heading}]]")?;
        write_settings(f, &self.settings)?;
        (self.routes.iter()).try_for_each(|route| route.write(f, "site.route"))
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# Imported from nginx. `manyshake check` prints what it serves."
        )?;
        write_settings(f, &self.settings)?;
        self.sites.iter().try_for_each(|site| site.write(f, "site"))
    }
}

fn write_settings(f: &mut fmt::Formatter<'_>, settings: &Settings) -> fmt::Result {
    (settings.lines().iter()).try_for_each(|line| writeln!(f, "{line}"))
}

/// In the first of `units` that divides it.
fn in_units(number: u64, units: &[(u64, &str)]) -> String {
    let found = units.iter().find(|(size, _)| number.is_multiple_of(*size));
    found.map_or_else(String::new, |(size, unit)| {
        format!("{}{unit}", number / size)
    })
}

fn parts(key: &str) -> Vec<String> {
    key.split('.').map(Into::into).collect()
}

//! A route's `when`.

use crate::forms::{Parser, parse};
use crate::values::{FieldName, List};
use manyshake_http::Method;
use manyshake_template::Regex;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

/// All of these must hold.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct When {
    pub path: List<Expression>,
    pub method: Option<List<MethodName>>,
    pub header: BTreeMap<FieldName, Test>,
    pub query: BTreeMap<String, Test>,
    pub not: WhenNot,
}

/// None of these may hold.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WhenNot {
    pub path: List<Expression>,
    pub method: Option<List<MethodName>>,
    pub header: BTreeMap<FieldName, Test>,
    pub query: BTreeMap<String, Test>,
}

pub struct Expression(pub Regex);

parse!(Expression, |text| text.parse().map(Self));

pub struct MethodName(pub Method);

parse!(MethodName, |text| {
    let is_word = text
        .chars()
        .all(|c| c.is_alphanumeric() || "-_".contains(c));
    let method = text.to_ascii_uppercase().parse().ok().filter(|_| is_word);
    (method.map(Self)).ok_or(r#"give a method or a list of them, as in ["PUT", "POST"]"#.into())
});

/// What is asked of a header or an argument.
pub enum Test {
    IsPresent(bool),
    Matches(Regex),
}

impl<'de> Deserialize<'de> for Test {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TestVisitor)
    }
}

struct TestVisitor;

impl Visitor<'_> for TestVisitor {
    type Value = Test;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a regular expression in quotes, or true or false for whether it is there")
    }

    fn visit_bool<E: de::Error>(self, is_present: bool) -> Result<Test, E> {
        Ok(Test::IsPresent(is_present))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Test, E> {
        Parser(PhantomData).visit_str(text).map(Test::Matches)
    }
}

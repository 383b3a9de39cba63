//! The values that may hold a request's variables. [`crate::environment`] lists their settings.

use crate::forms::parse;
use crate::values::FieldValue;
use manyshake_template::Template;

#[derive(Clone)]
pub struct Text(pub Template);

parse!(Text, |text| text.parse().map(Self));

/// A header's value.
#[derive(Clone)]
pub struct FieldText(pub Template);

parse!(FieldText, |text| text
    .parse::<FieldValue>()?
    .0
    .parse()
    .map(Self));

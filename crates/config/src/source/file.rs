//! One file of the configuration.

use super::Fault;
use anyhow::{Result, bail};
use std::ops::Range;
use std::path::{Path, PathBuf};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use zeroize::Zeroizing;

pub struct SourceFile {
    pub path: PathBuf,
    /// The offset that its first byte has among those of all files.
    pub start: usize,
    /// It may hold a PIN.
    pub text: Zeroizing<String>,
    line_starts: Vec<usize>,
}

impl SourceFile {
    pub fn read(path: &Path, start: usize) -> Result<Self> {
        let text = manyshake_keyfiles::read_text(path)?;
        if text.trim_start().starts_with("-----BEGIN") {
            let advice = if start == 0 {
                "; give it to --cert"
            } else {
                ""
            };
            bail!(
                "{}: this is a PEM file, not a configuration{advice}",
                path.display()
            );
        }
        let later_lines = text.match_indices('\n').map(|(at, _)| start + at + 1);
        Ok(Self {
            path: path.into(),
            start,
            line_starts: [start].into_iter().chain(later_lines).collect(),
            text,
        })
    }

    /// Where the next file starts. An error at the very end of this one is still its own.
    pub fn end(&self) -> usize {
        self.start + self.text.len() + 1
    }

    pub fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    pub fn line_text(&self, offset: usize) -> &str {
        self.text
            .split('\n')
            .nth(self.line(offset) - 1)
            .unwrap_or_default()
    }

    pub fn parse(&self) -> Result<Spanned<DeTable<'_>>, Fault> {
        let mut table = DeTable::parse(&self.text).map_err(|error| {
            let span = error.span().or((self.start > 0).then_some(0..0));
            (span.map(|span| self.shifted(span)), error.message().into())
        })?;
        if self.start > 0 {
            *table.get_mut() = self.shift_table(std::mem::take(table.get_mut()));
        }
        Ok(table)
    }

    fn shifted(&self, span: Range<usize>) -> Range<usize> {
        self.start + span.start..self.start + span.end
    }

    fn shift_table<'i>(&self, table: DeTable<'i>) -> DeTable<'i> {
        let entries = table.into_iter().map(|(name, value)| {
            let name = Spanned::new(self.shifted(name.span()), name.into_inner());
            (name, self.shift_value(value))
        });
        entries.collect()
    }

    fn shift_value<'i>(&self, value: Spanned<DeValue<'i>>) -> Spanned<DeValue<'i>> {
        let span = self.shifted(value.span());
        let value = match value.into_inner() {
            DeValue::Table(table) => DeValue::Table(self.shift_table(table)),
            DeValue::Array(items) => DeValue::Array(
                items
                    .into_iter()
                    .map(|item| self.shift_value(item))
                    .collect(),
            ),
            other => other,
        };
        Spanned::new(span, value)
    }
}

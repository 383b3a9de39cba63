//! The manual's pages, cut into sections.

use std::path::{Path, PathBuf};

pub fn repository() -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    root.canonicalize().unwrap()
}

/// A heading, and all up to the next heading of any level.
#[derive(Default)]
pub struct Section {
    /// The nearest heading of the second level, which may be its own.
    pub chapter: String,
    pub title: String,
    pub level: usize,
    /// The lines outside code blocks.
    pub prose: String,
    /// The language and the text of each code block.
    pub blocks: Vec<(String, String)>,
}

/// The sections of the page at `path`, which starts at the repository's root.
pub fn page(path: impl AsRef<Path>) -> Vec<Section> {
    sections(&std::fs::read_to_string(repository().join(path)).unwrap())
}

pub fn sections(text: &str) -> Vec<Section> {
    let (mut all, mut lines) = (vec![Section::default()], text.lines());
    while let Some(line) = lines.next() {
        let (marks, title) = line.split_once(' ').unwrap_or_default();
        let current = all.last_mut().unwrap();
        if let Some(language) = line.trim().strip_prefix("```") {
            let body = lines.by_ref().take_while(|line| line.trim() != "```");
            let body = body.flat_map(|line| [line, "\n"]).collect();
            current.blocks.push((language.into(), body));
        } else if !marks.is_empty() && marks.bytes().all(|mark| mark == b'#') {
            let level = marks.len();
            let chapter = if level == 2 { title } else { &current.chapter }.into();
            all.push(Section {
                chapter,
                title: title.into(),
                level,
                ..Section::default()
            });
        } else {
            current.prose.extend([line, "\n"]);
        }
    }
    all
}

impl Section {
    pub fn blocks_in<'a>(&'a self, language: &'a str) -> impl Iterator<Item = &'a str> {
        let blocks = self.blocks.iter().filter(move |block| block.0 == language);
        blocks.map(|block| &*block.1)
    }

    /// Each table as its rows of cells, the header first.
    pub fn tables(&self) -> Vec<Vec<Vec<&str>>> {
        let tables = self.prose.split("\n\n").map(|paragraph| {
            let rows = paragraph.lines().filter_map(|line| line.strip_prefix("| "));
            let rows = rows.map(|row| row.trim_end_matches('|').split(" | ").map(str::trim));
            rows.map(Iterator::collect).collect::<Vec<_>>()
        });
        tables.filter(|rows| !rows.is_empty()).collect()
    }
}

/// What stands between backticks.
pub fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

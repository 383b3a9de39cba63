//! Links between the pages, and mentions of the pages elsewhere.

use crate::markdown::{Section, page, repository, sections};
use std::fs;
use std::path::{Path, PathBuf};

#[test]
fn every_link_leads_somewhere() {
    let pages = files(&repository(), &|path| has_extension(path, "md"));
    assert!(pages.len() > 20, "only {pages:?} were found");
    let broken = pages
        .iter()
        .flat_map(|path| broken_links(path, &page(path)));
    assert_eq!(broken.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_broken_link_is_caught() {
    let text = "# A `b`, c\n[a](#a-b-c) [b](#nope) [c](none.md)\n[d](reference.md#variables) \
        [e](reference.md#nope) [f](https://example.com)\n```\n[g](code)\n```";
    let broken = broken_links(&repository().join("docs/new.md"), &sections(text));
    let targets: Vec<_> = broken
        .iter()
        .flat_map(|line| line.rsplit(' ').next())
        .collect();
    assert_eq!(targets, ["#nope", "none.md", "reference.md#nope"]);
}

#[test]
fn the_index_names_every_page() {
    let docs = repository().join("docs");
    let index = fs::read_to_string(docs.join("README.md")).unwrap();
    for path in files(&docs, &|path| has_extension(path, "md")) {
        let name = path.strip_prefix(&docs).unwrap().display().to_string();
        let is_named = name == "README.md" || index.contains(&format!("({name})"));
        assert!(is_named, "docs/README.md has no link to {name}");
    }
}

#[test]
fn every_page_that_code_or_a_package_names_exists() {
    let (root, mut count) = (repository(), 0);
    let is_source = |path: &Path| !has_extension(path, "md") && !path.ends_with(file!());
    for path in files(&root, &is_source) {
        let text = fs::read_to_string(&path).unwrap_or_default();
        for (at, _) in text.match_indices("docs/") {
            let is_end = |c: char| !c.is_alphanumeric() && !"/-.".contains(c);
            let name = text[at..]
                .split(is_end)
                .next()
                .unwrap()
                .trim_end_matches('.');
            if name.ends_with(".md") {
                count += 1;
                assert!(root.join(name).exists(), "{path:?} names {name}");
            }
        }
    }
    assert!(count > 5, "only {count} mentions were found");
}

fn broken_links(path: &Path, sections: &[Section]) -> Vec<String> {
    let leads_somewhere = |target: &str| {
        let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
        let has_anchor = |all: &[Section]| all.iter().any(|one| slug(&one.title) == anchor);
        match path.parent().unwrap().join(file) {
            _ if file.is_empty() => has_anchor(sections),
            file => file.exists() && (anchor.is_empty() || has_anchor(&page(file))),
        }
    };
    let tails = sections
        .iter()
        .flat_map(|one| one.prose.split("](").skip(1));
    let targets = tails.flat_map(|tail| tail.split(')').next());
    targets
        .filter(|target| !target.contains("://") && !leads_somewhere(target))
        .map(|target| format!("{} links to {target}", path.display()))
        .collect()
}

/// The anchor that GitHub gives a heading.
fn slug(title: &str) -> String {
    let kept = title
        .chars()
        .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension()
        .is_some_and(|extension| extension == wanted)
}

/// Leaves out what a build, git or a tool has made.
pub fn files(folder: &Path, is_wanted: &dyn Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, kind) = (entry.path(), entry.file_type().unwrap());
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_made = ["target", "node_modules", "__pycache__"].contains(&&*name);
        if is_made || (name.starts_with('.') && name != ".ci") {
            continue;
        } else if kind.is_dir() {
            found.extend(files(&path, is_wanted));
        } else if kind.is_file() && is_wanted(&path) {
            found.push(path);
        }
    }
    found
}

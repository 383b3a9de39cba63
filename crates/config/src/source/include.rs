//! Finds the files that a member of `include` stands for.
//!
//! Folders are listed through the privileged reader, which the `glob` crate's own walk cannot do.

use anyhow::{Context, Result, anyhow, bail};
use glob::Pattern;
use manyshake_os::reader::{self, Kind};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// The names of what editors and package managers leave beside a file.
const BACKUPS: [&str; 14] = [
    "*~",
    "#*#",
    "*.bak",
    "*.old",
    "*.orig",
    "*.rej",
    "*.save",
    "*.sw[op]",
    "*.tmp",
    "*.dpkg-*",
    "*.ucf-*",
    "*.rpmnew",
    "*.rpmsave",
    "*.rpmorig",
];

/// What is about to be looked at for `include`. It need not exist.
#[derive(Clone, Copy)]
pub enum Included<'a> {
    File(&'a Path),
    /// For the names in it.
    Folder(&'a Path),
}

/// In the order of their names. A plain name is returned whether it exists or not.
pub fn find(
    folder: &Path,
    pattern: &str,
    admit: &mut dyn FnMut(Included<'_>) -> bool,
) -> Result<Vec<PathBuf>> {
    if pattern.is_empty() {
        bail!("it is empty; give a file, or a pattern such as \"sites/*.toml\"");
    } else if pattern.contains("**") {
        bail!("** is not understood; write one * for each level of folders");
    }
    let is_pattern = |text: &str| text.contains(['*', '?', '[']);
    let (mut paths, mut is_listed) = (vec![folder.to_owned()], false);
    for part in Path::new(pattern).iter().filter_map(|part| part.to_str()) {
        is_listed = is_pattern(part);
        if !is_listed {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        }
        let part = Pattern::new(part).map_err(|error| anyhow!(error.msg))?;
        for folder in std::mem::take(&mut paths) {
            paths.extend(matches_in(&folder, &part, admit)?);
        }
    }
    paths.retain(|path| admit(Included::File(path)));
    if !is_pattern(pattern) {
        if paths.iter().any(|path| path.is_dir()) {
            bail!(
                "it is a folder; write \"{}/*.toml\"",
                pattern.trim_end_matches('/')
            );
        }
        return Ok(paths);
    }
    let mut files = Vec::new();
    for path in paths {
        match reader::stat(&path) {
            Ok(Kind::File(_)) => files.push(path),
            Ok(Kind::Folder | Kind::Other) => {}
            // One that was listed is a link to nowhere, whose sites must not vanish unnoticed.
            Err(error) if is_absent(&error) && !is_listed => {}
            Err(error) => bail!("{}: {error}", path.display()),
        }
    }
    Ok(files)
}

fn matches_in(
    folder: &Path,
    part: &Pattern,
    admit: &mut dyn FnMut(Included<'_>) -> bool,
) -> Result<Vec<PathBuf>> {
    let listed = if folder.as_os_str().is_empty() {
        Path::new(".")
    } else {
        folder
    };
    let names = match admit(Included::Folder(listed)).then(|| reader::list(listed)) {
        None => Vec::new(),
        Some(Err(error)) if is_absent(&error) => Vec::new(),
        Some(names) => names.with_context(|| listed.display().to_string())?,
    };
    // A pattern that is itself such a name asks for them.
    let backups = BACKUPS.into_iter().flat_map(Pattern::new);
    let backups: Vec<_> = backups.filter(|it| !it.matches(part.as_str())).collect();
    let is_wanted = |name: &str| part.matches(name) && !backups.iter().any(|it| it.matches(name));
    let wanted = names
        .iter()
        .filter(|name| is_wanted(&name.to_string_lossy()));
    Ok(wanted.map(|name| folder.join(name)).collect())
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

//! Makes one tree of a file and those that it includes.

use crate::notes::{Notes, Origin, Problem};
use crate::syntax::{Block, Directive, Statement, Tokenizer};
use glob::MatchOptions;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// Of blocks and includes together. It bounds every recursion over the tree.
const MAX_DEPTH: usize = 40;
/// Of all files, each as often as it is included.
const MAX_BYTES: usize = 64 << 20;
/// What an include costs at least, so that empty files cannot be included without end.
const MIN_BYTES: usize = 256;
const DUMP_HEADING: &str = "# configuration file ";
const SITE_FOLDERS: [&str; 5] = [
    "conf.d",
    "http.d",
    "sites-available",
    "sites-enabled",
    "vhosts.d",
];

/// What the files that come with nginx or certbot mean to us, where they are absent.
const STOCK_FILES: [(&str, &str); 6] = [
    (
        "mime.types",
        "types { text/html html htm; image/svg+xml svg; application/xhtml+xml xhtml; text/xml xml; }",
    ),
    ("options-ssl-nginx.conf", ""),
    ("fastcgi_params", ""),
    ("fastcgi.conf", ""),
    ("fastcgi-php.conf", ""),
    (
        "proxy_params",
        "proxy_set_header Host $http_host; proxy_set_header X-Real-IP $remote_addr;",
    ),
];

pub struct Loader {
    main: PathBuf,
    /// The main file, and the others in the output of `nginx -T`.
    texts: BTreeMap<PathBuf, String>,
    may_read: bool,
    /// The files that are being included.
    open: Vec<PathBuf>,
    bytes: usize,
}

impl Loader {
    pub fn from_disk(path: &Path) -> Result<Self, Problem> {
        let failure = |error| whole(path).problem(format!("cannot be read: {error}"));
        let mut loader = Self::from_bytes(path, &read(path).map_err(failure)?);
        loader.may_read = loader.main == path && !is_dump(&loader.texts[path]);
        Ok(loader)
    }

    pub fn from_bytes(name: &Path, bytes: &[u8]) -> Self {
        let text = decode(bytes);
        let files = match is_dump(&text) {
            true => split_dump(&text),
            false => vec![(name.to_owned(), text)],
        };
        Self {
            main: files[0].0.clone(),
            texts: files.into_iter().rev().collect(),
            may_read: false,
            open: Vec::new(),
            bytes: 0,
        }
    }

    /// Where relative paths start: the folder of `nginx.conf`.
    pub fn prefix(&self) -> PathBuf {
        let mut folder = std::path::absolute(&self.main).unwrap_or_default();
        folder.pop();
        if SITE_FOLDERS.iter().any(|name| folder.ends_with(name)) {
            folder.pop();
        }
        folder
    }

    /// A directive with no name, whose block is the main file.
    pub fn load(&mut self, notes: &Notes) -> Result<Directive, Problem> {
        let (path, mut block) = (self.main.clone(), Block::default());
        let text = self.texts[&path].clone();
        self.file(&path, &text, &mut block, 0, notes)?;
        Ok(Directive {
            name: String::new(),
            args: Vec::new(),
            block: Some(block),
            origin: whole(&path),
        })
    }

    fn file(
        &mut self,
        path: &Path,
        text: &str,
        block: &mut Block,
        depth: usize,
        notes: &Notes,
    ) -> Result<(), Problem> {
        self.bytes += text.len().max(MIN_BYTES);
        if self.bytes > MAX_BYTES {
            return Err(whole(path).problem("the files come to more than 64 MiB"));
        }
        self.open
            .push(std::path::absolute(path).unwrap_or_default());
        let tokens = &mut Tokenizer::new(&path.to_string_lossy(), text);
        if let Statement::BlockEnd = self.statements(tokens, block, depth, notes)? {
            return Err(tokens.origin.problem("unexpected `}`"));
        }
        self.open.pop();
        Ok(())
    }

    /// Returns the statement that ended them.
    fn statements(
        &mut self,
        tokens: &mut Tokenizer<'_>,
        block: &mut Block,
        depth: usize,
        notes: &Notes,
    ) -> Result<Statement, Problem> {
        loop {
            let mut directive = match tokens.statement()? {
                Statement::Directive(directive) => directive,
                end => return Ok(end),
            };
            if depth == MAX_DEPTH {
                let text = format!("blocks and includes are nested more than {MAX_DEPTH} deep");
                return Err(directive.problem(text));
            } else if let Some(inner) = &mut directive.block {
                if let Statement::FileEnd = self.statements(tokens, inner, depth + 1, notes)? {
                    return Err(directive.problem("this block has no `}`"));
                }
            } else if directive.name == "include"
                && self.include(&directive, block, depth, notes)?
            {
                continue;
            }
            block.push(directive);
        }
    }

    /// Whether every file was found. An `include` that stays in the tree closes its block.
    fn include(
        &mut self,
        include: &Directive,
        block: &mut Block,
        depth: usize,
        notes: &Notes,
    ) -> Result<bool, Problem> {
        let Some(paths) = self.find(include.arg(0)) else {
            return Ok(false);
        };
        if paths.is_empty() {
            notes.differs(include.problem(format!("no file matches {}", include.arg(0))));
        }
        let mut is_whole = true;
        for path in paths {
            if self.open.contains(&path) {
                return Err(include.problem(format!("{} includes itself", path.display())));
            }
            match self.text(&path) {
                Some(text) => self.file(&path, &text, block, depth + 1, notes)?,
                None => is_whole = false,
            }
        }
        Ok(is_whole)
    }

    /// `None` if a folder cannot be listed.
    fn find(&self, name: &str) -> Option<Vec<PathBuf>> {
        if !name.contains(['*', '?', '[']) {
            return Some(vec![self.prefix().join(name)]);
        }
        let prefix = glob::Pattern::escape(&self.prefix().to_string_lossy());
        let pattern = Path::new(&prefix).join(name.replace("**", "*"));
        let pattern = pattern.to_string_lossy();
        let options = MatchOptions {
            require_literal_separator: true,
            require_literal_leading_dot: true,
            ..MatchOptions::new()
        };
        let compiled = glob::Pattern::new(&pattern).ok()?;
        // The library takes a folder that it may not even look for to be absent.
        let folder = self
            .prefix()
            .join(name.split(['*', '?', '[']).next()?.to_owned() + "x");
        let is_barred = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
        if self.may_read && folder.parent()?.read_dir().is_err_and(is_barred) {
            return None;
        }
        let all: Vec<_> = match self.may_read {
            // Its own test for a leading dot panics at a name that is not UTF-8.
            true => glob::glob(&pattern).ok()?.collect::<Result<_, _>>().ok()?,
            false => self.texts.keys().cloned().collect(),
        };
        let matches = |path: &PathBuf| compiled.matches_path_with(path, options);
        Some(all.into_iter().filter(matches).collect())
    }

    fn text(&self, path: &Path) -> Option<String> {
        if !self.may_read {
            return self.texts.get(path).cloned().or_else(|| stock(path));
        }
        match read(path) {
            Ok(bytes) => Some(decode(&bytes)),
            Err(error) => stock(path).filter(|_| error.kind() == io::ErrorKind::NotFound),
        }
    }
}

fn stock(path: &Path) -> Option<String> {
    let found = STOCK_FILES.iter().find(|(name, _)| path.ends_with(name));
    found.map(|(_, text)| (*text).into())
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    (File::open(path)?.take(MAX_BYTES as u64 + 1)).read_to_end(&mut bytes)?;
    match bytes.len() > MAX_BYTES {
        true => Err(io::Error::other("it has more than 64 MiB")),
        false => Ok(bytes),
    }
}

/// UTF-8, or what a byte order mark announces. The tokenizer refuses what is neither.
fn decode(bytes: &[u8]) -> String {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    text.replace("\r\n", "\n").replace('\u{feff}', "")
}

fn is_dump(text: &str) -> bool {
    let mut lines = text.lines().skip_while(|line| line.starts_with("nginx: "));
    lines.next().and_then(dumped_file).is_some()
}

fn dumped_file(line: &str) -> Option<&str> {
    let name = line.strip_prefix(DUMP_HEADING)?.strip_suffix(':')?;
    name.starts_with('/').then_some(name)
}

fn split_dump(text: &str) -> Vec<(PathBuf, String)> {
    let mut files: Vec<(PathBuf, String)> = Vec::new();
    for line in text.lines() {
        match (dumped_file(line), files.last_mut()) {
            (Some(name), _) => files.push((name.into(), String::new())),
            (None, Some((_, text))) => text.extend([line, "\n"]),
            (None, None) => {}
        }
    }
    files
}

fn whole(path: &Path) -> Origin {
    let file = path.to_string_lossy().into();
    Origin { file, line: 0 }
}

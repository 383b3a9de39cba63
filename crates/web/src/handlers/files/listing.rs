//! The entries of a folder, as a page.

use super::lookup::FileLookup;
use super::{FilePath, FileSearch, FileServer, is_served};
use manyshake_http::{Client, Piece, Response, path};
use manyshake_os::files::{Entry, Reach};
use manyshake_os::turn::yield_now;
use manyshake_template::percent_encode;
use std::ffi::OsString;
use std::fmt::Write;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

/// No more of a folder is read.
const MAX_ENTRIES: usize = 10_000;
const MAX_NAME_BYTES: usize = 1 << 20;
/// Then other requests get a turn.
const ENTRIES_PER_TURN: usize = 100;

/// It has no script, whatever a name may hold.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const START: &str = "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
    <meta name=\"viewport\" content=\"width=device-width\">\n<style>\
    :root{color-scheme:light dark;font-family:system-ui,sans-serif}\
    th,td{padding:.1em 2em .1em 0;text-align:left}td:nth-child(2),th:nth-child(2){text-align:right}\
    h1,a{unicode-bidi:isolate;overflow-wrap:anywhere}</style>\n";

/// Those that could be served.
#[derive(Default)]
pub struct Listing {
    /// Folders first, and then by name.
    entries: Vec<ListedEntry>,
    is_cut_short: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ListedEntry {
    is_file: bool,
    name: OsString,
    /// Of a file.
    size_and_time: Option<(u64, SystemTime)>,
}

impl FileSearch<'_> {
    /// Of the folder at `url`, which is read on another thread.
    pub async fn list(self, url: &str, client: &mut dyn Client) -> io::Result<Listing> {
        let folder = FilePath::new(url, &self.files.prefix).ok_or(ErrorKind::InvalidInput)?;
        let files = self.files.clone();
        (self.disk.run(client, move || read(&files, &folder.path))).await
    }
}

fn read(files: &FileServer, path: &Path) -> io::Result<Listing> {
    let (reach, secrets) = (Reach::Disk, &*files.secrets);
    let folder = &files.root.enter(reach)?;
    let lookup = FileLookup {
        folder,
        secrets,
        reach,
    };
    let (mut listing, mut count, mut name_bytes) = (Listing::default(), 0, 0);
    for name in folder.names(&Path::new(".").join(path))? {
        let name = name?;
        if name != "." && name != ".." {
            (count, name_bytes) = (count + 1, name_bytes + name.len());
        }
        if count > MAX_ENTRIES || name_bytes > MAX_NAME_BYTES {
            listing.is_cut_short = true;
            break;
        }
        let path = path.join(&name);
        if !is_served(name.as_bytes()) || secrets.is_source(&path) {
            continue;
        }
        let size_and_time = match folder.open(&path) {
            Ok(Entry::Folder) => None,
            Ok(Entry::File(file)) if !lookup.is_secret(&path, &file)? => {
                Some((file.stat.size, file.stat.modified))
            }
            Err(error) if error.kind() != ErrorKind::PermissionDenied => return Err(error),
            _ => continue,
        };
        listing.entries.push(ListedEntry {
            is_file: size_and_time.is_some(),
            name,
            size_and_time,
        });
    }
    listing.entries.sort_unstable();
    Ok(listing)
}

impl Listing {
    /// Keeps the entries whose path `is_shown`. `url` is that of the folder.
    pub async fn retain(&mut self, url: &str, mut is_shown: impl FnMut(String) -> bool) {
        for (position, entry) in std::mem::take(&mut self.entries).into_iter().enumerate() {
            if is_shown(format!("{url}{}", entry.link())) {
                self.entries.push(entry);
            }
            if position % ENTRIES_PER_TURN == ENTRIES_PER_TURN - 1 {
                yield_now().await;
            }
        }
    }

    /// `url` is the path that the client has asked for.
    pub async fn send(self, url: &str, client: &mut dyn Client) {
        let mut head = Response::new(200);
        head.fields.push("Content-Type", "text/html; charset=utf-8");
        head.fields.push("Content-Security-Policy", POLICY);
        client.respond(head);
        let title = escape(&path::normalize(url.as_bytes()));
        let mut page = format!(
            "{START}<title>Index of {title}</title>\n<h1>Index of {title}</h1>\n\
             <table>\n<tr><th>Name<th>Bytes<th>Modified\n"
        );
        if title != "/" {
            page += "<tr><td><a href=\"../\">../</a>\n";
        }
        for entries in self.entries.chunks(ENTRIES_PER_TURN) {
            entries.iter().for_each(|entry| entry.write_row(&mut page));
            let piece = Piece::more(std::mem::take(&mut page));
            if tokio::join!(client.write(piece), yield_now()).0.is_err() {
                return;
            }
        }
        page += "</table>\n";
        if self.is_cut_short {
            page += "<p>This folder has more entries than are listed.\n";
        }
        let _ = client.write(Piece::last(page)).await;
    }
}

impl ListedEntry {
    /// Relative. With a colon it would name a scheme.
    fn link(&self) -> String {
        percent_encode(self.name.as_bytes(), b"\"#%&':;<>?`") + self.slash()
    }

    fn slash(&self) -> &'static str {
        if self.is_file { "" } else { "/" }
    }

    fn write_row(&self, page: &mut String) {
        let (link, name, slash) = (self.link(), escape(self.name.as_bytes()), self.slash());
        _ = write!(page, "<tr><td><a href=\"{link}\">{name}{slash}</a>");
        if let Some((size, time)) = self.size_and_time {
            // A time may have been set to one that has no date.
            let date = httpdate::HttpDate::from(time.min(SystemTime::now()));
            _ = write!(page, "<td>{size}<td>{date}");
        }
        page.push('\n');
    }
}

fn escape(text: &[u8]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in String::from_utf8_lossy(text).chars() {
        match character {
            '&' | '<' | '>' | '"' | '\'' => _ = write!(escaped, "&#{};", u32::from(character)),
            _ if character.is_control() => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}

//! Files that another program changes.

use crate::program::Program;
use crate::support::Setup;
use crate::support::http::{Message, Version};

/// Copies each line of its input over the file, through one mapping. Only the first write to a
/// page moves the file's times.
const MAPPED_WRITER: &str = "
import mmap, sys
with open('www/a', 'r+b') as file, mmap.mmap(file.fileno(), 0) as mapping:
    for line in sys.stdin.buffer:
        mapping[:] = line
        print(line.decode(), end='', flush=True)
";

#[test]
fn a_write_through_a_mapping_shows_at_the_next_request() {
    let setup = Setup::site("", "root = 'www'").file("www/a", "---\n");
    let server = setup.file("writer.py", MAPPED_WRITER).start();
    let mut writer = Program::start(&server.path(""), "python3 writer.py");
    let (mut etag, mut texts) = (String::from("\"\""), (100..).map(|it| format!("{it}\n")));
    for version in Version::each() {
        let mut connection = version.connect(&server);
        for text in texts.by_ref().take(20) {
            writer.assert_echoes(text.as_bytes());
            let response = connection.fetch(&Message::get("/a").field("if-none-match", &etag));
            assert_eq!((response.status, response.text()), (200, &*text));
            etag = response.fields.get("etag").unwrap().into();
        }
    }
}

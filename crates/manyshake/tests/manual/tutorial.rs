//! Follows the tutorial as it is written, in one shell with a network of its own.
//!
//! In a `console` block, each command must print the lines that follow it, in that order, where
//! `...` stands for any text. It must succeed too, unless the page shows an error. Any other block
//! is a file, and starts with the comment `# FILE` or `# Add to FILE`.

use crate::markdown::page;
use crate::program::Program;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

/// Whatever the tutorial leaves running ends with the shell.
const SHELL: &str = "unshare --map-root-user --net --pid --mount-proc --kill-child bash 2>&1";
const STATUS: &str = "exit status of the command: ";

#[test]
fn it_works_as_written() {
    let folder = tempfile::tempdir().unwrap();
    let mut shell = Program::start(folder.path(), SHELL);
    let binaries = Path::new(env!("CARGO_BIN_EXE_manyshake")).parent().unwrap();
    let prepare = format!(
        "ip link set lo up && export PATH='{}':$PATH RUNTIME_DIRECTORY=$PWD PYTHONUNBUFFERED=1",
        binaries.display()
    );
    run(&mut shell, &prepare, &[]);
    let mut count = 0;
    let sections = page("docs/tutorial.md").into_iter();
    for (language, text) in sections.flat_map(|section| section.blocks) {
        if language == "console" {
            for step in format!("\n{text}").split("\n$ ").skip(1) {
                let lines: Vec<_> = step.lines().collect();
                run(&mut shell, lines[0], &lines[1..]);
                count += 1;
            }
        } else {
            write(folder.path(), &text);
        }
    }
    assert!(count > 15, "only {count} commands were found");
}

#[test]
fn other_output_than_the_page_shows_is_caught() {
    assert!(has_lines("a\nb 12 c\nd\n", &["a", "b ... c"]));
    assert!(!has_lines("a\nb\n", &["b", "a"]));
    assert!(!has_lines("HTTP/2 404\n", &["HTTP/2 40"]));
    assert!(!has_lines("b 12 d\n", &["b ... c"]));
}

fn write(folder: &Path, text: &str) {
    let comment = text.lines().next().unwrap().strip_prefix("# ").unwrap();
    let added_to = comment.strip_prefix("Add to ");
    let mut options = OpenOptions::new();
    match added_to {
        Some(_) => options.append(true),
        None => options.write(true).create(true).truncate(true),
    };
    let file = options.open(folder.join(added_to.unwrap_or(comment)));
    file.unwrap().write_all(text.as_bytes()).unwrap();
}

fn run(shell: &mut Program, command: &str, shown: &[&str]) {
    eprintln!("$ {command}");
    let start = shell.stdout().len();
    let output = |shell: &Program| String::from_utf8_lossy(&shell.stdout()[start..]).into_owned();
    shell.send(format!("{command}\necho \"{STATUS}$?.\"\n").as_bytes());
    let status = |shell: &Program| {
        let output = output(shell);
        Some(output.split_once(STATUS)?.1.split_once('.')?.0 == "0")
    };
    shell.wait_until("the command ends", |shell| status(shell).is_some());
    // A server prints when it is ready.
    if command.ends_with('&') {
        shell.wait_until("it has printed what the page shows", |shell| {
            has_lines(&output(shell), shown)
        });
    }
    let (printed, shows_error) = (output(shell), shown.iter().any(|l| l.starts_with("error")));
    assert!(has_lines(&printed, shown), "it printed:\n{printed}");
    assert_eq!(status(shell), Some(!shows_error), "it printed:\n{printed}");
}

fn has_lines(output: &str, shown: &[&str]) -> bool {
    let mut lines = output.lines();
    let shown = shown.iter().filter(|pattern| pattern.trim() != "...");
    shown
        .into_iter()
        .all(|pattern| lines.any(|line| fits(line.trim(), pattern.trim())))
}

fn fits(line: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("...") else {
        return line == pattern;
    };
    line.strip_prefix(start).is_some_and(|line| {
        (0..=line.len()).any(|at| line.get(at..).is_some_and(|tail| fits(tail, rest)))
    })
}

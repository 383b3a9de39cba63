use manyshake_accesslog::{Destination, Sink, SinkStats};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);
const LINES_IN_A_BUFFER: usize = 500;

fn open(path: &Path, tally: &Arc<SinkStats>) -> Sink {
    Sink::open(Destination::File(path.into()), None, tally.clone(), |_| {}).unwrap()
}

fn make_pipe(folder: &Path) -> PathBuf {
    let path = folder.join("pipe");
    assert!(
        Command::new("mkfifo")
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    path
}

fn line_of(letter: &str) -> String {
    letter.repeat(100)
}

fn buffer_of(letter: &str) -> Vec<u8> {
    (line_of(letter) + "\n").repeat(LINES_IN_A_BUFFER).into()
}

#[test]
fn two_writers_never_mix_their_lines() {
    const BUFFERS: usize = 40;
    let (folder, tally) = (tempfile::tempdir().unwrap(), Arc::default());
    for path in [folder.path().join("file"), make_pipe(folder.path())] {
        let sinks = ["a", "b"].map(|letter| (open(&path, &tally), buffer_of(letter)));
        for (sink, buffer) in sinks.iter().cycle().take(BUFFERS) {
            sink.send(buffer);
        }
        assert!(!path.is_file() || tally.wait_until_written(PATIENCE));
        let lines = BufReader::new(File::open(&path).unwrap()).lines();
        let lines: Vec<_> = lines.take(BUFFERS * LINES_IN_A_BUFFER).flatten().collect();
        for whole in ["a", "b"].map(line_of) {
            let count = lines.iter().filter(|&line| *line == whole).count();
            assert_eq!(count, BUFFERS / 2 * LINES_IN_A_BUFFER);
        }
    }
}

#[test]
fn behind_a_blocked_pipe_every_line_is_either_written_later_or_counted() {
    const BUFFERS: usize = 400;
    let (folder, tally) = (tempfile::tempdir().unwrap(), Arc::<SinkStats>::default());
    let (path, buffer) = (make_pipe(folder.path()), buffer_of("a"));
    let sink = open(&path, &tally);
    (0..BUFFERS).for_each(|_| sink.send(&buffer));
    assert!(tally.dropped_lines() > 0);
    assert!(!tally.wait_until_written(Duration::from_millis(10)));

    let reader = BufReader::new(File::open(&path).unwrap());
    drop(sink);
    let written = reader
        .lines()
        .inspect(|line| assert_eq!(line.as_ref().unwrap().len(), 100));
    let total = written.count() + tally.dropped_lines() as usize;
    assert_eq!(total, BUFFERS * LINES_IN_A_BUFFER);
}

#[test]
fn a_file_that_cannot_be_reopened_is_kept() {
    let (folder, tally) = (tempfile::tempdir().unwrap(), Arc::default());
    let (logs, moved) = (folder.path().join("logs"), folder.path().join("moved"));
    fs::create_dir(&logs).unwrap();
    let sink = open(&logs.join("log"), &tally);
    fs::rename(&logs, &moved).unwrap();
    sink.reopen();
    sink.send(b"kept\n");
    assert!(tally.wait_until_written(PATIENCE));
    assert_eq!(fs::read(moved.join("log")).unwrap(), b"kept\n");
}

//! Bodies in motion: nothing held back, nothing piled up, and no cut hidden.

use super::each_pair;
use crate::support::http::{Cut, Exchange, Message};
use crate::support::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

/// `head` for a chunked body, and for one of `len` bytes.
fn both_framings(head: Message, len: usize) -> [Message; 2] {
    [head.clone(), head.field("content-length", len.to_string())]
}

#[test]
fn heads_and_pieces_go_out_as_they_come_both_ways_at_once() {
    each_pair("", "", |version, proxy| {
        let (mut front, mut back) = proxy.begin(version, &Message::post("/"));
        back.start_response(&Message::response(200));
        assert_eq!(front.head().status, 200);
        for len in [1, 100, 20_000, 1] {
            let piece = random_bytes(len as u64, len);
            front.send(&piece);
            back.assert_receives(&piece);
            back.send(&piece);
            front.assert_receives(&piece);
        }
        front.finish();
        assert_eq!(back.piece(), Ok(None));
        back.finish();
        assert_eq!(front.piece(), Ok(None));
    });
}

/// Nothing is read until the sender has come to a halt.
fn assert_back_pressure(mut sender: Exchange, receiver: &mut Exchange) {
    // Far more than the socket buffers on the way can hold.
    const TOO_MUCH: usize = 48 << 20;
    let (piece, sent) = (random_bytes(1, 64 << 10), AtomicUsize::new(0));
    let limit = AtomicUsize::new(TOO_MUCH);
    thread::scope(|scope| {
        scope.spawn(|| {
            while sent.load(Relaxed) < limit.load(Relaxed) {
                sender.send(&piece);
                sent.fetch_add(piece.len(), Relaxed);
            }
            sender.finish();
        });
        wait_until("the sender halts", || {
            let before = sent.load(Relaxed);
            thread::sleep(Duration::from_millis(200));
            before > 0 && sent.load(Relaxed) == before
        });
        assert!(sent.load(Relaxed) < TOO_MUCH);
        limit.store(0, Relaxed);
        let body = receiver.body().unwrap();
        assert_same(&body, &piece.repeat(sent.load(Relaxed) / piece.len()));
    });
}

#[test]
fn a_slow_client_slows_the_backend() {
    each_pair("", "", |version, proxy| {
        let (mut front, mut back) = proxy.ask(version, &Message::get("/"));
        back.start_response(&Message::response(200));
        front.head();
        assert_back_pressure(back, &mut front);
    });
}

#[test]
fn a_slow_backend_slows_the_client() {
    each_pair("", "", |version, proxy| {
        let (front, mut back) = proxy.begin(version, &Message::post("/"));
        assert_back_pressure(front, &mut back);
    });
}

#[test]
fn an_early_answer_reaches_a_client_that_first_writes_its_whole_upload() {
    let upload = Message::post("/").body(vec![7; 24 << 20]);
    each_pair("", "", |version, proxy| {
        thread::scope(|scope| {
            let (mut client, upload) = (version.connect(&proxy.server), &upload);
            let client = scope.spawn(move || client.fetch(upload));
            let mut back = proxy.backend.accept();
            back.respond(&Message::response(413).body("too much"));
            drop(back);
            let response = client.join().unwrap();
            assert_eq!((response.status, response.text()), (413, "too much"));
        });
    });
}

#[test]
fn a_response_cut_short_never_looks_whole() {
    each_pair("", "", |version, proxy| {
        for head in both_framings(Message::response(200), 5) {
            let (mut front, mut back) = proxy.ask(version, &Message::get("/"));
            back.start_response(&head);
            back.send("part");
            front.head();
            front.assert_receives("part");
            drop(back);
            assert_eq!(front.piece(), Err(Cut));
            proxy.server.wait_for_line(&[proxy.backend.url(), "failed"]);
        }
    });
}

#[test]
fn a_request_cut_short_never_looks_whole() {
    each_pair("", "", |version, proxy| {
        // A smaller one would be gathered first.
        for head in both_framings(Message::post("/"), 100_000) {
            let (mut front, mut back) = proxy.begin(version, &head);
            front.send("part");
            back.assert_receives("part");
            drop(front);
            assert_eq!(back.piece(), Err(Cut));
        }
    });
}

#[test]
fn a_client_that_leaves_frees_its_backend() {
    each_pair("timeouts.first_byte = '1h'", "", |version, proxy| {
        let (unanswered, mut silent) = proxy.ask(version, &Message::get("/"));
        let (mut front, mut back) = proxy.ask(version, &Message::get("/"));
        back.start_response(&Message::response(200));
        front.head();
        drop((unanswered, front));
        back.send_until_abandoned();
        silent.wait_until_abandoned();
        assert_eq!(proxy.server.metric("backend_failures_total"), 0);
    });
}

//! Applications for both ends of a [`Simulation`]. The server sends each byte back a number of times,
//! and the client checks every one.

use crate::simulation::Simulation;
use manyshake_quic_proto::{Chunk, Dir, StreamEvent, StreamId, StreamRead, Streams};
use quinn_proto::{ReadError, WriteError};
use std::time::Duration;

const CANCELLED: u32 = 7;

/// One stream of the client's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Echo {
    len: usize,
    /// After this many bytes of the answer, it stops both directions.
    gives_up_at: Option<usize>,
    id: Option<quinn_proto::StreamId>,
    written: usize,
    read: usize,
}

impl Echo {
    pub fn new(len: usize, gives_up_at: Option<usize>) -> Self {
        Self {
            len,
            gives_up_at,
            ..Self::default()
        }
    }

    /// Returns whether it is done.
    fn advance(&mut self, client: &mut quinn_proto::Connection, copies: usize) -> bool {
        self.id = self
            .id
            .or_else(|| client.streams().open(quinn_proto::Dir::Bi));
        let Some(id) = self.id else {
            return false;
        };
        let byte_at = |place: usize| ((place + id.index() as usize) % 251) as u8;
        while self.written < self.len {
            let part: Vec<_> = (self.written..self.len).take(700).map(byte_at).collect();
            match client.send_stream(id).write(&part) {
                Err(WriteError::Blocked) => break,
                result => self.written += result.unwrap(),
            }
        }
        if self.written == self.len {
            let _ = client.send_stream(id).finish();
        }
        if self.gives_up_at.is_some_and(|len| self.read >= len) {
            let _ = client.send_stream(id).reset(CANCELLED.into());
            client.recv_stream(id).stop(CANCELLED.into()).unwrap();
            return true;
        }
        let mut stream = client.recv_stream(id);
        let mut chunks = stream.read(true).unwrap();
        loop {
            match chunks.next(usize::MAX) {
                Err(ReadError::Blocked) => return false,
                Ok(Some(chunk)) => {
                    let expected = (self.read..).map(|place| byte_at(place / copies));
                    assert!(
                        chunk
                            .bytes
                            .iter()
                            .copied()
                            .eq(expected.take(chunk.bytes.len()))
                    );
                    self.read += chunk.bytes.len();
                }
                end => {
                    assert_eq!((end, self.read), (Ok(None), copies * self.len));
                    return true;
                }
            }
        }
    }
}

/// Runs until `echoes` are done and the server holds nothing of them, with `before_step` before each step.
/// Returns how long the jobs took.
pub fn run(
    sim: &mut Simulation,
    mut echoes: Vec<Echo>,
    copies: usize,
    mut before_step: impl FnMut(&mut Simulation),
) -> Duration {
    let (start, mut took, mut open) = (sim.now, Duration::ZERO, Vec::new());
    while !echoes.is_empty()
        || sim
            .server
            .as_mut()
            .is_none_or(|it| it.streams().is_answering())
    {
        assert!(
            sim.now - start < Duration::from_secs(1000),
            "{echoes:?} have stalled"
        );
        while let Some(event) = sim.client.poll() {
            assert!(
                !matches!(event, quinn_proto::Event::ConnectionLost { .. }),
                "{event:?}"
            );
        }
        if !echoes.is_empty() {
            took = sim.now - start;
        }
        echoes.retain_mut(|echo| !echo.advance(&mut sim.client, copies));
        if let Some(server) = &mut sim.server {
            assert_eq!(server.close_reason(), None);
            serve(server.streams(), &mut open, copies, sim.piece_len);
        }
        before_step(sim);
        sim.step();
    }
    took
}

fn serve(streams: &mut Streams, open: &mut Vec<StreamId>, copies: usize, piece_len: usize) {
    open.extend(std::iter::from_fn(|| streams.accept(Dir::Bi)));
    while let Some(event) = streams.poll() {
        if let StreamEvent::Stopped(id) = event {
            streams.reset(id, CANCELLED);
        }
    }
    open.retain(|&id| {
        while streams.unsent(id) < 4 * piece_len as u64 {
            match streams.read(id, 1 + piece_len / copies) {
                StreamRead::Item(bytes) if copies == 1 => streams.write(id, Chunk::Shared(bytes)),
                StreamRead::Item(bytes) => {
                    let copied = bytes
                        .iter()
                        .flat_map(|&byte| std::iter::repeat_n(byte, copies));
                    streams.write(id, Chunk::Owned(copied.collect()));
                }
                StreamRead::Blocked => break,
                StreamRead::End => {
                    streams.finish(id);
                    return false;
                }
                StreamRead::Reset => {
                    streams.reset(id, CANCELLED);
                    return false;
                }
            }
        }
        true
    });
}

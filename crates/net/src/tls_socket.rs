//! A client's socket with its record layer: what a relay and HTTP both stand on.

use crate::context::Context;
use crate::socket::BufferedSocket;
use manyshake_metrics::Event;
use manyshake_os::stream::Stream;
use manyshake_tls::RecordLayer;
use manyshake_tls::record::{Alert, MAX_RECORD_LEN, MIN_SEAL_BUFFER, Opened, ReceiveError};
use std::io::{IoSlice, IoSliceMut};
use std::task::{self, Poll, ready};

/// The most records without data in one turn. One read can hold thousands of key updates, each
/// of which costs far more than its bytes.
const DATALESS_IN_A_TURN: usize = 64;

/// Opens the records that a socket brings.
pub struct TlsSocket {
    /// The socket under it.
    pub socket: BufferedSocket,
    pub(crate) session: Box<RecordLayer>,
    /// Received and not yet opened: the start of a record, or more if `is_behind`.
    unopened: Vec<u8>,
    is_behind: bool,
}

/// The state of the client's stream.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadState {
    Open,
    /// It has ended with `close_notify`.
    Closed,
    /// It has ended between records with a bare FIN, which anyone on the path can forge.
    CutOff,
    /// It has failed, and the client has been sent any alert that it is owed.
    Broken,
}

impl TlsSocket {
    /// `unread` came from the client behind its handshake.
    pub fn new(stream: Stream, session: Box<RecordLayer>, unread: Vec<u8>) -> Self {
        Self::on(BufferedSocket::new(stream, Vec::new()), session, unread)
    }

    pub(crate) fn on(socket: BufferedSocket, session: Box<RecordLayer>, unread: Vec<u8>) -> Self {
        Self {
            socket,
            session,
            is_behind: !unread.is_empty(),
            unopened: unread,
        }
    }

    /// Whether bytes have come that have not been delivered.
    pub fn has_unopened(&self) -> bool {
        !self.unopened.is_empty()
    }

    /// Waits for data, and adds it to `data`. Returns whether the client's stream is still open.
    pub async fn read_into(&mut self, context: &Context, data: &mut Vec<u8>) -> bool {
        let read = std::future::poll_fn(|cx| {
            ready!(self.poll_readable(cx));
            let buffer = &mut context.buffer()[..2 * MAX_RECORD_LEN];
            self.poll_receive::<1>(cx, context, buffer, |slices| {
                (slices.iter()).for_each(|slice| data.extend_from_slice(slice));
            })
        });
        read.await == ReadState::Open
    }

    /// Ready when [`Self::poll_receive`] may find something.
    pub(crate) fn poll_readable(&self, cx: &mut task::Context<'_>) -> Poll<()> {
        if self.is_behind {
            Poll::Ready(())
        } else {
            self.socket.stream.poll_readable(cx)
        }
    }

    /// Reads once into `buffer`, which is longer than any record, opens the records in place, and
    /// gives their data to `deliver`, `SLICES` records at a time.
    pub(crate) fn poll_receive<const SLICES: usize>(
        &mut self,
        cx: &mut task::Context<'_>,
        context: &Context,
        buffer: &mut [u8],
        deliver: impl FnMut(&[IoSlice<'_>]),
    ) -> Poll<ReadState> {
        if self.is_behind {
            let mut records = std::mem::take(&mut self.unopened);
            return Poll::Ready(self.open::<SLICES>(context, &mut records, deliver));
        }
        let (held, room) = buffer.split_at_mut(self.unopened.len());
        let read = ready!(
            self.socket
                .stream
                .poll_read(cx, &mut [IoSliceMut::new(room)])
        );
        if let Ok(count @ 1..) = read {
            context.coalescer.note_received(count);
            held.copy_from_slice(&self.unopened);
            return Poll::Ready(self.open::<SLICES>(
                context,
                &mut buffer[..self.unopened.len() + count],
                deliver,
            ));
        }
        context.metrics.count(Event::CutOff);
        self.socket.end_input();
        if read.is_ok() && self.unopened.is_empty() {
            return Poll::Ready(ReadState::CutOff);
        }
        self.end_output(Some(Alert::DecodeError));
        Poll::Ready(ReadState::Broken)
    }

    /// Tells a client that has left from one that has only closed its side: the first answers
    /// with a reset.
    pub fn probe(&mut self) {
        let buffer = &mut [0; MIN_SEAL_BUFFER];
        self.socket
            .send(&[IoSlice::new(self.session.seal_empty(buffer))]);
    }

    /// Sends `close_notify`, or `alert`, after the data that is on its way.
    pub fn end_output(&mut self, alert: Option<Alert>) {
        self.socket
            .end_output(self.session.close(alert, &mut [0; MIN_SEAL_BUFFER]));
    }

    fn open<const SLICES: usize>(
        &mut self,
        context: &Context,
        mut input: &mut [u8],
        mut deliver: impl FnMut(&[IoSlice<'_>]),
    ) -> ReadState {
        let (mut slices, mut count, mut dataless) = ([IoSlice::new(&[]); SLICES], 0, 0);
        let stop = loop {
            match self.session.open(&mut input) {
                Ok(Opened::Data([])) if dataless < DATALESS_IN_A_TURN => dataless += 1,
                Ok(Opened::Data(data @ [_, ..])) => {
                    if count == SLICES {
                        deliver(&slices);
                        count = 0;
                    }
                    slices[count] = IoSlice::new(data);
                    count += 1;
                }
                stop => break stop,
            }
        };
        if count > 0 {
            deliver(&slices[..count]);
        }
        self.unopened = Vec::new();
        self.is_behind = matches!(stop, Ok(Opened::Data(_)));
        match stop {
            Ok(Opened::Closed) => {
                self.socket.end_input();
                ReadState::Closed
            }
            Ok(_) => {
                self.unopened = input.to_vec();
                ReadState::Open
            }
            Err(error) => {
                if manyshake_metrics::log_limits::tells_of_bad_clients() {
                    tracing::debug!("connection ended: {error}");
                }
                match error {
                    ReceiveError::Bad(alert) => {
                        context.metrics.count(Event::BadRecord);
                        self.end_output(Some(alert));
                    }
                    ReceiveError::PeerAlert(_) => self.socket.end_output(&[]),
                }
                ReadState::Broken
            }
        }
    }
}

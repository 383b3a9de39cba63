//! A client whose body has a limit, and no length that could be checked in advance.

use crate::metrics::{Event, Metrics};
use manyshake_http::{Channel, Client, Error, Piece, Presence, Response};
use std::task::{Context, Poll, ready};

pub struct Capped<'a> {
    client: &'a mut dyn Client,
    metrics: &'a Metrics,
    /// The bytes that it may still send.
    room: u64,
}

impl<'a> Capped<'a> {
    pub fn new(client: &'a mut dyn Client, metrics: &'a Metrics, room: u64) -> Self {
        Self {
            client,
            metrics,
            room,
        }
    }
}

impl Client for Capped<'_> {
    fn respond(&mut self, response: Response) {
        // What follows is a tunnel, and no body.
        if response.status == 101 {
            self.room = u64::MAX;
        }
        self.client.respond(response);
    }

    fn presence(&mut self, cx: &mut Context<'_>) -> Presence {
        self.client.presence(cx)
    }
}

impl Channel for Capped<'_> {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        appetite: usize,
    ) -> Poll<Result<Piece, Error>> {
        let piece = ready!(self.client.poll_receive(cx, appetite))?;
        let Some(room) = self.room.checked_sub(piece.data.len() as u64) else {
            self.metrics.count(Event::RefusedBody);
            return Poll::Ready(Err(Error::BodyTooLarge));
        };
        self.room = room;
        Poll::Ready(Ok(piece))
    }

    fn send(&mut self, piece: Piece) {
        self.client.send(piece);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.client.poll_flush(cx)
    }

    fn appetite(&self) -> usize {
        self.client.appetite()
    }
}

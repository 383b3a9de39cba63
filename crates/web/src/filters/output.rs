//! Where a response goes once it has passed the filters.

use super::BodyBuffers;
use manyshake_http::{Client, Error, Piece, Response};
use std::task::{Context, Poll};

/// The client, behind its route's spool if that has one.
pub struct Output<'a> {
    pub client: &'a mut dyn Client,
    buffers: Option<&'a mut BodyBuffers>,
}

impl<'a> Output<'a> {
    pub fn new(client: &'a mut dyn Client, buffers: &'a mut Option<Box<BodyBuffers>>) -> Self {
        let buffers = buffers.as_deref_mut();
        Self { client, buffers }
    }

    #[inline]
    pub fn respond(&mut self, response: Response) {
        self.client.respond(response);
    }

    #[inline]
    pub fn send(&mut self, piece: Piece) {
        match &mut self.buffers {
            Some(buffers) => buffers.send(self.client, piece),
            None => self.client.send(piece),
        }
    }

    #[inline]
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        match &mut self.buffers {
            Some(buffers) => buffers.poll_flush(cx, self.client),
            None => self.client.poll_flush(cx),
        }
    }
}

//! Passes a body on, with backpressure.

use crate::{Channel, Error, Piece};
use manyshake_os::stream::Spliced;
use manyshake_os::turn::yield_turn;
use std::task::{Context, Poll, ready};

/// Moves a body from one channel to another. It holds one piece at most, so a slow receiver
/// slows the sender.
#[derive(Debug, Default)]
pub struct Pump {
    /// The pieces that it has passed on.
    pub pieces: u64,
    /// Whether it last stopped for want of a piece, rather than for the receiver.
    pub is_starved: bool,
    has_ended: bool,
}

/// The side of a [`Pump`] that failed.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum PumpError {
    Sender(Error),
    Receiver(Error),
}

impl Pump {
    /// Ready once the last piece is flushed. If `to` holds a head, and `from` has a piece at
    /// hand, the two leave in one write.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut dyn Channel,
        to: &mut dyn Channel,
    ) -> Poll<Result<(), PumpError>> {
        /// Then other connections get a turn.
        const BYTES_PER_TURN: usize = 128 << 10;
        /// A piece of one byte may have taken a whole read of framing.
        const LEAST_COST: usize = 4 << 10;
        let mut moved = 0;
        loop {
            self.is_starved = false;
            if self.pieces > 0 {
                ready!(to.poll_ready(cx)).map_err(PumpError::Receiver)?;
            }
            if self.has_ended {
                return Poll::Ready(Ok(()));
            }
            if moved >= BYTES_PER_TURN {
                return yield_turn(cx);
            }
            if let Some(len) = splice(cx, from, to).map_err(PumpError::Sender)? {
                (self.pieces, moved) = (self.pieces + 1, moved + len.max(LEAST_COST));
                continue;
            }
            let Poll::Ready(piece) = from.poll_receive(cx, to.read_size_hint()) else {
                ready!(to.poll_flush(cx)).map_err(PumpError::Receiver)?;
                self.is_starved = true;
                return Poll::Pending;
            };
            let piece = piece.map_err(PumpError::Sender)?;
            (self.pieces, self.has_ended) = (self.pieces + 1, piece.end.is_some());
            moved += piece.data.len().max(LEAST_COST);
            to.send(piece);
        }
    }
}

/// Has the kernel move a piece, if both sides allow that. Returns its length.
fn splice(
    cx: &mut Context<'_>,
    from: &mut dyn Channel,
    to: &mut dyn Channel,
) -> Result<Option<usize>, Error> {
    /// Fewer bytes are quicker to copy.
    const LEAST_LEN: u64 = 16 << 10;
    let Some((source, left @ LEAST_LEN..)) = from.splice_source() else {
        return Ok(None);
    };
    let hint = to.read_size_hint() as u64;
    let Some((target, room)) = to.splice_target() else {
        return Ok(None);
    };
    let max_len = left.min(room).min(hint) as usize;
    let Some(Spliced { sent, rest }) = source.splice_to(cx, target, max_len)? else {
        return Ok(None);
    };
    let len = sent + rest.len();
    from.note_spliced_from(len);
    to.note_spliced_to(sent);
    if !rest.is_empty() {
        to.send(Piece::more(rest));
    }
    Ok(Some(len))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::task::Waker;

    struct EndlessChannel;

    impl Channel for EndlessChannel {
        fn poll_receive(&mut self, _: &mut Context<'_>, _: usize) -> Poll<Result<Piece, Error>> {
            Poll::Ready(Ok(Piece::more("a")))
        }

        fn send(&mut self, _: Piece) {}

        fn poll_flush(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
            Poll::Ready(Ok(()))
        }

        fn read_size_hint(&self) -> usize {
            1
        }
    }

    #[test]
    fn tiny_pieces_do_not_make_a_long_turn() {
        let (mut pump, cx) = (Pump::default(), &mut Context::from_waker(Waker::noop()));
        assert!(
            pump.poll(cx, &mut EndlessChannel, &mut EndlessChannel)
                .is_pending()
        );
        assert!((1..100).contains(&pump.pieces));
    }
}

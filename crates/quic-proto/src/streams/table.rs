//! Finds a stream, and keeps the connection's accounts and queues in step with each change to it.

use super::recv_stream::RecvStream;
use super::send_stream::SendStream;
use super::{ControlFrame, StreamEvent, StreamHalves, StreamId, Streams};

impl Streams {
    pub(super) fn insert(
        &mut self,
        id: StreamId,
        recv: Option<RecvStream>,
        send: Option<SendStream>,
    ) {
        self.is_at_rest = false;
        let position = (self.open.iter().rposition(|(it, _)| *it < id)).map_or(0, |it| it + 1);
        self.open
            .insert(position, (id, Box::new(StreamHalves { recv, send })));
    }

    /// Applies `change`, and then does what follows from it for the connection.
    pub(super) fn change_recv<T>(
        &mut self,
        id: StreamId,
        change: impl FnOnce(&mut RecvStream) -> T,
    ) -> Option<T> {
        let position = position(&self.open, id)?;
        let half = &mut self.open[position].1.recv;
        let recv = half.as_mut()?;
        let (freed_before, readable_before) = (recv.window.freed, recv.readable());
        let result = change(recv);
        self.window.freed += recv.window.freed - freed_before;
        self.tuner.unread = self.tuner.unread + recv.readable() - readable_before;
        // While much waits for the reader, a larger window would only make more wait.
        if recv.is_growing() && recv.readable() < u64::from(recv.window.size / 4) {
            (self.tuner).tune_stream(&mut recv.window, &recv.meter, &mut self.window);
        }
        if recv.take_news() {
            self.events.push_back(StreamEvent::Readable(id));
        }
        if recv.is_done() {
            self.tuner.release_stream(&recv.window);
            *half = None;
            self.reap(position);
        } else if recv.wants_more() {
            self.queue_control(ControlFrame::MaxStreamData(id));
        }
        self.tuner.tune_connection(&mut self.window);
        if self.window.is_due() {
            self.queue_control(ControlFrame::MaxData);
        }
        Some(result)
    }

    /// Likewise.
    #[inline]
    pub(super) fn change_send<T>(
        &mut self,
        id: StreamId,
        change: impl FnOnce(&mut SendStream) -> T,
    ) -> Option<T> {
        let position = position(&self.open, id)?;
        let half = &mut self.open[position].1.send;
        let send = half.as_mut()?;
        let held_before = send.buffer.held();
        let result = change(send);
        self.held = self.held + send.buffer.held() - held_before;
        if !send.is_scheduled && send.sendable() > 0 {
            send.is_scheduled = true;
            self.scheduler.push(send.rank, id.0);
        }
        if !send.is_retransmitting && send.next_retransmit().is_some() {
            send.is_retransmitting = true;
            self.retransmits.push_back(id);
        }
        if send.is_done() {
            *half = None;
            self.reap(position);
        } else if send.take_blocked() {
            self.queue_control(ControlFrame::StreamDataBlocked(id));
        }
        self.check_data_blocked();
        Some(result)
    }

    fn reap(&mut self, position: usize) {
        let (id, stream) = &self.open[position];
        let id = *id;
        if stream.recv.is_some() || stream.send.is_some() {
            return;
        }
        self.open.remove(position);
        if !id.is_ours() {
            let count = &mut self.counts[id.direction() as usize];
            count.freed += 1;
            if count.is_due() {
                self.queue_control(ControlFrame::MaxStreams(id.direction()));
            }
        }
    }

    /// Tells the client once that the connection's window holds us back (RFC 9000, section 4.1).
    #[inline]
    pub(super) fn check_data_blocked(&mut self) {
        if self.sent == self.peer.max_data
            && self.scheduler.peek().is_some()
            && !std::mem::replace(&mut self.is_data_blocked, true)
        {
            self.queue_control(ControlFrame::DataBlocked);
        }
    }

    pub(super) fn queue_control(&mut self, control: ControlFrame) {
        if !self.controls.contains(&control) {
            self.controls.push_back(control);
        }
    }
}

#[inline]
fn position(open: &[(StreamId, Box<StreamHalves>)], id: StreamId) -> Option<usize> {
    // The streams of one kind are four apart, and requests mostly end in order.
    let later = open.last()?.0.0.wrapping_sub(id.0) / 4;
    let guess = (open.len() - 1).wrapping_sub(later as usize);
    match open.get(guess) {
        Some((its, _)) if *its == id => Some(guess),
        _ => open.binary_search_by_key(&id, |(id, _)| *id).ok(),
    }
}

#[inline]
pub(super) fn find_send(
    open: &mut [(StreamId, Box<StreamHalves>)],
    id: StreamId,
) -> Option<&mut SendStream> {
    open[position(open, id)?].1.send.as_mut()
}

pub(super) fn find_recv(
    open: &mut [(StreamId, Box<StreamHalves>)],
    id: StreamId,
) -> Option<&mut RecvStream> {
    open[position(open, id)?].1.recv.as_mut()
}

//! A handler whose answer is chosen by the path.

use crate::support::{Message, fields, write};
use bytes::Bytes;
use manyshake_http::{Client, ClientStatus, Error, Handler, Piece, Request, Response};
use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

#[derive(Default)]
pub struct App {
    /// Every head that it was given.
    pub seen: RefCell<Vec<Request>>,
    /// The requests to other paths than those below, if their bodies came whole.
    pub whole: RefCell<Vec<Message>>,
    /// The length of the longest piece of `/bytes`.
    pub longest_piece: Cell<usize>,
    /// Cloned by each running handler, and by each piece of `/bytes` that is still held.
    token: Arc<()>,
}

impl App {
    pub fn new() -> Rc<Self> {
        Rc::default()
    }

    /// The handlers and the pieces that the server holds.
    pub fn held(&self) -> usize {
        Arc::strong_count(&self.token) - 1
    }

    async fn answer(&self, request: Request, client: &mut dyn Client) -> Result<(), Error> {
        let mut response = Response::new(200);
        match request.path().split('/').skip(1).collect::<Vec<_>>()[..] {
            // The query is the response's priority.
            ["bytes", len] => {
                let (len, mut sent) = (len.parse().unwrap(), 0);
                if let Some((_, priority)) = request.target.split_once('?') {
                    response.fields.push("Priority", priority);
                }
                client.respond(response);
                while sent < len {
                    let end = (sent + client.read_size_hint()).min(len);
                    self.longest_piece.update(|longest| longest.max(end - sent));
                    let data = Bytes::from_owner(Counted(pattern(sent, end), self.token.clone()));
                    sent = end;
                    let end = (sent == len).then(Default::default);
                    write(client, Piece { data, end }).await?;
                }
            }
            ["status", status] => {
                client
                    .reply(Response::plain(
                        status.parse().unwrap(),
                        Some("body".into()),
                    ))
                    .await
            }
            ["cut"] => {
                client.respond(response);
                write(client, Piece::more("part")).await?;
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            ["length", len] => {
                response.length = len.parse().ok();
                client.reply((response, "four".into())).await;
            }
            ["hints"] => {
                let fields = fields(&[("Link", "</a>")]);
                client.respond(Response {
                    fields,
                    ..Response::new(103)
                });
                poll_fn(|cx| client.poll_flush(cx)).await?;
                tokio::time::sleep(Duration::from_secs(5)).await;
                client.reply((response, "late".into())).await;
            }
            ["trailers"] => {
                response.fields = fields(&[("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]);
                client.respond(response);
                let end = Some(fields(&[("grpc-status", "0")]));
                write(
                    client,
                    Piece {
                        data: "data".into(),
                        end,
                    },
                )
                .await?;
            }
            ["head", len] => {
                response
                    .fields
                    .push("grpc-message", "~".repeat(len.parse().unwrap()));
                client.reply((response, Bytes::new())).await;
            }
            ["tunnel"] => {
                let upgrade = request.upgrade.clone();
                client.respond(Response {
                    upgrade,
                    ..Response::new(101)
                });
                let heard = Message::read(String::new(), &request.fields, client).await?;
                write(client, Piece::last(heard.body)).await?;
            }
            ["echo"] => {
                client.respond(response);
                let mut has_ended = false;
                while !has_ended {
                    let piece = poll_fn(|cx| client.poll_receive(cx, 1 << 10)).await?;
                    has_ended = piece.end.is_some();
                    write(client, piece).await?;
                }
            }
            ["until-gone"] => {
                poll_fn(|cx| match client.presence(cx) {
                    ClientStatus::Waiting => Poll::Pending,
                    _ => Poll::Ready(()),
                })
                .await
            }
            ["stuck"] => pending().await,
            _ => {
                let start = format!("{} {}", request.method, request.target);
                let message = Message::read(start, &request.fields, client).await?;
                self.whole.borrow_mut().push(message);
                response.length = Some(2);
                client.reply((response, "ok".into())).await;
            }
        }
        Ok(())
    }
}

impl Handler for App {
    async fn handle(&self, request: Box<Request>, client: &mut dyn Client) {
        let _token = self.token.clone();
        self.seen.borrow_mut().push(Request::clone(&request));
        let _ = self.answer(*request, client).await;
    }
}

/// A part of the body of `/bytes`.
pub fn pattern(start: usize, end: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).collect();
    period.repeat((end - start) / 251 + 2)[start % 251..][..end - start].to_vec()
}

struct Counted(Vec<u8>, #[expect(dead_code)] Arc<()>);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

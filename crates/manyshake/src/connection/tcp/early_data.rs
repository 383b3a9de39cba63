//! Serves HTTP while the handshake that brought early data comes to its end.

use super::H2_UNSENT_BYTES;
use crate::connection::Serving;
use manyshake_http::{Ending, Limits, PendingHandshake, h1, h2};
use manyshake_net::handshake::within_limits;
use manyshake_net::{EarlyDataStream, HandshakePermit};
use manyshake_os::stream::Stream;
use manyshake_tls::record::Alert;
use manyshake_tls::{Handshake, Transport};
use manyshake_web::HttpConnection;
use std::net::SocketAddr;
use std::pin::pin;
use tokio::time::{Instant, sleep_until};

/// What limits a handshake, and what counts it, until the client's Finished.
pub struct UnfinishedHandshake {
    pub permit: HandshakePermit,
    pub deadline: Instant,
    pub began: Option<std::time::Instant>,
    pub peer: SocketAddr,
}

/// If the handshake fails, whatever is under way is dropped, and the client gets a reset.
pub fn serve(
    http: HttpConnection<'_>,
    stream: Stream,
    handshake: Box<Handshake>,
    unfinished: UnfinishedHandshake,
    limits: Limits,
) -> Serving<'_> {
    if http.info.is_h2() {
        stream.limit_unsent(H2_UNSENT_BYTES);
    }
    let (pending, succeed) = PendingHandshake::new();
    let http = http.ahead_of(pending);
    let stream = EarlyDataStream::new(http.context(), stream, handshake);
    Box::pin(async move {
        let finishing =
            Box::pin(async { finish(&http, &stream, unfinished).await.map(|()| succeed()) });
        let serving = async {
            Ok(match http.info.is_h2() {
                true => Box::pin(h2::serve(&mut &stream, &http, &limits)).await,
                false => h1::serve(&mut &stream, &http, &limits).await,
            })
        };
        if let Ok(((), ending)) = tokio::try_join!(biased; finishing, serving) {
            let alert = (ending == Ending::Broken).then_some(Alert::InternalError);
            Box::pin(stream.close(alert)).await;
        }
    })
}

async fn finish(
    http: &HttpConnection<'_>,
    stream: &EarlyDataStream<'_>,
    unfinished: UnfinishedHandshake,
) -> Result<(), ()> {
    let (context, deadline) = (http.context(), sleep_until(unfinished.deadline));
    let result = within_limits(&unfinished.permit, deadline, pin!(stream.complete())).await;
    result.map_err(|failure| failure.report(context, Transport::Tcp, unfinished.peer, None))?;
    if let Some(negotiated) = http.info.negotiated() {
        (context.metrics).count_handshake(Transport::Tcp, negotiated, unfinished.began);
    }
    Ok(())
}

//! Requests that come before the handshake is complete (RFC 8470).

use super::network::Network;
use super::raw::*;
use crate::app::App;
use crate::support::{LIMITS, run};
use quinn::RecvStream;
use std::rc::Rc;
use std::time::Duration;
use tokio::time::sleep;

/// Sends four requests as early data, and keeps the handshake from completing.
async fn send_early(network: &Network, app: &Rc<App>) -> (Raw, Vec<RecvStream>) {
    assert_eq!(
        Raw::on(network, app).await.ask(&get("/")).await,
        Answer::ok("ok")
    );
    assert!(app.seen.take()[0].early.is_none());
    network.set(|path| path.is_one_way = true);
    let raw = Raw::over(network.dial(app).into_0rtt().unwrap().0).await;
    let mut inputs = Vec::new();
    for request in [
        request("POST", "/post", &[]),
        request("DELETE", "/delete", &[]),
        [get("/body"), frame(DATA, b"a")].concat(),
        get("/get"),
    ] {
        inputs.push(raw.send(&request).await);
    }
    sleep(Duration::from_secs(2)).await;
    (raw, inputs)
}

#[test]
fn only_a_safe_request_without_a_body_goes_ahead_of_the_handshake() {
    run(async {
        let (network, app) = (Network::new(), App::new());
        let (_raw, inputs) = send_early(&network, &app).await;
        let [early] = app.seen.take().try_into().unwrap();
        assert_eq!(early.target, "/get");

        network.set(|path| path.is_one_way = false);
        assert!(early.early.unwrap().completes().await);
        for input in inputs {
            assert_eq!(answer(input).await, Answer::ok("ok"));
        }
        let later = app.seen.take();
        assert!(later.len() == 3 && later.iter().all(|request| request.early.is_none()));
    });
}

#[test]
fn a_handshake_that_fails_releases_nothing() {
    run(async {
        for is_closed_by_client in [true, false] {
            let (network, app) = (Network::new(), App::new());
            let (raw, _inputs) = send_early(&network, &app).await;
            let [early] = app.seen.take().try_into().unwrap();
            if is_closed_by_client {
                raw.connection.close(0u32.into(), b"");
            } else {
                network.set(|path| path.loss = 1.0);
            }
            assert!(!early.early.unwrap().completes().await);
            sleep(LIMITS.idle_time).await;
            assert!(app.seen.take().is_empty());
        }
    });
}

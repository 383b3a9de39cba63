//! How a connection ends.

use super::network::Network;
use super::raw::*;
use crate::app::{App, pattern};
use crate::support::{LIMITS, run};
use manyshake_http::h3::Code;
use manyshake_http::h3::frame::Frame;
use manyshake_http::{Client, Handler, Request};
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// Starts to close with its first request.
#[derive(Default)]
struct Closing(App, Cell<bool>);

impl Handler for Closing {
    async fn handle(&self, request: Box<Request>, client: &mut dyn Client) {
        self.1.set(true);
        self.0.handle(request, client).await;
    }

    fn is_closing(&self) -> bool {
        self.1.get()
    }
}

#[test]
fn closing_serves_what_was_on_its_way_and_rejects_the_rest() {
    run(async {
        let network = Network::new();
        network.set(|path| path.delay = Duration::from_millis(25));
        let raw = Raw::on(&network, &Rc::new(Closing::default())).await;
        let mut announcements = raw.connection.accept_uni().await.unwrap();
        let slow = raw.send(&get("/hints")).await;
        sleep(Duration::from_millis(40)).await;
        assert_eq!(raw.ask(&get("/")).await, Answer::ok("ok"));
        sleep(Duration::from_secs(1)).await;
        assert_eq!(
            raw.ask(&get("/")).await,
            Answer::reset(Code::RequestRejected)
        );

        let mut bytes = [0; 100];
        let len = announcements.read(&mut bytes).await.unwrap().unwrap();
        let goaway = |id| Frame::Known(GOAWAY, number(id).into());
        assert_eq!(
            frames(&[&bytes[1..len]], 100)[1..],
            [goaway((1 << 62) - 4), goaway(8)]
        );
        assert_eq!(answer(slow).await, Answer::ok("late"));
        let answered = Instant::now();
        raw.assert_closes(Code::NoError).await;
        assert!(answered.elapsed() < Duration::from_secs(1));
    });
}

#[test]
fn closing_waits_until_the_last_response_is_acknowledged() {
    run(async {
        let network = Network::new();
        let raw = Raw::on(&network, &Rc::new(Closing::default())).await;
        network.set(|path| path.is_one_way = true);
        let input = raw.send(&get("/bytes/5000")).await;
        sleep(Duration::from_secs(5)).await;
        network.set(|path| path.is_one_way = false);
        assert_eq!(answer(input).await, Answer::ok(pattern(0, 5000)));
        raw.assert_closes(Code::NoError).await;
    });
}

#[test]
fn pings_do_not_keep_an_idle_connection_but_a_request_does() {
    run(async {
        let network =
            Network::with(|client| _ = client.keep_alive_interval(Some(Duration::from_secs(5))));
        let (raw, began) = (Raw::on(&network, &App::new()).await, Instant::now());
        raw.assert_closes(Code::NoError).await;
        assert_eq!(began.elapsed().as_secs(), LIMITS.idle_time.as_secs());

        let network = Network::with(|client| {
            _ = client.max_idle_timeout(Duration::from_secs(30).try_into().ok())
        });
        let raw = Raw::on(&network, &App::new()).await;
        let _input = raw.send(&get("/until-gone")).await;
        sleep(5 * LIMITS.idle_time).await;
        assert_eq!(raw.ask(&get("/")).await, Answer::ok("ok"));
    });
}

#[test]
fn a_client_that_slows_down_has_no_time_limit_while_it_reads() {
    run(async {
        let network = Network::new();
        network.set(|path| path.delay = Duration::from_millis(50));
        let raw = Raw::on(&network, &App::new()).await;
        let download = tokio::task::spawn_local(answer(raw.send(&get("/bytes/1500000")).await));
        sleep(Duration::from_millis(500)).await;
        network.set(|path| path.spacing = Duration::from_secs(1));
        sleep(4 * LIMITS.idle_time).await;
        network.set(|path| path.spacing = Duration::from_millis(1));
        assert!(download.await.unwrap() == Answer::ok(pattern(0, 1_500_000)));
    });
}

#[test]
fn a_response_that_is_not_taken_is_given_up() {
    run(async {
        let network = Network::with(|client| _ = client.stream_receive_window(5000u32.into()));
        let app = App::new();
        let raw = Raw::on(&network, &app).await;
        let input = raw.send(&get("/bytes/100000000")).await;
        sleep(LIMITS.idle_time / 2).await;
        assert_eq!(app.held(), 2);
        sleep(2 * LIMITS.idle_time).await;
        assert_eq!(
            (answer(input).await, app.held()),
            (Answer::reset(Code::InternalError), 0)
        );
    });
}

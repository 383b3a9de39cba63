use super::*;
use fastrand::Rng;
use std::io::IoSliceMut;
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::task::Waker;
use tokio::io::AsyncReadExt;
use tokio::runtime::{Builder, LocalOptions};
use tokio::task::{JoinSet, spawn_local, yield_now};
use tokio::time::{sleep, timeout};

fn run(test: impl Future<Output = ()>) {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .build_local(LocalOptions::default());
    runtime.unwrap().block_on(async {
        spawn_local(batch::run());
        yield_now().await;
        timeout(Duration::from_secs(60), test).await.unwrap();
    });
}

/// The first takes only a few kilobytes at a time.
fn pair(is_tcp: bool) -> (Stream, Stream) {
    let (near, far): (Socket, Socket) = if is_tcp {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        near.set_nodelay(true).unwrap();
        let near = Socket::from(near);
        near.set_tcp_notsent_lowat(2000).unwrap();
        (near, listener.accept().unwrap().0.into())
    } else {
        let (near, far) = UnixStream::pair().unwrap();
        let near = Socket::from(near);
        near.set_send_buffer_size(1).unwrap();
        (near, far.into())
    };
    let stream = |socket: Socket| {
        socket.set_nonblocking(true).unwrap();
        Stream::new(socket).unwrap()
    };
    (stream(near), stream(far))
}

async fn read(stream: &Stream, buffer: &mut [u8]) -> io::Result<usize> {
    poll_fn(|cx| stream.poll_read(cx, &mut [IoSliceMut::new(buffer)])).await
}

/// Has `streams` become readable in one turn of the runtime, each by `send`.
async fn wake_together(streams: &[&Stream], send: impl FnOnce()) {
    let cx = &mut Context::from_waker(Waker::noop());
    assert!(streams.iter().all(|it| it.poll_readable(cx).is_pending()));
    send();
    while !streams.iter().all(|it| it.0.is_listed.get()) {
        yield_now().await;
    }
}

/// Until a socket is next woken alone, writes are batched.
async fn become_busy() {
    let pairs: Vec<_> = (0..4).map(|_| pair(false)).collect();
    let readers: Vec<_> = pairs.iter().map(|(_, far)| far).collect();
    wake_together(&readers, || pairs.iter().for_each(|it| it.0.shut_down())).await;
    assert_eq!(read(readers[0], &mut [0]).await.unwrap(), 0);
}

/// Returns what it has written, of which the socket has not taken all.
async fn overfill(stream: &Stream) -> Vec<u8> {
    let (mut written, mut random) = (Vec::new(), Rng::with_seed(1));
    become_busy().await;
    while stream.0.backlog_len() == 0 {
        let bytes = random_bytes(&mut random, 8000);
        assert_eq!(
            stream.try_write_soon(&[IoSlice::new(&bytes)]).unwrap(),
            8000
        );
        written.extend(bytes);
    }
    written
}

fn random_bytes(random: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    random.fill(&mut bytes);
    bytes
}

#[test]
fn many_streams_keep_their_bytes_in_order_whatever_is_batched() {
    run(async {
        let mut tasks = JoinSet::new();
        for seed in 0..80 {
            let ((near, mut far), mut random) = (pair(seed % 2 == 0), Rng::with_seed(seed));
            let (all, mut reading) = (Rc::new(random_bytes(&mut random, 400_000)), random.fork());
            let expected = all.clone();
            tasks.spawn_local(async move {
                let (mut rest, mut batched) = (&all[..], 0);
                while !rest.is_empty() {
                    let len = (random.usize(1..20_000) >> random.u8(..6)).clamp(1, rest.len());
                    let (first, second) = rest[..len].split_at(random.usize(..len));
                    let slices = [first, second].map(IoSlice::new);
                    let count = match random.u8(..4) {
                        0 => poll_fn(|cx| near.poll_write_now(cx, &slices)).await,
                        1 => near
                            .defer(&slices)
                            .inspect(|_| batched += 1)
                            .map_or(Ok(0), Ok),
                        _ => poll_fn(|cx| near.poll_write_soon(cx, &slices)).await,
                    };
                    rest = &rest[count.unwrap()..];
                    if random.bool() {
                        yield_now().await;
                    }
                }
                near.shut_down();
                assert_eq!(read(&near, &mut [0]).await.unwrap(), 0);
                batched
            });
            tasks.spawn_local(async move {
                let mut got: Vec<u8> = Vec::new();
                loop {
                    let mut room = vec![0; (reading.usize(..40_000) >> reading.u8(..6)) + 1];
                    let cut = reading.usize(..room.len());
                    let count = match reading.u8(..3) {
                        0 => far.read(&mut room).await,
                        1 => read(&far, &mut room).await,
                        _ => {
                            let (first, second) = room.split_at_mut(cut);
                            let mut slices = [first, second].map(IoSliceMut::new);
                            poll_fn(|cx| far.poll_read(cx, &mut slices)).await
                        }
                    };
                    match count.unwrap() {
                        0 => break assert!(got == *expected, "{seed}"),
                        count => got.extend(&room[..count]),
                    }
                    if reading.u8(..20) == 0 {
                        sleep(Duration::from_millis(1)).await;
                    }
                }
                0
            });
        }
        assert!(tasks.join_all().await.iter().sum::<usize>() > 100);
    });
}

#[test]
fn a_write_waits_only_on_a_busy_thread_and_only_for_the_tasks_that_are_ready() {
    run(async {
        let (near, far) = pair(false);
        let has_come = || {
            far.0
                .socket
                .get_ref()
                .recv(&mut [std::mem::MaybeUninit::uninit()])
                .is_ok()
        };
        near.try_write_soon(&[IoSlice::new(b"a")]).unwrap();
        assert!(has_come());
        become_busy().await;
        near.try_write_soon(&[IoSlice::new(b"b")]).unwrap();
        assert!(!has_come());
        yield_now().await;
        assert!(has_come());
    });
}

#[test]
fn what_a_socket_leaves_of_a_batch_is_sent_while_its_owner_waits_for_other_things() {
    for is_tcp in [false, true] {
        run(async {
            let (near, mut far) = pair(is_tcp);
            let written = overfill(&near).await;
            assert!(near.is_too_full_to_close());
            assert_eq!(near.try_write_soon(&[IoSlice::new(b"late")]).unwrap(), 0);
            near.shut_down();
            let mut got = Vec::new();
            far.read_to_end(&mut got).await.unwrap();
            assert!(got == written);
        });
    }
}

#[test]
fn a_drop_that_loses_part_of_a_batch_is_a_reset() {
    run(async {
        let (near, mut far) = pair(true);
        overfill(&near).await;
        // So that only the peer's reading makes room.
        while near.0.catch_up().unwrap() {
            overfill(&near).await;
        }
        drop(near);
        let error = far.read_to_end(&mut Vec::new()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_reset_that_a_batch_meets_first_is_still_told_to_the_owner() {
    run(async {
        let (near, far): (Vec<_>, Vec<_>) = (0..5).map(|_| pair(true)).unzip();
        near.iter().for_each(Stream::reset_on_drop);
        wake_together(&far.iter().collect::<Vec<_>>(), || drop(near)).await;
        far[0].0.reads_much.set(true);
        for stream in &far[1..] {
            let error = read(stream, &mut [0]).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
        assert_eq!(far[0].try_write_soon(&[IoSlice::new(b"a")]).unwrap(), 1);
        yield_now().await;
        assert!(far[0].try_write_soon(&[IoSlice::new(b"b")]).is_err());
        let error = read(&far[0], &mut [0]).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_peer_that_stops_reading_before_a_batch_is_still_heard() {
    run(async {
        let (mut near, far) = pair(false);
        let deaf = far.0.socket.get_ref().shutdown(std::net::Shutdown::Read);
        deaf.unwrap();
        become_busy().await;
        assert_eq!(near.try_write_soon(&[IoSlice::new(b"a")]).unwrap(), 1);
        yield_now().await;
        assert!(near.try_write_soon(&[IoSlice::new(b"b")]).is_err());
        far.write_all(b"answer").await.unwrap();
        drop(far);
        let mut got = Vec::new();
        near.read_to_end(&mut got).await.unwrap();
        assert_eq!(got, b"answer");
    });
}

#[test]
fn a_splice_gives_back_what_its_target_does_not_take_and_leaves_nothing_for_the_next() {
    run(async {
        for seed in 0..6 {
            let ((mut source, sender), (target, mut receiver)) = (pair(seed < 4), pair(true));
            let all = Rc::new(random_bytes(&mut Rng::with_seed(seed), 2_000_000));
            let sent = all.clone();
            spawn_local(async move { sender.write_all(&sent).await });
            // Every other target has gone.
            let got = spawn_local(async move {
                let mut got = Vec::new();
                if seed % 2 == 0 {
                    sleep(Duration::from_millis(50)).await;
                    receiver.read_to_end(&mut got).await.unwrap();
                }
                got
            });
            let (from, to, mut given_back) = (source.splice_end(), target.splice_end(), 0);
            loop {
                poll_fn(|cx| source.poll_readable(cx)).await;
                let spliced = poll_fn(|cx| Poll::Ready(from.splice_to(cx, &to, 100_000))).await;
                let mut bytes = Vec::with_capacity(1000);
                match spliced.unwrap() {
                    Some(Spliced { rest, .. }) => {
                        (given_back, bytes) = (given_back + rest.len(), rest)
                    }
                    None if source.read_buf(&mut bytes).await.unwrap() == 0 => break,
                    None => {}
                }
                if !bytes.is_empty() && target.write_all(&bytes).await.is_err() {
                    break;
                }
            }
            target.shut_down();
            assert!(seed % 2 == 1 || (got.await.unwrap() == *all && given_back > 0));
        }
    });
}

use super::*;
use std::net::{SocketAddr, UdpSocket};

fn open() -> (Socket, SocketAddr) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    (Socket::new(socket.into()).unwrap(), address)
}

fn three_datagrams(destination: SocketAddr) -> Transmit<'static> {
    Transmit {
        destination,
        ecn: Some(EcnCodepoint::Ect0),
        contents: b"aaaabbbbcc",
        segment_size: Some(4),
        src_ip: None,
    }
}

async fn receive_three(socket: &Socket) -> Vec<(Vec<u8>, RecvMeta)> {
    let (mut batch, mut received) = (Batch::default(), Vec::new());
    while received.len() < 3 {
        socket.receive(&mut batch).await.unwrap();
        received.extend(
            batch
                .datagrams()
                .map(|(meta, bytes)| (bytes.to_vec(), *meta)),
        );
    }
    let datagrams: Vec<_> = received.iter().map(|(bytes, _)| &bytes[..]).collect();
    assert_eq!(datagrams, [&b"aaaa"[..], b"bbbb", b"cc"]);
    received
}

/// The kernel refuses it without checksums, as on a device that cannot compute them.
fn refuse_gso(socket: &Socket) {
    let on: libc::c_int = 1;
    let (socket, on) = (socket.socket.as_raw_fd(), (&raw const on).cast());
    // SAFETY: `on` points to an `int`.
    unsafe { libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_NO_CHECK, on, 4) };
}

#[tokio::test]
async fn several_messages_arrive_whole_marked_and_from_the_address_given() {
    let bind = |address: &str| {
        let socket = UdpSocket::bind(address).ok()?;
        let port = socket.local_addr().unwrap().port();
        Some((Socket::new(socket.into()).unwrap(), port))
    };
    // The sender's address, the receiver's, and the source. Then those two as the sender has them.
    let ways = [
        [
            "0.0.0.0:0",
            "127.0.0.1:0",
            "127.0.0.7",
            "127.0.0.1",
            "127.0.0.7",
        ],
        [
            "[::]:0",
            "127.0.0.1:0",
            "127.0.0.7",
            "::ffff:127.0.0.1",
            "::ffff:127.0.0.7",
        ],
        ["[::]:0", "[::1]:0", "::1", "::1", "::1"],
    ];
    for [own, peer, source, to, from] in ways {
        for (has_gso, ecn) in [
            (true, Some(EcnCodepoint::Ect0)),
            (true, None),
            (false, None),
        ] {
            let Some(((sender, _), (receiver, port))) = bind(own).zip(bind(peer)) else {
                assert!(own.starts_with('['), "only IPv6 may be missing");
                manyshake_testkit::skip("this host has no IPv6");
                continue;
            };
            // Small ones, so that all fit the receiver's buffer even if they go singly.
            let count = sender.most_datagrams(10) / 2 + 1;
            let mut contents = vec![0; 10 * count - 3];
            fastrand::Rng::with_seed(1).fill(&mut contents);
            if !has_gso {
                refuse_gso(&sender);
            }
            let transmit = Transmit {
                destination: SocketAddr::new(to.parse().unwrap(), port),
                ecn,
                contents: &contents,
                segment_size: Some(10),
                src_ip: Some(from.parse().unwrap()),
            };
            let message_len = 10 * sender.in_a_message(10);
            // Else a fault in the one call would be hidden by the slower way.
            match has_gso {
                true => {
                    let sent = messages::send(sender.socket.get_ref(), &transmit, 10, message_len);
                    assert_eq!(sent, contents.len());
                }
                false => assert_eq!(sender.send(&transmit), b""),
            }
            let (mut batch, mut expected) = (Batch::default(), contents.chunks(10));
            while expected.len() > 0 {
                receiver.receive(&mut batch).await.unwrap();
                for (meta, bytes) in batch.datagrams() {
                    assert_eq!(Some(bytes), expected.next());
                    assert_eq!((meta.addr.ip().to_string(), meta.ecn), (source.into(), ecn));
                }
            }
        }
    }
}

#[tokio::test]
async fn a_batch_arrives_as_its_datagrams_with_their_marks() {
    let ((sender, from), (receiver, to)) = (open(), open());
    sender.writable().await;
    assert_eq!(sender.send(&three_datagrams(to)), b"");
    for (_, meta) in receive_three(&receiver).await {
        assert_eq!((meta.addr, meta.dst_ip), (from, Some(to.ip())));
        assert_eq!(meta.ecn, Some(EcnCodepoint::Ect0));
        assert!(receiver.mtu_of(meta.interface_index.unwrap()).unwrap() >= 1280);
    }
    assert_eq!(receiver.mtu_of(0), None);
}

#[tokio::test]
async fn a_batch_is_sent_singly_where_gso_fails() {
    let ((sender, _), (receiver, to)) = (open(), open());
    refuse_gso(&sender);
    for _ in 0..2 {
        assert_eq!(sender.send(&three_datagrams(to)), b"");
        receive_three(&receiver).await;
        assert_eq!(sender.most_segments(), 1);
    }
}

#[tokio::test]
async fn one_bad_address_does_not_turn_gso_off() {
    let (sender, _) = open();
    assert!(
        sender
            .send_message(&three_datagrams("127.0.0.1:0".parse().unwrap()))
            .is_err()
    );
    assert!(sender.most_segments() > 1);
}

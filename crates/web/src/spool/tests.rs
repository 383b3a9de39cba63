use super::*;
use std::future::poll_fn;

/// Pushes and reads pieces of random sizes in a random order, as a backend and a client would.
/// Returns whether the spool ran out of room.
async fn pass_through(seed: u64, folder: PathBuf, max_disk_bytes: u64) -> bool {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let settings = Arc::new(SpoolSettings {
        folder,
        max_disk_bytes,
    });
    let body: Vec<u8> = (0..400_000_u32).flat_map(u32::to_le_bytes).collect();
    let (mut spool, mut rest) = (Spool::default(), Some(&body[..]));
    let (mut received, mut has_failed) = (Vec::new(), false);
    loop {
        if let Some(all) = rest.filter(|_| rng.u8(..4) > 0) {
            let (data, after) = all.split_at(rng.usize(..100_000).min(all.len()));
            rest = Some(after).filter(|after| !after.is_empty());
            let end = rest.is_none().then(Fields::default);
            spool.push(Piece {
                data: data.to_vec().into(),
                end,
            });
            // A write may be left under way, for a read to find.
            let waits = rng.bool();
            let room = poll_fn(|cx| match has_failed {
                true => Poll::Ready(Ok(())),
                false => match spool.poll_room(cx, &settings, max_disk_bytes) {
                    Poll::Pending if !waits => Poll::Ready(Ok(())),
                    room => room,
                },
            });
            has_failed |= room.await.is_err();
            continue;
        }
        let max_len = rng.usize(1..200_000);
        let Some(piece) = poll_fn(|cx| spool.poll_read(cx, max_len)).await.unwrap() else {
            assert!(rest.is_some(), "the end is lost");
            continue;
        };
        assert!(piece.data.len() <= max_len);
        received.extend_from_slice(&piece.data);
        if piece.end.is_some() {
            assert!(received == body, "{seed}");
            return has_failed;
        }
    }
}

#[tokio::test]
async fn every_byte_comes_out_in_order_whether_or_not_the_disk_has_room() {
    let folder = tempfile::tempdir().unwrap();
    for (name, max_disk_bytes, fails) in [
        ("", 1 << 30, false),
        ("", 200_000, true),
        ("gone", 1 << 30, true),
    ] {
        let mut has_failed = false;
        for seed in 0..20 {
            has_failed |= pass_through(seed, folder.path().join(name), max_disk_bytes).await;
        }
        assert_eq!(has_failed, fails, "{name} {max_disk_bytes}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn no_write_follows_one_that_timed_out_and_may_yet_land_on_it() {
    let folder = tempfile::tempdir().unwrap();
    let settings = Arc::new(SpoolSettings {
        folder: folder.path().into(),
        max_disk_bytes: 1 << 30,
    });
    let mut spool = Spool {
        spilling: "first".into(),
        write: Some(Box::pin(async { Err(ErrorKind::TimedOut.into()) })),
        ..Spool::default()
    };
    let piece = poll_fn(|cx| spool.poll_read(cx, 100)).await.unwrap();
    assert_eq!(piece.unwrap().data, "first");
    spool.push(Piece::more(vec![0; MEMORY_LEN]));
    let room = poll_fn(|cx| spool.poll_room(cx, &settings, 1 << 30)).await;
    assert!(room.is_err() && spool.file.file.get().is_none());
}

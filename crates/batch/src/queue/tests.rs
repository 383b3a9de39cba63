use super::*;
use crate::operation::UnverifiedSignatures;
use crate::scalar::ScalarProvider;
use crate::simd::DispatchTable;
use crate::simd::KernelPath;
use crate::workload::Workload;
use crate::{HashAlgorithm, ProviderId, SigningScheme};
use manyshake_kernels::{curves, rsa};
use std::io::{IoSlice, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::LazyLock;
use tokio::io::AsyncReadExt;
use tokio::task::JoinHandle;

const RSA: Algorithm = Algorithm::Rsa2048;
static KEY: LazyLock<Arc<PrivateKey>> =
    LazyLock::new(|| Arc::new(PrivateKey::generate(RSA).unwrap()));

/// Stands where a GPU does, and spoils the last signature of each batch.
struct FaultyProvider;

impl Provider for FaultyProvider {
    fn id(&self) -> ProviderId {
        ProviderId::Gpu
    }

    fn offer(&self, _: &Job, _: &dyn Fn() -> usize) -> Option<Batching> {
        Some(Batching {
            most: 4,
            ..Batching::AT_ONCE
        })
    }

    fn run(&self, batch: Batch) -> BatchOutcome {
        BatchOutcome::Pending(Box::pin(async move {
            let sign = |each: &Operation| scalar::sign(each.request().unwrap()).unwrap();
            let mut signatures = Vec::from_iter(batch.operations().iter().map(sign));
            signatures.last_mut().unwrap()[7] ^= 1;
            let released = UnverifiedSignatures(signatures.into()).release(batch.operations());
            assert_eq!(released.err(), Some(Fault::WrongResult));
            Err(batch)
        }))
    }
}

/// Signs one for each turn, while its clients send a byte each. It counts the echoes that they have.
struct SlowProvider {
    clients: Vec<UnixStream>,
    echoes: Rc<RefCell<Vec<usize>>>,
}

impl Provider for SlowProvider {
    fn id(&self) -> ProviderId {
        ProviderId::Scalar
    }

    fn offer(&self, job: &Job, backlog: &dyn Fn() -> usize) -> Option<Batching> {
        ScalarProvider.offer(job, backlog)
    }

    fn run(&self, batch: Batch) -> BatchOutcome {
        let echoes = self.clients.iter().map(|mut client| {
            client.write_all(b"?").unwrap();
            client.read(&mut [0; 8]).unwrap_or(0)
        });
        self.echoes.borrow_mut().push(echoes.sum());
        std::thread::sleep(turn_length(Duration::MAX));
        ScalarProvider.run(batch)
    }
}

/// `simd` runs on the models, whose lanes hold four RSA signatures or eight secrets on any CPU.
fn plan(algorithm: Algorithm, smallest_batch: usize) -> Arc<Plan> {
    let path = match algorithm {
        RSA => KernelPath::Rsa(rsa::Path::model()),
        _ => KernelPath::X25519(curves::Path::model()),
    };
    Plan::with_table(algorithm, DispatchTable::to(path, smallest_batch)).into()
}

fn start(providers: Vec<Box<dyn Provider>>, has_other_handshakes: bool) -> Arc<Counters> {
    let counters = Arc::new(Counters::default());
    let queue = Queue::with_providers(
        providers,
        counters.clone(),
        Box::new(move || has_other_handshakes),
    );
    spawn_local(queue.run(|| false));
    counters
}

/// Starts a handshake that checks the signature that it gets.
fn handshake(number: u8) -> JoinHandle<()> {
    let scheme = SigningScheme::RsaPss(HashAlgorithm::Sha256);
    let request = SignRequest {
        key: KEY.clone(),
        scheme,
        message: vec![number],
    };
    spawn_local(async move {
        let signature = fiber::run(|| sign(request)).await.unwrap().unwrap();
        assert!(KEY.verifies(scheme, &[number], &signature));
    })
}

fn exchange() {
    let (operation, peer) = Workload::X25519.operation(0).unwrap();
    assert!(peer.accepts(&submit(operation).wait().unwrap()));
}

async fn exchanges(count: usize) {
    for handshake in Vec::from_iter((0..count).map(|_| spawn_local(fiber::run(exchange)))) {
        handshake.await.unwrap().unwrap();
    }
}

fn done(counters: &Counters, algorithm: Algorithm) -> [u64; 2] {
    [ProviderId::Scalar, ProviderId::Simd].map(|id| counters.jobs(id, algorithm))
}

#[tokio::test(flavor = "local")]
async fn handshakes_that_arrive_together_share_batches() {
    let counters = start(plan(RSA, 3).providers(), true);
    // What is left after a full batch goes to `scalar` if it is two, and to `simd` if three.
    for (count, totals, batches) in [(6, [2, 4], 1), (7, [2, 11], 3)] {
        for handshake in Vec::from_iter((0..count).map(handshake)) {
            handshake.await.unwrap();
        }
        assert_eq!(done(&counters, RSA), totals);
        assert_eq!(counters.batches(ProviderId::Simd, RSA), batches);
    }
}

#[tokio::test(flavor = "local")]
async fn exchanges_share_batches_from_the_size_at_which_those_win() {
    let counters = start(plan(Algorithm::X25519, 2).providers(), true);
    for (count, totals, batches) in [(1, [1, 0], 0), (2, [1, 2], 1), (17, [2, 18], 2)] {
        exchanges(count).await;
        assert_eq!(done(&counters, Algorithm::X25519), totals);
        assert_eq!(
            counters.batches(ProviderId::Simd, Algorithm::X25519),
            batches
        );
    }
    // Without a fiber there is no way to wait, and no need.
    exchange();
    assert_eq!(done(&counters, Algorithm::X25519), [3, 18]);
}

#[tokio::test(flavor = "local")]
async fn without_other_handshakes_an_exchange_waits_for_nobody() {
    let counters = start(plan(Algorithm::X25519, 2).providers(), false);
    exchanges(4).await;
    assert_eq!(done(&counters, Algorithm::X25519), [4, 0]);
}

#[tokio::test(flavor = "local")]
async fn a_wrong_signature_is_withheld_and_made_again_by_the_next_provider() {
    let counters = start(
        vec![Box::new(FaultyProvider), Box::new(ScalarProvider)],
        true,
    );
    for handshake in [0, 1, 2, 3, 4].map(handshake) {
        handshake.await.unwrap();
    }
    assert_eq!(done(&counters, RSA), [5, 0]);
}

#[tokio::test(flavor = "local")]
async fn nothing_is_signed_for_a_client_that_has_gone() {
    let counters = start(plan(RSA, 1).providers(), true);
    let gone = handshake(0);
    // Runs after that handshake has queued its job, and before the queue's turn.
    spawn_local(async move { gone.abort() });
    handshake(1).await.unwrap();
    assert_eq!(done(&counters, RSA), [0, 1]);
}

#[tokio::test(flavor = "local")]
async fn a_provider_that_failed_on_another_worker_is_left_out_here_too() {
    let plan = plan(RSA, 1);
    let counters = start(plan.providers(), true);
    let waiting = handshake(0);
    spawn_local(async move { plan.simd.take_out_of_service(Fault::Failed) });
    waiting.await.unwrap();
    handshake(1).await.unwrap();
    assert_eq!(done(&counters, RSA), [2, 0]);
}

#[tokio::test(flavor = "local")]
async fn a_batched_write_does_not_wait_for_a_signature() {
    spawn_local(stream::batch::run());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    let address = socket2::SockAddr::unix(path).unwrap();
    let mut clients = Vec::new();
    for _ in 0..8 {
        let connecting = stream::Stream::connect(&address, Duration::MAX, false);
        let mut server = connecting.await.unwrap();
        spawn_local(async move {
            while let Ok(byte) = server.read_u8().await {
                server.try_write_soon(&[IoSlice::new(&[byte])]).unwrap();
            }
        });
        let (client, _) = listener.accept().unwrap();
        client.set_nonblocking(true).unwrap();
        clients.push(client);
    }
    let record = Rc::new(RefCell::default());
    let echoes = record.clone();
    start(vec![Box::new(SlowProvider { clients, echoes })], true);
    for handshake in [0, 1, 2, 3].map(handshake) {
        handshake.await.unwrap();
    }
    assert_eq!(*record.borrow(), [0, 8, 8, 8]);
}

#[test]
fn one_pause_does_not_fill_the_queue_but_slow_keys_soon_do() {
    let [usual, slow, pause] = [500, 30_000, 100_000].map(Duration::from_micros);
    for mean in [Duration::ZERO, usual] {
        assert!(moving_average(mean, pause) <= 2 * usual);
        assert!([slow; 16].into_iter().fold(mean, moving_average) > slow / 2);
    }
}

use super::*;
use crate::provider::Unchecked;
use crate::route::Route;
use crate::{Hash, PrivateKey, Scheme};
use manyshake_kernels::rsa::Path;
use std::sync::LazyLock;
use tokio::task::{JoinHandle, spawn_local};

const RSA: Algorithm = Algorithm::Rsa2048;
static KEY: LazyLock<Arc<PrivateKey>> =
    LazyLock::new(|| Arc::new(PrivateKey::generate(RSA).unwrap()));

/// Stands where `simd` does, and spoils the last signature of each batch.
struct Faulty;

impl Provider for Faulty {
    fn sign(&mut self, batch: &[Request]) -> Result<Unchecked, Fault> {
        let mut signatures: Vec<_> = batch.iter().map(|r| scalar::sign(r).unwrap()).collect();
        signatures.last_mut().unwrap()[7] ^= 1;
        Ok(Unchecked::new(signatures))
    }
}

/// `simd` runs on the model, whose lanes hold four signatures on any CPU.
fn start(smallest_batch: usize, is_faulty: bool) -> Arc<Counters> {
    let plan = Plan::with_route(RSA, Route::to(Path::model(), smallest_batch));
    let counters = Arc::new(Counters::default());
    let queue = Queue::install(Arc::new(plan), counters.clone());
    if is_faulty {
        queue.providers.borrow_mut()[ProviderId::Simd as usize] = Some(Box::new(Faulty));
    }
    spawn_local(queue.run(|| false));
    counters
}

/// Starts a handshake that checks the signature that it gets.
fn handshake(number: u8) -> JoinHandle<()> {
    let scheme = Scheme::RsaPss(Hash::Sha256);
    let request = Request {
        key: KEY.clone(),
        scheme,
        message: vec![number],
    };
    spawn_local(async move {
        let signature = fiber::run(|| sign(request)).await.unwrap().unwrap();
        assert!(KEY.verifies(scheme, &[number], &signature));
    })
}

fn signed(counters: &Counters) -> [u64; 2] {
    [ProviderId::Scalar, ProviderId::Simd].map(|id| counters.signatures(id, RSA))
}

#[tokio::test(flavor = "local")]
async fn handshakes_that_arrive_together_share_batches() {
    let counters = start(3, false);
    // What is left after a full batch goes to `scalar` if it is two, and to `simd` if three.
    for (count, totals, batches) in [(6, [2, 4], 1), (7, [2, 11], 3)] {
        for handshake in Vec::from_iter((0..count).map(handshake)) {
            handshake.await.unwrap();
        }
        assert_eq!(signed(&counters), totals);
        assert_eq!(counters.batches(ProviderId::Simd, RSA), batches);
    }
}

#[tokio::test(flavor = "local")]
async fn a_wrong_signature_is_withheld_and_ends_the_provider() {
    let counters = start(1, true);
    for handshake in [0, 1, 2, 3].map(handshake) {
        handshake.await.unwrap();
    }
    handshake(4).await.unwrap();
    assert_eq!(signed(&counters), [5, 0]);
    assert_eq!(counters.faults(ProviderId::Simd), 1);
}

#[tokio::test(flavor = "local")]
async fn nothing_is_signed_for_a_client_that_has_gone() {
    let counters = start(1, false);
    let gone = handshake(0);
    // Runs after that handshake has queued its job, and before the queue's turn.
    spawn_local(async move { gone.abort() });
    handshake(1).await.unwrap();
    assert_eq!(signed(&counters), [0, 1]);
}

#[tokio::test(flavor = "local")]
async fn a_provider_that_failed_on_another_worker_is_dropped_here_too() {
    let counters = start(1, false);
    let queue = QUEUE.with_borrow(Weak::upgrade).unwrap();
    queue
        .plan
        .take_out_of_service(ProviderId::Simd, Fault::Failed);
    handshake(0).await.unwrap();
    assert_eq!(signed(&counters), [1, 0]);
    assert!(queue.providers.borrow()[ProviderId::Simd as usize].is_none());
}

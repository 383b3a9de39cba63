//! Runs password hashes on other threads, a few at a time.

use crate::web::blocking;
use manyshake_http::Client;
use std::sync::{Arc, LazyLock};
use tokio::sync::Semaphore;

/// A permit for each request that waits for a hash. There is room for all the streams of one
/// connection, which may come at once with the same password.
static PLACES: Semaphore = Semaphore::const_new(128);
/// Guessing can take half of the cores at most.
static THREADS: LazyLock<Arc<Semaphore>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Semaphore::new(cores.div_ceil(2)).into()
});

/// `None` at once if too many wait already, and also when `client` leaves.
pub async fn run(
    client: &mut dyn Client,
    work: impl FnOnce() -> bool + Send + 'static,
) -> Option<bool> {
    let _place = PLACES.try_acquire().ok()?;
    blocking::run(client, &THREADS, work).await.ok()
}

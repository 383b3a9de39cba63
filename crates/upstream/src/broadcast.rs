//! Sends one message to every backend of a group.

use crate::connector::connect;
use crate::group::Upstream;
use std::rc::Rc;
use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;
use tokio::time::timeout;

impl Upstream {
    /// Whether a new connection might not get straight to where an earlier one went.
    pub fn may_divert(&self) -> bool {
        let addresses = self.backends.iter().map(|it| it.endpoints.borrow().len());
        addresses.sum::<usize>() > 1 || self.has_queue()
    }

    /// Adds a task for each address, whatever its health and its limit, which sends it `message`
    /// and waits for it to close. The task's result is whether it was sent.
    pub fn broadcast(&self, message: &Rc<[u8]>, tasks: &mut JoinSet<bool>) {
        for backend in &self.backends {
            for endpoint in backend.endpoints.borrow().iter() {
                let (endpoint, options, message) =
                    (endpoint.clone(), self.connect, message.clone());
                tasks.spawn_local(async move {
                    let Ok(mut stream) = connect(&endpoint.address, &options, true).await else {
                        return false;
                    };
                    let is_sent = stream.write_all(&message).await.is_ok();
                    let _ = timeout(options.timeout, stream.read_u8()).await;
                    is_sent
                });
            }
        }
    }
}

//! HTTP/2, on the h2 crate.

use crate::client::{Site, TlsStream};
use anyhow::Result;

/// The connection lasts as long as one of these.
pub type Sender = h2::client::SendRequest<bytes::Bytes>;

pub async fn connect(stream: TlsStream) -> Result<Sender> {
    let mut builder = h2::client::Builder::new();
    let (sender, connection) = builder.enable_push(false).handshake(stream).await?;
    tokio::spawn(connection);
    Ok(sender)
}

pub async fn request(site: &Site, sender: &mut Sender) -> Result<()> {
    std::future::poll_fn(|cx| sender.poll_ready(cx)).await?;
    let (response, _) = sender.send_request(site.request()?, true)?;
    let (head, mut body) = response.await?.into_parts();
    let mut expected = site.response(head.status.as_u16())?;
    while let Some(data) = body.data().await.transpose()? {
        body.flow_control().release_capacity(data.len())?;
        expected.take(&data)?;
    }
    expected.end()
}

//! A request under way, on any protocol.

use crate::client::TlsStream;
use crate::h3;
use crate::site::Site;
use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use h2::client::ResponseFuture;
use h2::{RecvStream, SendStream};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

pub enum Stream<'a> {
    /// The connection itself, after any head.
    Raw(&'a mut TlsStream),
    H2(
        SendStream<Bytes>,
        Option<ResponseFuture>,
        Option<RecvStream>,
    ),
    H3(Box<h3::Stream>),
}

impl Stream<'_> {
    /// Sends the rest of the request, and checks the whole response.
    pub async fn finish(mut self, site: &Site) -> Result<()> {
        self.end(site.body.clone()).await?;
        self.expect_head(200).await?;
        self.expect(&site.expected).await?;
        if !matches!(self, Self::Raw(_)) {
            while let Some(len) = self.receive(|data| Ok(data.len())).await? {
                ensure!(len == 0, "a response is too long");
            }
        }
        Ok(())
    }

    pub async fn send(&mut self, data: Bytes) -> Result<()> {
        match self {
            Self::Raw(stream) => {
                stream.write_all(&data).await?;
                stream.flush().await?;
            }
            Self::H2(stream, ..) => stream.send_data(data, false)?,
            Self::H3(stream) => stream.send_data(data).await?,
        }
        Ok(())
    }

    /// An HTTP/2 request that has no body ended with its head.
    pub async fn end(&mut self, body: Option<Bytes>) -> Result<()> {
        match (&mut *self, body) {
            (Self::H2(stream, ..), Some(body)) => stream.send_data(body, true)?,
            (_, Some(body)) => self.send(body).await?,
            (_, None) => {}
        }
        if let Self::H3(stream) = self {
            stream.finish().await?;
        }
        Ok(())
    }

    pub async fn expect_head(&mut self, wanted: u16) -> Result<()> {
        let status = self.status().await?;
        ensure!(status == wanted, "the status is {status}");
        Ok(())
    }

    pub async fn status(&mut self) -> Result<u16> {
        Ok(match self {
            Self::Raw(stream) => crate::h1::read_status(stream).await?,
            Self::H2(_, response, body) => {
                let response = response.take().context("a second head")?.await?;
                let (head, rest) = response.into_parts();
                *body = Some(rest);
                head.status.as_u16()
            }
            Self::H3(stream) => stream.recv_response().await?.status().as_u16(),
        })
    }

    pub async fn expect(&mut self, mut rest: &[u8]) -> Result<()> {
        while !rest.is_empty() {
            let check = |data: &[u8]| {
                rest.strip_prefix(data)
                    .context("a response has the wrong bytes")
            };
            let short = || format!("a response is {} bytes short", rest.len());
            rest = self.receive(check).await?.with_context(short)?;
        }
        Ok(())
    }

    /// Shows the next piece of the body to `take`, unless it has ended.
    pub async fn receive<T>(&mut self, take: impl FnOnce(&[u8]) -> Result<T>) -> Result<Option<T>> {
        let data = match self {
            Self::Raw(stream) => {
                let data = stream.fill_buf().await?;
                let (len, taken) = (data.len(), take(data)?);
                stream.consume(len);
                return Ok((len > 0).then_some(taken));
            }
            Self::H2(.., body) => {
                let body = body.as_mut().context("no head has come")?;
                let data = body.data().await.transpose()?;
                let len = data.as_ref().map_or(0, Bytes::len);
                body.flow_control().release_capacity(len)?;
                data
            }
            Self::H3(stream) => {
                (stream.recv_data().await?).map(|mut data| data.copy_to_bytes(data.remaining()))
            }
        };
        data.map(|data| take(&data)).transpose()
    }
}

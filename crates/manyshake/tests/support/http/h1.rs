//! HTTP/1.1 for either end. It reads strictly, and shares no code with the program under test.

use super::super::{End, read_to_end};
use super::{Fields, Message, Piece};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard};

trait Transport: Read + Write + Send {}
impl<T: Read + Write + Send> Transport for T {}

/// A connection, which closes when its last clone and stream are dropped.
#[derive(Clone)]
pub(super) struct Link(Arc<Mutex<BufReader<Box<dyn Transport>>>>);

impl Link {
    pub(super) fn new(stream: impl Read + Write + Send + 'static) -> Self {
        let reader = BufReader::with_capacity(64 << 10, Box::new(stream) as Box<dyn Transport>);
        Self(Arc::new(Mutex::new(reader)))
    }

    pub(super) fn stream(&self) -> Stream {
        Stream {
            link: self.clone(),
            is_head: false,
            input: Framing::Length(0),
            is_chunked: false,
            has_responded: false,
            on_drop: None,
        }
    }

    pub(super) fn request(&self, request: &Message, is_all: bool) -> io::Result<Stream> {
        let Message {
            method,
            target,
            host,
            ..
        } = request;
        let mut stream = self.stream();
        stream.is_head = method == "HEAD";
        let start = format!("{method} {target} HTTP/1.1\r\nHost: {host}");
        stream.write_head(&start, &request.fields, is_all)?;
        Ok(stream)
    }

    /// The next request. When its stream is dropped, the receiver is told if another can follow.
    pub(super) fn accept(&self) -> io::Result<(Message, Stream, Receiver<bool>)> {
        let start = self.read_text()?;
        let [method, target, "HTTP/1.1"] = start.split(' ').collect::<Vec<_>>()[..] else {
            return Err(invalid(&start));
        };
        let mut request = Message::request(method, target);
        request.fields = self.read_fields()?;
        request.host = request.fields.get("host").expect("no Host").into();
        let fields = &mut request.fields.0;
        fields.retain(|(name, _)| !name.eq_ignore_ascii_case("host"));

        let (sender, receiver) = channel();
        let mut stream = self.stream();
        stream.input = Framing::of(&request.fields)?.unwrap_or(Framing::Length(0));
        stream.on_drop = Some(sender);
        Ok((request, stream, receiver))
    }

    pub(super) fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let mut io = self.io();
        io.get_mut().write_all(bytes)?;
        io.get_mut().flush()
    }

    #[track_caller]
    pub(super) fn end(&self) -> End {
        let (more, end) = read_to_end(&mut *self.io());
        assert_eq!(String::from_utf8_lossy(&more), "");
        end
    }

    fn read_fields(&self) -> io::Result<Fields> {
        let mut fields = Fields::default();
        loop {
            let line = self.read_line()?;
            if line.is_empty() {
                return Ok(fields);
            }
            let colon = line.iter().position(|&byte| byte == b':');
            let (name, value) = line.split_at(colon.ok_or(invalid("a line with no colon"))?);
            let name = String::from_utf8_lossy(name).into();
            fields.0.push((name, value[1..].trim_ascii().into()));
        }
    }

    fn read_text(&self) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.read_line()?).into())
    }

    fn read_line(&self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.io().read_until(b'\n', &mut line)?;
        match &line[..] {
            [line @ .., b'\r', b'\n'] => Ok(line.into()),
            [.., b'\n'] => Err(invalid("a bare line feed")),
            _ => Err(ErrorKind::UnexpectedEof.into()),
        }
    }

    /// Empty at the end of the connection.
    fn read_some(&self, limit: usize) -> io::Result<Vec<u8>> {
        let mut io = self.io();
        let waiting = io.fill_buf()?;
        let data = waiting[..waiting.len().min(limit)].to_vec();
        io.consume(data.len());
        Ok(data)
    }

    fn io(&self) -> MutexGuard<'_, BufReader<Box<dyn Transport>>> {
        self.0.lock().unwrap()
    }
}

/// What is left of a body.
#[derive(Clone, Copy, PartialEq)]
enum Framing {
    Length(usize),
    ChunkSize,
    Chunk(usize),
    UntilClose,
}

impl Framing {
    fn of(fields: &Fields) -> io::Result<Option<Self>> {
        let length = fields.get("content-length").map(str::parse);
        match (fields.get("transfer-encoding"), length) {
            (Some("chunked"), None) => Ok(Some(Self::ChunkSize)),
            (None, Some(Ok(len))) => Ok(Some(Self::Length(len))),
            (None, None) => Ok(None),
            _ => Err(invalid(&format!("{fields:?}"))),
        }
    }
}

pub(super) struct Stream {
    link: Link,
    is_head: bool,
    input: Framing,
    /// Whether the body that it sends is.
    is_chunked: bool,
    has_responded: bool,
    on_drop: Option<Sender<bool>>,
}

impl Stream {
    fn write_head(&mut self, start: &str, fields: &Fields, is_all: bool) -> io::Result<()> {
        self.is_chunked = !is_all && fields.get("content-length").is_none();
        let mut start = format!("{start}\r\n");
        if self.is_chunked {
            start += "Transfer-Encoding: chunked\r\n";
        }
        self.write_fields(&start, fields)
    }

    fn write_fields(&self, start: &str, fields: &Fields) -> io::Result<()> {
        let mut bytes = Vec::from(start);
        for (name, value) in &fields.0 {
            bytes.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
        bytes.extend(b"\r\n");
        self.link.write(&bytes)
    }
}

impl super::Stream for Stream {
    fn read_response(&mut self) -> io::Result<Message> {
        let start = self.link.read_text()?;
        let status = start.strip_prefix("HTTP/1.1 ");
        let status = status.and_then(|rest| rest.split_once(' ')?.0.parse().ok());
        let mut response = Message::response(status.ok_or(invalid(&start))?);
        response.fields = self.link.read_fields()?;
        self.input = match response.status {
            101 => Framing::UntilClose,
            100..200 | 204 | 304 => Framing::Length(0),
            _ if self.is_head => Framing::Length(0),
            _ => Framing::of(&response.fields)?.unwrap_or(Framing::UntilClose),
        };
        Ok(response)
    }

    fn read(&mut self) -> io::Result<Piece> {
        match &mut self.input {
            Framing::Length(0) => Ok(Piece::End(Fields::default())),
            Framing::Chunk(0) => {
                if !self.link.read_line()?.is_empty() {
                    return Err(invalid("a chunk is longer than its size"));
                }
                self.input = Framing::ChunkSize;
                self.read()
            }
            Framing::ChunkSize => {
                let line = self.link.read_text()?;
                let size = usize::from_str_radix(&line, 16).map_err(|_| invalid(&line))?;
                if size > 0 {
                    self.input = Framing::Chunk(size);
                    return self.read();
                }
                self.input = Framing::Length(0);
                self.link.read_fields().map(Piece::End)
            }
            Framing::Length(left) | Framing::Chunk(left) => match self.link.read_some(*left)? {
                data if data.is_empty() => Err(ErrorKind::UnexpectedEof.into()),
                data => {
                    *left -= data.len();
                    Ok(Piece::Data(data))
                }
            },
            Framing::UntilClose => Ok(match self.link.read_some(usize::MAX)? {
                data if data.is_empty() => Piece::End(Fields::default()),
                data => Piece::Data(data),
            }),
        }
    }

    fn respond(&mut self, head: &Message, is_all: bool) -> io::Result<()> {
        if head.status == 101 {
            self.input = Framing::UntilClose;
        }
        self.has_responded = is_all && head.status >= 200;
        let start = format!("HTTP/1.1 {} Reason", head.status);
        self.write_head(&start, &head.fields, is_all)
    }

    fn write(&mut self, data: &[u8]) -> io::Result<()> {
        if !self.is_chunked || data.is_empty() {
            return self.link.write(data);
        }
        let size = format!("{:x}\r\n", data.len());
        self.link.write(&[size.as_bytes(), data, b"\r\n"].concat())
    }

    fn finish(&mut self, trailers: &Fields) -> io::Result<()> {
        self.has_responded = true;
        match self.is_chunked {
            true => self.write_fields("0\r\n", trailers),
            false => Ok(()),
        }
    }

    fn wait_until_abandoned(&mut self) -> io::Result<()> {
        io::copy(&mut *self.link.io(), &mut io::sink()).map(drop)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(sender) = &self.on_drop {
            let _ = sender.send(self.has_responded && self.input == Framing::Length(0));
        }
    }
}

fn invalid(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("bad HTTP/1.1: {what}"))
}

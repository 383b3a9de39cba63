//! Requests and responses, as a test builds and inspects them.

use std::fmt;

/// A request, or a response if it has a status.
#[derive(Clone, Default)]
pub struct Message {
    pub method: String,
    pub target: String,
    /// `Host` or `:authority`, which is not among the fields.
    pub host: String,
    pub status: u16,
    pub fields: Fields,
    pub body: Vec<u8>,
    pub trailers: Fields,
}

impl Message {
    /// A request to `localhost`.
    pub fn request(method: &str, target: &str) -> Self {
        Self {
            method: method.into(),
            target: target.into(),
            host: "localhost".into(),
            ..Self::default()
        }
    }

    pub fn get(target: &str) -> Self {
        Self::request("GET", target)
    }

    pub fn post(target: &str) -> Self {
        Self::request("POST", target)
    }

    pub fn response(status: u16) -> Self {
        Self {
            status,
            ..Self::default()
        }
    }

    /// A 200 with `body`.
    pub fn ok(body: impl AsRef<[u8]>) -> Self {
        Self::response(200).body(body)
    }

    pub fn host(mut self, host: &str) -> Self {
        self.host = host.into();
        self
    }

    pub fn field(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.fields.0.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn body(mut self, body: impl AsRef<[u8]>) -> Self {
        self.body = body.as_ref().into();
        self
    }

    pub fn trailer(mut self, name: &str, value: &str) -> Self {
        self.trailers.0.push((name.into(), value.into()));
        self
    }

    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.body).unwrap()
    }

    pub(super) fn is_interim(&self) -> bool {
        matches!(self.status, 100 | 102..200)
    }

    /// The head, with the length of the body unless trailers or the status rule one out.
    pub(super) fn with_length(&self) -> Self {
        let head = Self {
            body: Vec::new(),
            ..self.clone()
        };
        let needs_none = matches!(self.status, 100..200 | 204 | 304)
            || !self.trailers.is_empty()
            || self.fields.get("content-length").is_some();
        match needs_none {
            true => head,
            false => head.field("content-length", self.body.len().to_string()),
        }
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            0 => write!(f, "{} {}{}", self.method, self.host, self.target)?,
            status => write!(f, "{status}")?,
        }
        let start = self.body[..self.body.len().min(200)].escape_ascii();
        write!(f, " {:?} \"{start}\" {:?}", self.fields, self.trailers)
    }
}

/// Names and values, in order. Names are looked up without regard to case.
#[derive(Clone, Default)]
pub struct Fields(pub Vec<(String, Vec<u8>)>);

impl Fields {
    /// The value of a field that is there at most once.
    #[track_caller]
    pub fn get(&self, name: &str) -> Option<&str> {
        let values = self.all(name);
        assert!(values.len() < 2, "{name} is repeated in {self:?}");
        values.first().copied()
    }

    pub fn all(&self, name: &str) -> Vec<&str> {
        let text = |value| std::str::from_utf8(value).unwrap();
        self.bytes(name).into_iter().map(text).collect()
    }

    pub fn bytes(&self, name: &str) -> Vec<&[u8]> {
        let fields = self.0.iter();
        let named = fields.filter(|field| field.0.eq_ignore_ascii_case(name));
        named.map(|field| &field.1[..]).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self.0.iter();
        let fields = fields.map(|(name, value)| (name, String::from_utf8_lossy(value)));
        f.debug_map().entries(fields).finish()
    }
}

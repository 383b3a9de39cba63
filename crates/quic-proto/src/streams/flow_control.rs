//! A limit on the client that moves on as we get through what it sent: of bytes, or of streams.

pub(super) struct FlowControl {
    pub(super) size: u32,
    /// What the client has been told. Only that counts, so one that does not listen gets no more.
    limit: u64,
    pub(super) used: u64,
    /// The part of `used` that we no longer hold.
    pub(super) freed: u64,
}

impl FlowControl {
    pub(super) fn new(size: u32) -> Self {
        Self {
            size,
            limit: size.into(),
            used: 0,
            freed: 0,
        }
    }

    /// Returns whether the client may use it up to `end`.
    pub(super) fn use_up_to(&mut self, end: u64) -> bool {
        let is_within = end <= self.limit;
        if is_within {
            self.used = self.used.max(end);
        }
        is_within
    }

    /// Whether it has moved far enough to be worth a frame, or the client is running out.
    pub(super) fn is_due(&self) -> bool {
        self.gain() > (self.limit - self.used).min((self.size / 8).into())
    }

    pub(super) fn is_half_due(&self) -> bool {
        self.gain() > u64::from(self.size / 16)
    }

    fn gain(&self) -> u64 {
        (self.freed + u64::from(self.size)).saturating_sub(self.limit)
    }

    /// The most that the client can make us hold. It is more than the size after that has shrunk.
    pub(super) fn promised(&self) -> u32 {
        self.size.max((self.limit - self.freed) as u32)
    }

    /// The limit to tell the client.
    pub(super) fn announce(&mut self) -> u64 {
        self.limit += self.gain();
        self.limit
    }
}

//! How a request's wait can end.

#[derive(Clone, Copy)]
pub(crate) enum WaitEnd {
    Admitted,
    /// It was in line, and then its time ran out, or could no longer be enough.
    Refused,
    /// Its caller left.
    GaveUp,
    /// It would have waited, but too many did.
    NoRoom,
}

#[cfg(feature = "metrics")]
impl WaitEnd {
    pub(crate) const LABELS: [&str; 4] = ["admitted", "refused", "gave-up", "no-room"];
}

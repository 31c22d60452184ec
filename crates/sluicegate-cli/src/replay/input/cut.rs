//! Splitting text at an ASCII character with a vector search, which is several times faster than `str`'s own.

use bstr::ByteSlice;

pub(super) trait Cut {
    /// What comes before and after the first `mark`.
    fn cut(&self, mark: u8) -> Option<(&str, &str)>;

    /// What comes before and after the last `mark`.
    fn cut_last(&self, mark: u8) -> Option<(&str, &str)>;
}

impl Cut for str {
    #[inline]
    fn cut(&self, mark: u8) -> Option<(&str, &str)> {
        self.as_bytes().find_byte(mark).map(|at| (&self[..at], &self[at + 1..]))
    }

    #[inline]
    fn cut_last(&self, mark: u8) -> Option<(&str, &str)> {
        self.as_bytes().rfind_byte(mark).map(|at| (&self[..at], &self[at + 1..]))
    }
}

//! Reading a reply that the app has gzipped, though it was asked not to.

use std::io::{self, Write};

use flate2::write::MultiGzDecoder;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

pub(super) struct Gzip(MultiGzDecoder<Vec<u8>>);

impl Gzip {
    /// `None` unless gzip is the reply's only coding.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        let mut codings = headers.get_all(CONTENT_ENCODING).iter();
        let is_gzip = codings.next()?.as_bytes().eq_ignore_ascii_case(b"gzip") && codings.next().is_none();
        is_gzip.then(|| Self(MultiGzDecoder::new(Vec::new())))
    }

    /// Gives the text to `read` in parts, up to any damage. Each write inflates only a buffer's worth, so memory stays flat.
    pub(super) fn inflate(&mut self, mut bytes: &[u8], mut read: impl FnMut(&[u8])) -> io::Result<()> {
        while !bytes.is_empty() {
            // After an error, only finishing hands over the text that came before it.
            let taken = self.write(bytes).inspect_err(|_| _ = self.end());
            read(self.0.get_ref());
            self.0.get_mut().clear();
            bytes = &bytes[taken?..];
        }
        Ok(())
    }

    /// Fails if the data stops short, or its checksum is wrong.
    pub(super) fn end(&mut self) -> io::Result<()> {
        self.0.try_finish()
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.write(bytes)? {
            0 => Err(io::ErrorKind::WriteZero.into()),
            taken => self.0.flush().map(|()| taken),
        }
    }
}

//! Why tokens are anonymous, and saying so when it is all of them.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// So many failures with no good token between them point to the settings, and not to one client.
const SUSPECT_RUN: u8 = 20;

#[derive(Clone, Copy)]
pub(super) enum Failure {
    Malformed,
    Expired,
    Early,
    Issuer,
    Audience,
    Signature,
}

/// Each cause gets one warning for each version of the policy.
#[derive(Default)]
pub(super) struct Failures {
    /// How many more may fail before a warning. It starts at none, since no token has yet shown the settings to work.
    allowed: AtomicU8,
    /// A bit for each cause.
    warned: AtomicU8,
}

impl Failures {
    pub(super) fn note_success(&self) {
        // Most calls then only read, and threads do not contend.
        if self.allowed.load(Relaxed) != SUSPECT_RUN {
            self.allowed.store(SUSPECT_RUN, Relaxed);
        }
    }

    pub(super) fn note(&self, failure: Failure) {
        let (cause, bit) = (failure.cause(), 1 << failure as u8);
        let is_suspect = self.allowed.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err();
        if is_suspect && self.warned.fetch_or(bit, Relaxed) & bit == 0 {
            tracing::warn!("no recent JWT has passed, so their senders are anonymous. The last failed because {cause}");
        } else {
            tracing::debug!("a JWT is anonymous because {cause}");
        }
    }
}

impl Failure {
    fn cause(self) -> &'static str {
        match self {
            Self::Malformed => "it is malformed, or its `alg` is not supported; check how the issuer signs",
            Self::Expired => "its `exp` is past or missing; check the clocks, and `leeway` in [jwt]",
            Self::Early => "its `nbf` has not come; check the clocks, and `leeway` in [jwt]",
            Self::Issuer => "its `iss` is not the `issuer` in [jwt], which must be exact, down to a last slash",
            Self::Audience => "its `aud`, or `client_id` if it has none, is not the `audience` in [jwt]",
            Self::Signature => "no key of the policy signed it; check the key or the `jwks_url` in [jwt]",
        }
    }
}

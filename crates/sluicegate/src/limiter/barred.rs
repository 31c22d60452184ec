//! Whom an operator's ban or the block list has refused. They come before every limit, and so have no counter.

use smallvec::SmallVec;

use super::Limiter;
use super::attributes::{Attributes, Scope};
use super::compiled::CompiledPolicy;
use super::slots::Slot;
use crate::decision::Block;
use crate::events::{Labels, Refusal};
use crate::fingerprint::Fingerprint;
use crate::policy::Spelling;
use crate::{Reason, Request};

impl Limiter {
    /// Counts the refusal towards its minute, as one of the value that is banned, or of those that the list matched.
    pub(super) fn note_barred(&self, requests: &[Request<'_>], block: Block, at: u64) {
        let reason = if block == Block::Listed { Reason::Blocked } else { Reason::Banned }.name();
        let secret = &self.0.shared.secret;
        let id_of = |compiled: &CompiledPolicy, attributes: &Attributes<'_>| {
            let parts = causes(compiled, attributes, block, at).into_iter().filter_map(|slot| attributes.part(slot));
            let each = parts.map(|(name, value)| secret.fingerprint(name).then(secret.fingerprint(value)));
            each.reduce(Fingerprint::then).map(|id| id.then(secret.fingerprint(reason)).bits() as u64)
        };
        let labels_of = |compiled: &CompiledPolicy, attributes: &Attributes<'_>| -> Labels {
            let parts = causes(compiled, attributes, block, at).into_iter().filter_map(|slot| attributes.part(slot));
            parts.map(|(name, value)| (name, compiled.policy.label(name, value))).collect()
        };
        let with_id = |request| Some((request, self.with_attributes(request, Scope::Needed, id_of).ok()??));
        if let Some((request, id)) = requests.iter().find_map(with_id) {
            let client = || self.with_attributes(request, Scope::Needed, labels_of).unwrap_or_default();
            self.0.shared.events.refused(id, Refusal { reason, cost: None, at }, || (None, self.subject(client())));
        }
    }
}

fn causes(compiled: &CompiledPolicy, attributes: &Attributes<'_>, block: Block, now: u64) -> SmallVec<[Slot; 4]> {
    if block != Block::Listed {
        return attributes.banned_slot.filter(|_| attributes.banned_until > now).into_iter().collect();
    }
    let mut entries = compiled.block.iter().flat_map(|list| &list.alternatives);
    let matched = entries.find(|all| all.iter().all(|one| one.matches(attributes, Spelling::Any)));
    matched.into_iter().flatten().map(|condition| condition.attribute).collect()
}

//! Which limits a path could meet, so that a policy with a limit for each of many routes is as quick as a short one.

use std::collections::HashMap;

use smallvec::SmallVec;
use smol_str::SmolStr;

use super::{Limit, Subject, Test};

/// Fewer limits on paths than this are quicker to try one by one.
const WORTH_INDEXING: usize = 4;

/// Positions in the policy, in order.
pub(crate) type Positions = SmallVec<[u16; 16]>;

pub(crate) struct LimitsByPath {
    /// Those whose `when` does not need a path to start in some way, or all if few do.
    anywhere: Positions,
    by_stem: HashMap<SmolStr, Positions>,
    longest_stem: usize,
}

impl LimitsByPath {
    pub(crate) fn new(limits: &[Limit]) -> Self {
        let (mut anywhere, mut by_stem) = (Positions::new(), HashMap::<SmolStr, Positions>::new());
        for (limit, position) in limits.iter().zip(0..) {
            match stems(limit) {
                Some(stems) => {
                    stems.into_iter().for_each(|stem| by_stem.entry(stem.into()).or_default().push(position))
                }
                None => anywhere.push(position),
            }
        }
        if limits.len() - anywhere.len() < WORTH_INDEXING {
            (anywhere, by_stem) = ((0..limits.len() as u16).collect(), HashMap::new());
        }
        let longest_stem = by_stem.keys().map(SmolStr::len).max().unwrap_or(0);
        Self { anywhere, by_stem, longest_stem }
    }

    /// Every limit that could apply, and perhaps others. `found` is room for them, if they depend on the path.
    #[inline]
    pub(crate) fn candidates<'a, A>(&'a self, subject: &impl Subject<A>, found: &'a mut Positions) -> &'a [u16] {
        let Some(path) = (!self.by_stem.is_empty()).then(|| subject.paths()).flatten() else { return &self.anywhere };
        found.extend_from_slice(&self.anywhere);
        // What matches a path as it was sent also matches one of these.
        for form in path.others.iter().map(String::as_str).chain([path.normal]) {
            let ends = form.match_indices('/').map(|(slash, _)| slash).skip(1).chain([form.len()]);
            for end in ends.take_while(|end| *end <= self.longest_stem) {
                found.extend_from_slice(self.by_stem.get(&form[..end]).map_or(&[], |positions| positions));
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

/// A path must start with one of these to meet the limit.
fn stems(limit: &Limit) -> Option<Vec<&str>> {
    let mut stems = Vec::new();
    for conditions in &limit.when.as_ref()?.alternatives {
        let patterns = conditions.iter().find_map(|condition| match &condition.test {
            Test::Paths(patterns) => Some(patterns),
            _ => None,
        })?;
        stems.extend(patterns.iter().map(|pattern| pattern.stem()));
    }
    (!stems.contains(&"")).then_some(stems)
}

//! The most frequent of any number of ids, in a table of fixed size.
//!
//! Each id belongs to one small set of slots. An id that finds its set full wears down the lightest slot, and takes it
//! once nothing is left, as in the Misra-Gries summary. So one-off ids displace each other, and not a frequent one.

use std::cmp::Reverse;

use parking_lot::Mutex;

const SETS: usize = 128;
const SLOTS_IN_A_SET: usize = 8;
/// The period under way, and the five before it.
const PERIODS: usize = 6;
/// Naming is slow, so an id that displaced another is not named until it has come this often.
const HITS_TO_BE_NAMED: u64 = 3;

/// How often an id came in each period, newest first.
pub(crate) type Hits = [u64; PERIODS];

/// Counts ids, and keeps a name `T` for each. A count is exact from when the id got its slot, and so never too high.
pub(crate) struct Tally<T>(Box<[Mutex<Vec<Slot<T>>>]>);

struct Slot<T> {
    id: u64,
    /// Its hits, less those of the ids that it kept out.
    weight: u64,
    hits: Hits,
    name: Option<Box<T>>,
}

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Self((0..SETS).map(|_| Mutex::default()).collect())
    }
}

impl<T> Tally<T> {
    /// `id` must be a hash. `name` is called once for each slot, and not at all for most one-off ids.
    ///
    /// `update` may change a name that is there. If it says that this is out of date, it is made anew.
    #[inline]
    pub(crate) fn add(&self, id: u64, update: impl FnOnce(&mut T) -> bool, name: impl FnOnce() -> Option<T>) {
        let mut set = self.0[id as usize % SETS].lock();
        let fresh = |name| Slot { id, weight: 1, hits: std::array::from_fn(|period| u64::from(period == 0)), name };
        if let Some(slot) = set.iter_mut().find(|slot| slot.id == id) {
            slot.weight += 1;
            slot.hits[0] += 1;
            let due = match &mut slot.name {
                Some(name) => !update(name),
                None => slot.count() == HITS_TO_BE_NAMED,
            };
            if due {
                slot.name = name().map(Box::new);
            }
        } else if set.len() < SLOTS_IN_A_SET {
            set.push(fresh(name().map(Box::new)));
        } else if let Some(lightest) = (0..set.len()).min_by_key(|at| set[*at].weight) {
            if set[lightest].weight > 1 {
                set[lightest].weight -= 1;
            } else {
                // Of equals the oldest goes first, which gives a newcomer time to come again.
                let was_free = set.remove(lightest).weight == 0;
                set.push(fresh(was_free.then(name).flatten().map(Box::new)));
            }
        }
    }

    /// Moves on by some periods. An id with no hits left is forgotten, unless `keep` wants it until its slot is needed.
    #[cfg(feature = "metrics")]
    pub(crate) fn age(&self, periods: u64, keep: impl Fn(&T) -> bool) {
        let periods = periods.min(PERIODS as u64) as usize;
        for set in &self.0 {
            set.lock().retain_mut(|slot| {
                slot.hits.rotate_right(periods);
                slot.hits[..periods].fill(0);
                slot.weight = slot.weight.min(slot.count());
                slot.weight > 0 || slot.name.as_deref().is_some_and(&keep)
            });
        }
    }

    /// The most frequent named ids and their hits, in that order.
    #[cfg(feature = "metrics")]
    pub(crate) fn ranking(&self, most: usize) -> Vec<(T, Hits)>
    where
        T: Clone,
    {
        // Counting is cheap, and only those that are wanted are cloned.
        let mut counts = Vec::with_capacity(SETS * SLOTS_IN_A_SET);
        for set in &self.0 {
            counts.extend(
                set.lock().iter().filter(|slot| slot.name.is_some()).map(|slot| (Reverse(slot.count()), slot.id)),
            );
        }
        if counts.len() > most {
            counts.select_nth_unstable(most);
            counts.truncate(most);
        }
        counts.sort_unstable();
        let named = |(_, id): (_, u64)| {
            let set = self.0[id as usize % SETS].lock();
            set.iter().find(|slot| slot.id == id).and_then(|slot| Some((slot.name.as_deref()?.clone(), slot.hits)))
        };
        counts.into_iter().filter_map(named).collect()
    }

    /// Each named id and its count, the most frequent first. It starts again from nothing.
    pub(crate) fn take_ranking(&self) -> Vec<(T, u64)> {
        let slots = self.0.iter().flat_map(|set| std::mem::take(&mut *set.lock()));
        let counted = slots.map(|slot| (slot.count(), slot.name));
        let mut ranking: Vec<_> = counted.filter_map(|(count, name)| Some((*name?, count))).collect();
        ranking.sort_by_key(|(_, count)| Reverse(*count));
        ranking
    }
}

impl<T> Slot<T> {
    fn count(&self) -> u64 {
        self.hits.iter().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_one_off_ids_hides_no_frequent_one_and_takes_no_more_room() {
        let (tally, mut random) = (Tally::default(), fastrand::Rng::with_seed(1));
        let frequent: Vec<u64> = (0..10).map(|_| random.u64(..)).collect();
        let mut named = 0;
        for step in 0..300_000 {
            // The frequent ones come to a full table, and each is a five-hundredth of the traffic.
            let id = if step >= 50_000 && step % 50 == 0 { frequent[step / 50 % 10] } else { random.u64(..) };
            tally.add(
                id,
                |_| true,
                || {
                    named += 1;
                    Some(id)
                },
            );
        }

        let ranking = tally.take_ranking();
        for (id, count) in &ranking[..10] {
            assert!(frequent.contains(id) && (490..=500).contains(count), "{id} came {count} times");
        }
        assert!(ranking.len() <= SETS * SLOTS_IN_A_SET);
        assert_eq!(named, SETS * SLOTS_IN_A_SET + 10);
    }

    #[test]
    #[cfg(feature = "metrics")]
    fn a_hit_counts_for_five_whole_periods_and_a_name_is_renewed_when_it_is_out_of_date() {
        let tally = Tally::default();
        (0..3).for_each(|_| tally.add(7, |_| true, || Some("free")));
        tally.age(1, |_| false);
        tally.add(7, |name| *name == "pro", || Some("pro"));
        tally.age(4, |_| false);
        assert_eq!(tally.ranking(1), [("pro", [0, 0, 0, 0, 1, 3])]);
        tally.age(1, |_| false);
        assert_eq!(tally.ranking(1), [("pro", [0, 0, 0, 0, 0, 1])]);
        tally.age(1000, |_| true);
        assert_eq!(tally.ranking(1), [("pro", [0; PERIODS])]);
        tally.age(1, |_| false);
        assert_eq!(tally.ranking(1), []);
    }
}

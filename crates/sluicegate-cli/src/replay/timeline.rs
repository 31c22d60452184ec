//! Counts over time, in bounded memory.

const MAX_STEPS: u64 = 180;
/// Each divides the next, so counts can be merged without splitting any. After a day, steps double.
const STEPS_S: [u64; 12] = [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 86_400];

/// Counts in steps that widen as time goes on.
pub(super) struct Timeline {
    step_ms: u64,
    /// The start and count of each step that has one, in order.
    counts: Vec<(u64, u64)>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { step_ms: 1000, counts: Vec::new() }
    }
}

impl Timeline {
    /// Counts one event, no earlier than the last.
    pub(super) fn add(&mut self, at_ms: u64) {
        match self.counts.last_mut() {
            Some((start_ms, count)) if at_ms < *start_ms + self.step_ms => *count += 1,
            _ => {
                self.counts.push((at_ms - at_ms % self.step_ms, 1));
                while (at_ms - self.start_ms()) / self.step_ms >= MAX_STEPS {
                    self.widen();
                }
            }
        }
    }

    pub(super) fn start_ms(&self) -> u64 {
        self.counts.first().map_or(0, |(start_ms, _)| *start_ms)
    }

    pub(super) fn step_ms(&self) -> u64 {
        self.step_ms
    }

    pub(super) fn total(&self) -> u64 {
        self.counts.iter().map(|(_, count)| count).sum()
    }

    /// A count for every step of `whole`, which has counted all of these events and perhaps more.
    pub(super) fn along(&self, whole: &Self) -> Vec<u64> {
        let index = |at_ms: u64| ((at_ms - whole.start_ms()) / whole.step_ms) as usize;
        let mut counts = vec![0; whole.counts.last().map_or(0, |(start_ms, _)| index(*start_ms) + 1)];
        self.counts.iter().for_each(|(start_ms, count)| counts[index(*start_ms)] += count);
        counts
    }

    fn widen(&mut self) {
        let next = STEPS_S.iter().map(|seconds| seconds * 1000).find(|step_ms| *step_ms > self.step_ms);
        self.step_ms = next.unwrap_or(self.step_ms * 2);
        self.counts.iter_mut().for_each(|(start_ms, _)| *start_ms -= *start_ms % self.step_ms);
        self.counts.dedup_by(|later, earlier| {
            let same = later.0 == earlier.0;
            earlier.1 += if same { later.1 } else { 0 };
            same
        });
    }
}

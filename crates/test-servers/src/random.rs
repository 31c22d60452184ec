//! Random input that is the same at every run, unless `scripts/fuzz` asks for other input.

use fastrand::Rng;

/// A generator with this seed, moved by `$SLUICEGATE_TEST_ROUND` if that is set.
pub fn seeded(seed: u64) -> Rng {
    let round = std::env::var("SLUICEGATE_TEST_ROUND").map_or(0, |round| round.parse::<u64>().expect("a number"));
    Rng::with_seed(seed ^ round << 32)
}

/// `bytes` with one to three short stretches replaced, each by a few of `scraps` or by a random byte.
pub fn damaged(rng: &mut Rng, bytes: &[u8], scraps: &[&[u8]]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.u8(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + [0, 1, 1, 3, 30][rng.usize(..5)]);
        let patch =
            if rng.u8(..4) == 0 { vec![rng.u8(..)] } else { scraps[rng.usize(..scraps.len())].repeat(rng.usize(..3)) };
        bytes.splice(start..end, patch);
    }
    bytes
}

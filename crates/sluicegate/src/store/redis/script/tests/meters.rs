//! The same for meters, whose books must also agree, and hold exactly what was admitted.

use std::collections::BTreeMap;

use super::*;
use crate::algorithm::{Lot, period_at};
use crate::bounds::{DAY_MS, MAX_USED};
use crate::policy::Policy;
use crate::store::redis::RedisStore;
use crate::store::{BookId, Bookmark, GrantOutcome, Meter, Selection, Statement};

/// One limit, with a charge for each of three plans. The last has another window.
struct Limit([Charge; 3]);

impl Limit {
    fn new(rng: &mut Rng) -> Self {
        let windows = [up_to(rng, 3 * DAY_MS), up_to(rng, 3 * DAY_MS)].map(|ms| ms + 1);
        let (shadow, book) = (rng.u8(..5) == 0, rng.u64(..).to_le_bytes());
        let ban_ms = if !shadow && rng.u8(..5) == 0 { up_to(rng, windows[0]) } else { 0 };
        let terms = Arc::new(Terms { limit: "l".into(), shadow, ban_ms, lease_ms: 9 * DAY_MS, ..Terms::default() });
        let first = plain_charge(rng, Algorithm::FixedWindow, 0, 1);
        Self([windows[0], windows[0], windows[1]].map(|window_ms| {
            let amount = [0, MAX_USED, up_to(rng, 40), up_to(rng, 40), up_to(rng, MAX_AMOUNT)][rng.usize(..5)];
            let overage = [0, MAX_USED, up_to(rng, 20)][rng.usize(..3)];
            let digest = (u128::from_le_bytes(first.key.digest) ^ u128::from(window_ms) << 8).to_le_bytes();
            Charge {
                terms: terms.clone(),
                rule: Rule { amount, capacity: amount, window_ms, ..first.rule },
                key: Key { digest, ..first.key },
                meter: Some(Meter { digest: first.key.digest, book, window_ms, overage, ..Meter::default() }.into()),
                ..first.clone()
            }
        }))
    }

    /// A charge to one of two clients, from an instance whose calendar or clock may be a little off.
    fn charge(&self, rng: &mut Rng, now: u64, ticketed: bool) -> Charge {
        let (mut charge, client) = (self.0[[0, 0, 0, 0, 1, 2][rng.usize(..6)]].clone(), u8::from(rng.u8(..4) == 0));
        let (mut meter, window_ms) = (Meter::clone(charge.meter.as_ref().unwrap()), charge.rule.window_ms);
        if rng.u8(..12) == 0 {
            let start = now - rng.u64(..2 * window_ms);
            charge.rule.calendar = Some([0, 1, 2].map(|n| start + n * window_ms));
        }
        charge.key.digest[0] ^= client;
        meter.digest[0] ^= client;
        meter.client = vec![("user".into(), format!("u{client}").into())];
        (meter.end, meter.day) = (period_at(&charge.rule, now)[1], (now / DAY_MS) as u32 - u32::from(rng.u8(..9) == 0));
        Charge {
            cost: small(rng),
            hold: ticketed.then(|| rng.u128(..).to_le_bytes()),
            meter: Some(meter.into()),
            ..charge
        }
    }

    fn book(&self) -> BookId {
        self.0[0].meter.as_ref().unwrap().book
    }
}

fn small(rng: &mut Rng) -> u64 {
    if rng.u8(..40) == 0 { up_to(rng, MAX_AMOUNT) } else { rng.u64(..9) }
}

fn job(rng: &mut Rng, limits: &[Limit], open: &mut Vec<(Charge, Verdict)>, now: u64, last: Option<&Work>) -> Work {
    let (limit, cost) = (&limits[rng.usize(..limits.len())], small(rng));
    let alone = |charge: &Charge, change| Work::Amend([Amendment::of(charge, change)].into());
    let fresh = limit.charge(rng, now, false);
    match rng.u8(..24) {
        0 => alone(&fresh, Change::Reset),
        1 => alone(&fresh, Change::Add { cost, until: rng.bool().then(|| fresh.meter.as_ref().unwrap().end) }),
        2..5 => {
            let expires = if rng.bool() { Lot::NEVER } else { now + rng.u64(..3 * fresh.rule.window_ms) };
            alone(&fresh, Change::Grant { id: [rng.u8(..12); 16], lot: Lot { expires, amount: rng.u64(5..8) } })
        }
        5..10 if !open.is_empty() => {
            let (charge, verdict) = open.swap_remove(rng.usize(..open.len()));
            match verdict.hold(&charge) {
                Some(hold) => alone(&charge, Change::Settle { hold, cost }),
                None => alone(&charge, Change::Refund { cost: charge.cost, until: verdict.until(&charge) }),
            }
        }
        10..14 if last.and_then(Work::to_charge).is_some_and(|charges| charges[0].hold.is_none()) => {
            last.unwrap().clone()
        }
        number => {
            let (ticketed, count) = (rng.u8(..3) == 0, rng.usize(1..=limits.len()));
            let charges = limits[..count].iter().map(|limit| limit.charge(rng, now, ticketed));
            Work::Decide(if number == 23 { Mode::Peek } else { Mode::Charge }, charges.collect())
        }
    }
}

/// Redis gives the first expiry from before its call, and memory the one after the charge, which may be later.
fn as_late_as(expected: &Answer, mut got: Answer) -> Answer {
    if let (Answer::Verdicts(expected), Answer::Verdicts(got)) = (expected, &mut got) {
        for (exact, bound) in
            expected.iter().zip(got).filter_map(|(one, other)| one.balance.zip(other.balance.as_mut()))
        {
            bound.credit_until = bound.credit_until.max(exact.credit_until);
        }
    }
    got
}

async fn read(page: impl AsyncFn(&Bookmark) -> (Vec<Statement>, Option<Bookmark>)) -> Vec<Statement> {
    let (mut all, mut next) = (Vec::new(), Some(Bookmark::default()));
    while let Some(from) = next {
        let (statements, after) = page(&from).await;
        all.extend(statements);
        next = after;
    }
    all.sort_by_key(|own| format!("{own:?}"));
    all
}

#[tokio::test]
async fn lua_and_rust_agree_on_meters_and_their_books_hold_what_was_admitted() {
    let redis = Redis::start();
    let connection = &mut redis.connection();
    let settings = Policy::from_toml(&format!("limits.l.rate = '1/s'\nstore.url = '{}'", redis.url())).unwrap().store;
    let store = RedisStore::open(settings.url.as_ref().unwrap(), &settings, None, &tokio::runtime::Handle::current());
    let (store, mut seen) = (store.unwrap(), BTreeMap::<_, u32>::new());
    for seed in 0..150 {
        let rng = &mut test_servers::seeded(seed);
        let (memory, start) = (MemoryStore::new(1 << 20), rng.u64(1 << 40..1 << 47));
        let limits: Vec<_> = (0..rng.usize(1..3)).map(|_| Limit::new(rng)).collect();
        let (mut now, mut open, mut admitted) = (start, Vec::new(), 0);
        for _ in 0..30 {
            let window_ms = limits[0].0[0].rule.window_ms;
            now += [0, 1, rng.u64(..=window_ms), rng.u64(..=window_ms / 8)][rng.usize(..4)];
            let (mut jobs, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..up_to(rng, 10) {
                let work = job(rng, &limits, &mut open, now, jobs.last());
                let answer = in_memory(&memory, &work, now);
                match (&work, &answer) {
                    (Work::Decide(Mode::Charge, charges), Answer::Verdicts(verdicts)) => {
                        let is_admitted = Verdict::admit(verdicts, charges);
                        *seen.entry(if is_admitted { "admitted" } else { "refused" }).or_default() += 1;
                        for (charge, verdict) in charges.iter().zip(verdicts).filter(|_| is_admitted) {
                            admitted += charge.cost as i64;
                            open.push((charge.clone(), *verdict));
                        }
                    }
                    (Work::Amend(one), Answer::Outcomes(outcome)) => {
                        admitted += if outcome[0].is_done() { one[0].change.difference() } else { 0 };
                        let what = match outcome[0] {
                            Outcome::Granted(GrantOutcome::Made { .. }) => "granted",
                            Outcome::Granted(GrantOutcome::Repeated { .. }) => "repeated",
                            Outcome::Done(Some(balance)) if balance.end <= now => "settled late",
                            Outcome::Done(Some(balance)) if balance.used.credit > 0 => "settled with credit",
                            _ => "other",
                        };
                        *seen.entry(what).or_default() += 1;
                    }
                    _ => {}
                }
                jobs.push(work);
                expected.push(answer);
            }
            for ((job, expected), got) in jobs.iter().zip(&expected).zip(on_redis(connection, rng, &jobs, now)) {
                assert_eq!(&as_late_as(expected, got), expected, "seed {seed}, at {now}: {job:?}");
            }
        }

        let (whole, time) = (Selection::Span { from: 0, to: 1 << 47 | 1 << 46 }, rng.u64(start..=now));
        let (mut used, some) = (0, [Selection::Before(time), Selection::Span { from: time, to: time }][rng.usize(..2)]);
        for (limit, selection) in limits.iter().flat_map(|limit| [(limit, whole), (limit, some)]) {
            let expected = read(async |from| memory.read_book(limit.book(), selection, from)).await;
            let got = read(async |from| store.read_book(("l", limit.book()), selection, from).await.unwrap()).await;
            assert_eq!(got, expected, "seed {seed}, {selection:?}");
            let runs = got.iter().filter(|_| selection == whole).flat_map(|statement| &statement.totals.runs);
            used += runs.map(|run| run.amount as i64).sum::<i64>();
        }
        assert_eq!(used, admitted, "seed {seed}");
    }
    assert!(seen.len() == 7 && seen.values().all(|count| *count > 100), "too tame: {seen:?}");
}

#[test]
fn the_deepest_scripts_with_meters_run() {
    let (redis, rng) = (Redis::start(), &mut test_servers::seeded(0));
    let (now, timing) = (1 << 40, Timing { deadline_ms: None, now_ms: Some(1 << 40) });
    for (algorithm, meters) in ALGORITHMS[..4].iter().flat_map(|own| [1, 2, 3].map(|meters| (*own, meters))) {
        for plain_capacity in [1, MAX_AMOUNT] {
            let mut charges: Vec<_> = (0..meters).map(|_| Limit::new(rng).charge(rng, now, false)).collect();
            charges.iter_mut().for_each(|charge| Arc::make_mut(&mut charge.terms).ban_ms = 0);
            charges
                .extend((2 * meters..source::MAX_LEVELS).map(|_| plain_charge(rng, algorithm, plain_capacity, 1000)));
            let (memory, jobs) = (MemoryStore::new(1 << 20), vec![Work::Decide(Mode::Charge, charges.into()); 3]);
            assert!(matches!(jobs[0].shape(), Shape::Batch(_)));
            let expected: Vec<_> = jobs.iter().map(|work| in_memory(&memory, work, now)).collect();
            assert_eq!(run(&mut redis.connection(), jobs[0].shape(), &jobs, timing).answers, Some(expected));
        }
    }
}

//! What a decision costs Redis, by how many share a call.

use test_servers::Redis;

use crate::support::{ALGORITHMS, Instance, PATIENT, admitted, degraded, per_user, user};

const BATCHES: [usize; 3] = [1, 8, 128];
const CLIENTS: usize = 1280;
const DECISIONS: usize = 8 * CLIENTS;

pub(crate) fn print() {
    println!("| Redis CPU a decision, in calls of | {} |", BATCHES.map(|size| size.to_string()).join(" | "));
    println!("|---|{}", "--:|".repeat(BATCHES.len()));
    for algorithm in ALGORITHMS {
        let cells = BATCHES.map(|size| {
            let mut runs = [(); crate::RUNS].map(|()| microseconds(algorithm, size));
            runs.sort_by(f64::total_cmp);
            format!("{:.1} µs", runs[runs.len() / 2])
        });
        println!("| `{algorithm}` | {} |", cells.join(" | "));
    }
}

fn microseconds(algorithm: &str, batch: usize) -> f64 {
    let redis = Redis::start();
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("100/hour", &format!("algorithm = '{algorithm}'")));
    let seconds = |field| redis.info(field).unwrap().parse::<f64>().unwrap();
    let cpu = || seconds("used_cpu_user") + seconds("used_cpu_sys");
    let before = cpu();
    for first in (0..DECISIONS).step_by(batch) {
        let decisions = instance.burst((first..first + batch).map(|number| user(number % CLIENTS)));
        assert_eq!((admitted(&decisions), degraded(&decisions)), (batch, 0));
    }
    (cpu() - before) * 1e6 / DECISIONS as f64
}

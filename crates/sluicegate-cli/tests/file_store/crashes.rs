//! What a stop and a crash leave in the file.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::Place;
use crate::support::Call;

const USERS: [&str; 3] = ["ann", "bob", "cy"];

#[test]
fn a_clean_stop_loses_nothing() {
    let place = Place::new();
    for round in 0..3 {
        let mut server = place.launch().start();
        assert_eq!(server.used("ann"), round);
        assert_eq!(server.charge("ann")["allowed"], true);
        assert_eq!(server.stop(), Some(0));
    }
}

/// Repeats a call until the server is gone, and returns when each one was answered.
fn until_it_is_gone(call: impl Fn(usize) -> Call<'static>) -> Vec<Instant> {
    let answered = (0..100_000).map_while(|number| call(number).try_send().ok());
    answered.inspect(|reply| assert_eq!(reply.status, 200, "{}", reply.body)).map(|_| Instant::now()).collect()
}

#[test]
fn a_kill_at_any_moment_loses_at_most_a_second_of_charges_and_no_account() {
    let (place, rng) = (Place::new(), &mut test_servers::seeded(1));
    let mut server = place.launch().start();
    for round in 0..8 {
        // Setting an account saves the counters too. So the long rounds set none, and in the others the file is nearly
        // always being written.
        let sets_accounts = round % 4 != 0;
        let pause = Duration::from_millis(if sets_accounts { rng.u64(0..300) } else { rng.u64(1300..2000) });
        let (before, control) = (USERS.map(|user| server.used(user)), server.control);
        let check = move |user| {
            Call::new("POST", &format!("http://{control}/v1/check")).json(json!({"attributes": {"user": user}}))
        };
        let set = move |number| {
            Call::new("PUT", &format!("http://{control}/v1/admin/accounts/user/{round}-{number}")).json(json!({}))
        };
        let charging = USERS.map(|user| thread::spawn(move || until_it_is_gone(|_| check(user))));
        let setting = sets_accounts.then(|| thread::spawn(move || until_it_is_gone(set)));
        thread::sleep(pause);
        let killed = Instant::now();
        server.process.kill();
        let charged = charging.map(|thread| thread.join().unwrap());
        let accounts = setting.map_or(0, |thread| thread.join().unwrap().len());

        server = place.launch().start();
        for ((user, before), times) in USERS.into_iter().zip(before).zip(charged) {
            let safe = times.iter().filter(|time| killed.duration_since(**time) > Duration::from_secs(1)).count();
            // One more may have been charged and never answered.
            let (bounds, used) = (before + safe as u64..=before + times.len() as u64 + 1, server.used(user));
            assert!(bounds.contains(&used), "round {round}: {user} has used {used}, outside {bounds:?}");
        }
        assert!((0..accounts).all(|number| server.has_account(&format!("{round}-{number}"))), "round {round}");
    }
    assert!(server.used("ann") > 0);
}

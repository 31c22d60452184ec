//! The event log across restarts.

use futures_util::TryStreamExt;
use sluicegate::{Event, EventQuery, Limiter};

use crate::{API_KEY, MINUTE, POLICY, Place, check, login};

async fn events(limiter: &Limiter) -> Vec<Event> {
    limiter.events(EventQuery::new()).try_collect().await.unwrap()
}

#[tokio::test]
async fn events_keep_their_ids_and_a_stop_adds_the_refusals_of_its_minute() {
    let place = Place::new();
    place.fill().await;
    let first = events(&place.open(POLICY)).await;
    assert_eq!(first.iter().map(Event::kind).collect::<Vec<_>>(), ["ban", "admin", "admin", "admin", "refusals"]);

    let limiter = place.open(POLICY);
    limiter.accounts().delete("api_key", API_KEY).await.unwrap();
    let second = events(&limiter).await;
    assert_eq!(second[..5], first);
    assert_eq!(second[5].field("before")["attributes"]["user"], "ann");
}

#[tokio::test]
async fn an_event_that_is_made_once_is_not_made_again_after_a_restart() {
    let (place, policy) = (Place::new(), "limits.login = { per = 'login', rate = '1/day', ban = '10min' }");
    for (pause, bans) in [(0, 1), (9 * MINUTE, 1), (MINUTE, 2)] {
        place.pass(pause);
        let limiter = place.open(policy);
        (0..2).for_each(|_| drop(check(&limiter, &login("eve"))));
        assert_eq!(events(&limiter).await.iter().filter(|event| event.kind() == "ban").count(), bans);
    }
}

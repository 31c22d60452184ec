//! Pauses across restarts.

use std::time::Duration;

use crate::{MINUTE, Place, check, user};

#[tokio::test]
async fn a_pause_outlasts_a_restart_until_its_time_or_a_resume() {
    let (place, policy) = (Place::new(), "limits.api = { per = 'user', rate = '0/day' }");
    let admits = || check(&place.open(policy), &user("ann")).allowed();
    let pause = async || assert!(place.open(policy).pause("api", Duration::from_secs(60)).await.unwrap().durable);
    pause().await;
    assert!(admits());
    place.pass(MINUTE);
    assert!(!admits());
    pause().await;
    assert!(place.open(policy).resume("api").await.unwrap().changed);
    assert!(!admits());
}

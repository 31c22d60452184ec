//! What an observer hears.

use std::sync::mpsc::{Sender, channel};

use sluicegate::{Decision, Limiter, Observer, Request};

use crate::{on_both_stores, user};

struct Report(Sender<String>);

impl Observer for Report {
    fn decided(&self, limiter: &Limiter, requests: &[Request<'_>], decision: &Decision) {
        let clients: Vec<_> = requests.iter().flat_map(|request| limiter.clients(request)).collect();
        let labels: Vec<_> = clients.iter().map(|client| client.label()).collect();
        self.0.send(format!("{}: {}", labels.join(", "), decision.allowed())).unwrap();
    }
}

#[tokio::test]
async fn every_observer_hears_each_check_of_any_clone_and_no_peek() {
    on_both_stores("limits.api = { per = 'user', rate = '1/min' }", async |f| {
        let heard = [(); 3].map(|()| {
            let (sender, heard) = channel();
            f.limiter.clone().observe(Report(sender));
            heard
        });
        assert!(f.limiter.peek(&user("a")).await.unwrap().allowed());
        assert_eq!(f.admitted(&user("a"), 2).await, 1);
        f.limiter.set_policy((*f.limiter.policy()).clone()).unwrap();
        assert!(f.limiter.check_all(&[user("b"), user("c")]).await.unwrap().allowed());
        for heard in heard {
            let expected = ["user=a: true", "user=a: false", "user=b, user=c: true"];
            assert_eq!(heard.try_iter().collect::<Vec<_>>(), expected);
        }
    })
    .await;
}

//! Settling a ticket when its response ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use napi::Env;
use napi_derive::napi;
use serde::Deserialize;
use sluicegate::Guard;
use sluicegate::http::HttpLimiter;

use crate::answer::{Failure, encode};
use crate::incoming::header_map;
use crate::runtime::{self, Reply};

/// A ticket that stays open while a response is in progress.
#[napi]
pub struct Hold {
    pub(crate) open: Option<(Arc<HttpLimiter>, Guard)>,
    pub(crate) after_disconnect: Option<Duration>,
}

/// How a response turned out. It has no status if the client left before it began.
#[derive(Deserialize)]
struct Outcome {
    status: Option<u16>,
    headers: Vec<String>,
    #[serde(default)]
    cost: serde_json::Value,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`actualCost` must return a whole number from 0 up, or such numbers by unit")]
enum ActualCost {
    Requests(u64),
    ByUnit(BTreeMap<String, u64>),
}

#[napi]
impl Hold {
    /// For how many milliseconds the app may keep the ticket after its client has left, if a limit says so.
    #[napi(catch_unwind)]
    pub fn after_disconnect_ms(&self) -> Option<f64> {
        self.after_disconnect.map(|time| time.as_millis() as f64)
    }

    /// Settles the ticket, and answers whether it was still open.
    #[napi(catch_unwind)]
    pub fn settle<'env>(&mut self, env: &'env Env, outcome: String) -> napi::Result<Reply<'env>> {
        let (front, guard) = self.open.take().ok_or_else(|| runtime::thrown("this ticket is already settled"))?;
        runtime::now_or_later(env, async move { encode(settle(&front, guard, &outcome).await) })
    }
}

/// On an error the guard is dropped, which still frees its slots.
async fn settle(front: &HttpLimiter, mut guard: Guard, outcome: &str) -> Result<bool, Failure> {
    let Outcome { status, headers, cost } = serde_json::from_str(outcome)?;
    if let Some(status) = status.and_then(|status| StatusCode::from_u16(status).ok()) {
        front.policy().record(&mut guard, status, &header_map(&headers, |_| true));
    }
    match serde_json::from_value(cost)? {
        Some(ActualCost::Requests(amount)) => guard.set_cost("requests", amount),
        Some(ActualCost::ByUnit(amounts)) => amounts.iter().for_each(|(unit, amount)| guard.set_cost(unit, *amount)),
        None => {}
    }
    Ok(guard.settle().await?)
}

//! Settling a ticket when its response ends.

use std::collections::BTreeMap;

use http::StatusCode;
use napi::Env;
use napi_derive::napi;
use serde::Deserialize;
use sluicegate::http::Settling;

use crate::answer::{Failure, encode};
use crate::incoming::header_map;
use crate::runtime::{self, Reply};

/// A ticket that stays open while a response is in progress.
#[napi]
pub struct Hold(pub(crate) Option<Box<Settling>>);

/// How a response turned out. It has no status if the client left before it began.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    status: Option<u16>,
    headers: Vec<String>,
    /// Whether the handler ended it.
    is_whole: bool,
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
    /// For how many milliseconds the app may keep the whole ticket after its client has left, if the policy says so.
    #[napi(catch_unwind)]
    pub fn after_disconnect_ms(&self) -> Option<f64> {
        self.0.as_ref()?.hold_time().map(|time| time.as_millis() as f64)
    }

    /// For how many the app may still give a cost, in a header or, if `in_code`, by `actualCost`.
    #[napi(catch_unwind)]
    pub fn cost_wait_ms(&self, in_code: bool) -> Option<f64> {
        self.0.as_ref()?.cost_time(in_code).map(|time| time.as_millis() as f64)
    }

    /// Gives back its slots, and leaves the rest open.
    #[napi(catch_unwind)]
    pub fn free_slots(&self) -> napi::Result<()> {
        let _context = runtime::get()?.enter();
        self.0.iter().for_each(|settling| settling.free_slots());
        Ok(())
    }

    /// Takes the response's headers, as names and values in turn, and answers whether its body is worth reading.
    #[napi(catch_unwind)]
    pub fn begin_body(&mut self, headers: Vec<String>) -> bool {
        let Some(settling) = &mut self.0 else { return false };
        settling.begin_body(&header_map(&headers, |_| true));
        settling.reads_body()
    }

    /// Reads the next piece of the response's body.
    #[napi(catch_unwind)]
    pub fn read_body(&mut self, bytes: &[u8]) {
        self.0.iter_mut().for_each(|settling| settling.read_body(bytes));
    }

    /// Settles the ticket, and answers whether it was still open.
    #[napi(catch_unwind)]
    pub fn settle<'env>(&mut self, env: &'env Env, outcome: String) -> napi::Result<Reply<'env>> {
        let settling = self.0.take().ok_or_else(|| runtime::thrown("this ticket is already settled"))?;
        runtime::now_or_later(env, async move { encode(settle(settling, &outcome).await) })
    }
}

/// On an error the ticket is dropped, which still frees its slots.
async fn settle(mut settling: Box<Settling>, outcome: &str) -> Result<bool, Failure> {
    let Outcome { status, headers, is_whole, cost } = serde_json::from_str(outcome)?;
    if let Some(status) = status.and_then(|status| StatusCode::from_u16(status).ok()) {
        settling.set_status(status);
    }
    if status.is_some() || is_whole {
        settling.read_headers(&header_map(&headers, |_| true));
    }
    if is_whole {
        settling.end_body();
    }
    match serde_json::from_value(cost)? {
        Some(ActualCost::Requests(amount)) => settling.set_cost("requests", amount),
        Some(ActualCost::ByUnit(amounts)) => amounts.iter().for_each(|(unit, amount)| settling.set_cost(unit, *amount)),
        None => {}
    }
    Ok(settling.settle().await?)
}

//! Written against release 0.1.0, and never edited to pass: if it fails, mend the library.
//!
//! The traits of each type. The compiler does the checking.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::str::FromStr;

use axum::Router;
use axum::body::{Body, Bytes};
use http_body_util::Full;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sluicegate::http::{
    HttpLimiter, HttpPolicy, Incoming, RateLimit, RateLimitLayer, Rejection, RequestBody, ResponseBody,
};
use sluicegate::metrics::{Counts, Snapshot, StoreHealth};
use sluicegate::{
    Account, Accounts, Algorithm, Clock, Decision, Error, ErrorKind, Explanation, Guard, LimitBuilder, LimitDecision,
    LimitInfo, Limiter, ListedAccount, Policy, PolicyBuilder, Rate, Reason, Request, Settlement, Ticket,
};

/// Compiles only if the type has these traits, and the four that every type has.
macro_rules! has {
    ($type:ty: $($traits:tt)*) => {
        const _: fn() = {
            fn has<T: Debug + Send + Sync + Unpin + $($traits)*>() {}
            has::<$type>
        };
    };
}

has!(Account: Clone + Default + PartialEq + Serialize + DeserializeOwned);
has!(Accounts<'static>: Copy);
has!(Algorithm: Copy + Default + Eq + Hash + Serialize + DeserializeOwned);
has!(Clock: Clone + Default);
has!(Decision: Clone + Default + PartialEq + Serialize);
has!(Error: Clone + std::error::Error);
has!(ErrorKind: Copy + Eq);
has!(Explanation: Clone + Display + Serialize);
has!(Guard: 'static);
has!(LimitBuilder: Clone);
has!(LimitDecision: Clone + PartialEq + Serialize);
has!(LimitInfo<'static>: Copy + Display);
has!(Limiter: Clone);
has!(ListedAccount: Clone + PartialEq + Serialize);
has!(Policy: Clone + FromStr<Err = Error>);
has!(PolicyBuilder: Clone + Default);
has!(Rate: Copy + Eq + Hash + Display + FromStr<Err = Error> + Serialize + DeserializeOwned);
has!(Reason: Copy + Eq + Serialize);
has!(Request<'static>: Clone + Default + DeserializeOwned);
has!(Settlement: Clone + Default + DeserializeOwned);
has!(Ticket: Clone + PartialEq + Display + FromStr<Err = Error> + Serialize + DeserializeOwned);

has!(Counts: Copy + Default + Eq + Serialize);
has!(Snapshot: Clone + Serialize);
has!(StoreHealth: Clone + Serialize);

has!(HttpLimiter: Clone);
has!(HttpPolicy: 'static);
has!(Incoming<'static>: Copy);
has!(Rejection: Clone + std::error::Error + From<Error>);
has!(RateLimitLayer: Clone + From<HttpLimiter> + tower::Layer<Router, Service = RateLimit<Router>>);
has!(RateLimit<Router>: Clone + tower::Service<
    http::Request<Body>,
    Response = http::Response<ResponseBody<Body>>,
    Error = std::convert::Infallible,
    Future: Send + Unpin + 'static,
>);
has!(RequestBody<Full<Bytes>>: http_body::Body<Data = Bytes, Error = std::convert::Infallible>);
has!(ResponseBody<Full<Bytes>>: From<String> + http_body::Body<Data = Bytes, Error = std::convert::Infallible>);

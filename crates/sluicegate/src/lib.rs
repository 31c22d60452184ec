//! An exact rate limiter for SaaS APIs.

//! Who makes an admin change.

use super::shortened;

tokio::task_local! {
    static ACTOR: String;
}

/// Runs `work` so that the [events](crate::Event) of the admin changes in it say `who` made them. Otherwise they say `app`.
///
/// It does not reach into a task that `work` spawns.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
/// # let limiter = sluicegate::Limiter::new("limits.api = { per = 'user', rate = '60/min' }".parse()?)?;
/// let client = sluicegate::Request::new().with("user", "u1");
/// sluicegate::acting_as("ann@support", limiter.reset(&client)).await?;
/// # Ok(()) }
/// ```
pub fn acting_as<F: Future>(who: &str, work: F) -> impl Future<Output = F::Output> + use<F> {
    ACTOR.scope(shortened(who).into(), work)
}

pub(crate) fn current() -> String {
    ACTOR.try_with(String::clone).unwrap_or_else(|_| "app".into())
}

/// Runs `work` as whoever was [current] in another task.
#[cfg(feature = "redis")]
pub(crate) fn resume(who: String, work: impl FnOnce()) {
    ACTOR.sync_scope(who, work);
}

//! What the events of admin changes say was there before and after.

use serde_json::{Map, Value, json};

use crate::accounts::{Identity, Record};
use crate::events::{Labels, Subject, Time};
use crate::limiter::Limiter;
use crate::{Account, Decision, Error, LimitDecision, Request};

impl Limiter {
    /// A client as an operator named it.
    pub(crate) fn labels_of(&self, client: &Request<'_>) -> Labels {
        let policy = self.policy();
        client.attributes().map(|(name, value)| (name, policy.shown_as_given(name, value))).collect()
    }

    /// Logs that a client, who stood as `before` says, was reset under these limits.
    pub(super) async fn log_reset(&self, client: &Request<'_>, limits: &[String], before: &Decision) {
        let used_before =
            |name: &str| before.limits.iter().find(|limit| limit.name() == name).map_or(0, LimitDecision::used);
        let usage = |used: &dyn Fn(&str) -> u64| json!({"used": limits.iter().map(|name| (name.clone(), used(name).into())).collect::<Map<_, _>>()});
        // One instance's share says nothing of what Redis held.
        let before = if before.degraded() { Value::Null } else { usage(&used_before) };
        let (limit, after) = (limits.first().filter(|_| limits.len() == 1), usage(&|_| 0));
        self.log_change("reset", self.labels_of(client), limit.map(String::as_str), before, after).await;
    }

    /// `before` is the client's standing under the limits, and `ban_end` the end of an operator's ban that it had.
    pub(super) async fn log_unban(&self, client: &Request<'_>, before: &Decision, ban_end: Option<u64>) {
        let limits: Vec<_> =
            before.limits.iter().filter(|limit| limit.verdict.banned).map(LimitDecision::name).collect();
        let mut before = self.ban_as_logged(ban_end);
        if !limits.is_empty() {
            before["banned_by"] = limits.into();
        }
        let subject = self.subject(self.labels_of(client));
        self.0.shared.events.admin("unban", subject, Labels::default(), None, before, Value::Null);
        self.save_events().await;
    }

    /// Writes an operator's ban or deletes an account, and logs that if it is a change. Says whether there was such a
    /// record.
    pub(in crate::limiter) async fn write_and_log(&self, identity: Identity, record: Record) -> Result<bool, Error> {
        let (shared, subject) = (&*self.0.shared, self.subject_of(&identity));
        let before = shared.accounts.write(&shared.store, identity.clone(), record.clone()).await?;
        let action = if matches!(record, Record::Account(_)) { "account.delete" } else { "ban" };
        self.log_record(action, &identity, subject, before.as_ref().unwrap_or(&record.removal()), &record).await;
        Ok(before.is_some())
    }

    /// An account that is named by its digest still shows as its own label.
    pub(super) fn subject_of(&self, identity: &Identity) -> Subject {
        let label = self.with_directory(|directory| directory.find(identity)).map(|listed| listed.label.into());
        let client = [(identity.attribute.as_str(), label.unwrap_or_else(|| identity.label.clone()))];
        self.subject(client.into_iter().collect())
    }

    /// Logs the change of a record, if it is one. `former` is its subject from before the change.
    pub(super) async fn log_record(
        &self,
        action: &'static str,
        identity: &Identity,
        former: Subject,
        old: &Record,
        new: &Record,
    ) {
        if self.append_record(action, identity, former, old, new) {
            self.save_events().await;
        }
    }

    /// The same without waiting for the store. Says whether it is a change.
    pub(super) fn append_record(
        &self,
        action: &'static str,
        identity: &Identity,
        former: Subject,
        old: &Record,
        new: &Record,
    ) -> bool {
        let as_logged = |record: &Record| match record {
            // Where none is stored, a file's is in force.
            Record::Account(stored) => {
                let compiled = self.0.compiled.load();
                let account = stored.as_ref().or_else(|| compiled.file_accounts.account(identity));
                account.map_or(Value::Null, |account| self.account_as_logged(account))
            }
            Record::Ban(end) => self.ban_as_logged(*end),
            _ => Value::Null,
        };
        if old != new {
            let (client, account) = (former.client.clone(), self.account_of(&former.client));
            // A key that is deleted, or taken from its customer, is still part of that customer's history.
            let lost = former.account.without(&account);
            self.0.shared.events.admin(action, Subject { client, account }, lost, None, as_logged(old), as_logged(new));
        }
        old != new
    }

    /// It waits for Redis, so that a program which ends after its change does not lose the event.
    pub(super) async fn log_change(
        &self,
        action: &'static str,
        client: Labels,
        limit: Option<&str>,
        before: Value,
        after: Value,
    ) {
        let events = &self.0.shared.events;
        events.admin(action, self.subject(client), Labels::default(), limit, before, after);
        events.sent().await;
    }

    /// A change that outlasts a crash should not be missing from the log. The change is made, so a failure is not its own.
    pub(super) async fn save_events(&self) {
        self.0.shared.events.sent().await;
        drop(self.flush().await);
    }

    fn ban_as_logged(&self, end: Option<u64>) -> Value {
        end.filter(|end| *end > self.now_ms()).map_or(Value::Null, |end| json!({"banned_until": Time(end)}))
    }

    fn account_as_logged(&self, account: &Account) -> Value {
        let labels: Labels = account.attributes().map(|(name, value)| (name, self.label(name, value).into())).collect();
        let mut json = json!(account);
        json["attributes"] = json!(labels);
        json
    }
}

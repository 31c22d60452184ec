//! What a look-up says.

use std::time::SystemTime;

use serde::Serialize;
use smol_str::SmolStr;

use super::HowOften;
use super::days::Days;
use crate::clock::system_time;
use crate::decision::{Counted, Standing};
use crate::events::{Labels, Time};
use crate::limiter::fleet::Fleet;
use crate::policy::spelling::joined;
use crate::{ListedAccount, Reason};

/// Whether a client's next request would be admitted, and if not, why. See [`Limiter::look_up`](crate::Limiter::look_up).
///
/// It serializes as the reply of `POST /v1/admin/usage`, which has every detail.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(
    feature = "control",
    derive(schemars::JsonSchema),
    schemars(description = "Whether the client is refused, and why.")
)]
pub struct LookUp {
    pub(super) client: Labels,
    /// What its own accounts add.
    pub(super) account: Labels,
    pub(super) verdict: Verdict,
    /// The verdict in words, with the limit behind it.
    pub(super) summary: String,
    /// Why some or all of its requests would be refused. A limit that everyone shares counts only if it refuses them all.
    pub(super) reason: Option<Reason>,
    /// The wait until that ends, or null if waiting will not help.
    pub(super) retry_after_ms: Option<u64>,
    /// When what the summary tells of ends, if it does.
    pub(super) frees_at: Option<Time>,
    /// Whether the store could not be asked about something.
    pub(super) degraded: bool,
    /// When this was so.
    pub(super) at: Time,
    /// Each counter that it has or shares, whatever the limit's `when`.
    pub(super) limits: Vec<Row<Standing>>,
    /// The metered limits under which its rate is unlimited.
    pub(super) unlimited: Vec<Row<Counted>>,
    /// What could refuse it, but could not be checked.
    pub(super) unchecked: Vec<Unchecked>,
    /// The operators' bans that it is under. A limit's ban is that limit's `reason`.
    pub(super) bans: Vec<OperatorBan>,
    /// Its latest refusal that an instance remembers, which is for an hour at most.
    pub(super) last_refusal: Option<Refusal>,
    /// Its accounts, with credentials masked.
    pub(super) accounts: Vec<ListedAccount>,
    /// Other clients that have this name, under other attributes.
    pub(super) others: Vec<Labels>,
    /// What was assumed or left out, and advice if the client may have been misnamed.
    pub(super) note: Option<String>,
    #[serde(skip)]
    pub(super) is_on_record: bool,
    #[serde(skip)]
    pub(super) unread: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(super) enum Verdict {
    /// Its next request is admitted, at any cost that the summary does not rule out.
    HasRoom,
    /// Nothing refuses it, but some or all of its requests wait for their turn under a limit's `max_wait`.
    Delayed,
    /// Its next request is refused.
    Refused,
    /// That depends on the request: on its path, its cost, or which of the customer's keys it has.
    PartlyRefused,
    /// Nothing that was checked refuses it, but not everything could be.
    Unknown,
    /// It has no account, no usage and no ban, and no limit has counted it lately.
    NoSuchClient,
}

/// One counter.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema), schemars(rename = "{T}Row"))]
pub(super) struct Row<T> {
    #[serde(flatten)]
    pub(super) figures: T,
    /// Whose it is. This names it to the routes that reset and grant, and is empty if everyone shares it.
    pub(super) client: Labels,
    /// To how many of the client's requests the limit applies.
    pub(super) applies: HowOften,
    /// If to some, then to which, in words.
    pub(super) when: Option<String>,
    /// The cost of the request that `reason` is about.
    pub(super) cost: u64,
    /// When that request fits, if it does not now and ever will.
    pub(super) frees_at: Option<Time>,
    /// Whether that request would wait for its turn under `max_wait`, and not be refused.
    pub(super) delays: bool,
    /// Whether its window is a day or longer, so that a reset gives away much.
    pub(super) is_quota: bool,
    /// Whether these are one instance's figures, because the store could not be asked.
    pub(super) degraded: bool,
    /// What a meter recorded on each of the last days, oldest first, if that was asked for and could be read.
    pub(super) days: Option<Days>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub(super) struct Unchecked {
    /// Null for what is no limit, such as the block list.
    pub(super) limit: Option<SmolStr>,
    /// As much as is known of whose counter it is.
    pub(super) client: Labels,
    pub(super) why: String,
    /// The attributes to give as well, if that would help.
    pub(super) needs: Vec<SmolStr>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub(super) struct OperatorBan {
    pub(super) client: Labels,
    pub(super) until: Time,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub(super) struct Refusal {
    pub(super) at: Time,
    pub(super) reason: SmolStr,
    /// Null for an operator's ban and the block list.
    pub(super) limit: Option<SmolStr>,
    pub(super) client: Labels,
    pub(super) cost: Option<u64>,
    pub(super) unit: Option<SmolStr>,
    /// The name of the instance that refused it.
    pub(super) instance: SmolStr,
}

impl LookUp {
    /// `has-room` or `refused` if that is so of the next request, and `partly-refused` if it depends on the request.
    /// It is `delayed` if it would only wait for its turn. Otherwise it is `unknown`, because something could not be checked, or `no-such-client`.
    pub fn verdict(&self) -> &'static str {
        match self.verdict {
            Verdict::HasRoom => "has-room",
            Verdict::Delayed => "delayed",
            Verdict::Refused => "refused",
            Verdict::PartlyRefused => "partly-refused",
            Verdict::Unknown => "unknown",
            Verdict::NoSuchClient => "no-such-client",
        }
    }

    /// The verdict in words, with the limit behind it.
    pub fn summary(&self) -> &str {
        &self.summary
    }

    /// When the refusal that the summary tells of ends, if it does.
    pub fn frees_at(&self) -> Option<SystemTime> {
        self.frees_at.map(|time| system_time(time.0))
    }

    pub(super) fn of_nobody(fleet: &Fleet) -> Self {
        let nobody = Self {
            client: Labels::default(),
            account: Labels::default(),
            verdict: Verdict::NoSuchClient,
            summary: String::new(),
            reason: None,
            retry_after_ms: Some(0),
            frees_at: None,
            degraded: false,
            at: Time(fleet.now()),
            limits: Vec::new(),
            unlimited: Vec::new(),
            unchecked: Vec::new(),
            bans: Vec::new(),
            last_refusal: None,
            accounts: Vec::new(),
            others: Vec::new(),
            note: None,
            is_on_record: false,
            unread: fleet.failure.clone(),
        };
        nobody.because("it has no account, no usage and no ban, and no limit has counted it lately".into())
    }

    /// Says why there is no such client.
    pub(super) fn because(self, why: String) -> Self {
        Self { summary: format!("no such client: {why}"), ..self }
    }
}

impl Unchecked {
    /// Each of the things that it lacks may be given as any one of several attributes.
    pub(super) fn lacking<'a>(what: &str, lacks: impl IntoIterator<Item = Vec<&'a str>>) -> Self {
        let lacks: Vec<_> = lacks.into_iter().collect();
        let any_of = |names: &Vec<&str>| joined(names.iter().map(|name| format!("`{name}`")), "or");
        let (names, verb) = (joined(lacks.iter().map(any_of), "and"), if lacks.len() > 1 { "were" } else { "was" });
        let needs = lacks.concat().into_iter().map(SmolStr::from).collect();
        Self { needs, ..Self::other(format!("{what} by {names}, which {verb} not given")) }
    }

    pub(super) fn tier() -> Self {
        Self::lacking("it goes", [vec![crate::policy::names::TIER]])
    }

    pub(super) fn other(why: String) -> Self {
        Self { limit: None, client: Labels::default(), why, needs: Vec::new() }
    }
}

//! Asking a Cluster or its Sentinels, again and again, where the primaries are.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use redis::Value;
use tokio::time::{Instant, sleep, timeout};

use super::address::Address;
use super::connection::Connection;
use super::connector::Connector;
use super::failure::{Failure, FailureKind};
use super::routes::{ALL_SLOTS, Owners, Routes};
use super::stopwatch::listen_for;
use crate::policy::Topology;

/// The pause between questions while something is wrong, and the further pause while nothing is.
const SHORT_PAUSE: Duration = Duration::from_millis(100);
const LONG_PAUSE: Duration = Duration::from_millis(700);
/// How long one server has to answer before the next is asked as well.
const HEAD_START: Duration = Duration::from_millis(25);
/// How long a server that answered before has to do so again.
const SOURCE_TIMEOUT: Duration = Duration::from_millis(500);
/// While a primary is down, one server's word is taken for this long. It may be cut off from the others.
const TRUST: Duration = Duration::from_secs(1);

/// A server that has answered.
pub(super) struct Source {
    address: Address,
    connection: Connection,
    since: Instant,
}

struct Discovery {
    seeds: Vec<Address>,
    /// The primary's name, if the seeds are Sentinels.
    service: Option<String>,
    routes: Arc<Routes>,
}

pub(super) async fn follow(topology: Topology, routes: Arc<Routes>) {
    let (seeds, service) = seeds(&topology);
    while service.is_none() && !routes.context.sharded.load(Relaxed) {
        routes.context.routes_in_doubt.notified().await;
    }
    Discovery { seeds, service: service.map(Into::into), routes }.run().await;
}

/// The addresses in a URL, and the primary's name if they are those of Sentinels.
pub(super) fn seeds(topology: &Topology) -> (Vec<Address>, Option<&str>) {
    let all = |hosts: &[(String, u16)]| hosts.iter().map(|(host, port)| Address::Tcp(host.clone(), *port)).collect();
    match topology {
        Topology::Unix(path) => (vec![Address::Unix(path.clone())], None),
        Topology::Node(host, port) => (vec![Address::Tcp(host.clone(), *port)], None),
        Topology::Cluster(seeds) => (all(seeds), None),
        Topology::Sentinel { sentinels, name } => (all(sentinels), Some(name)),
    }
}

impl Discovery {
    async fn run(&self) {
        let (mut source, mut failing) = (None::<Source>, false);
        loop {
            let trusted = source.take().filter(|source| self.routes.is_healthy() || source.since.elapsed() < TRUST);
            match self.search(trusted).await {
                Ok((answered, owners)) => {
                    self.routes.install(owners);
                    (source, failing) = (Some(answered), false);
                }
                Err(failure) => {
                    self.routes.search_failed(&failure);
                    // With a breaker open, the log has the news already.
                    if !std::mem::replace(&mut failing, true) && self.routes.is_healthy() {
                        tracing::warn!(cause = %failure, "cannot ask where Redis's primaries are; keeping the known ones");
                    }
                    sleep(SHORT_PAUSE).await;
                }
            }
            sleep(SHORT_PAUSE).await;
            if self.routes.is_healthy() {
                self.rest().await;
            }
        }
    }

    /// A Cluster redirects a call that goes to the wrong server, but a primary that Sentinels have replaced takes
    /// writes for some seconds more. So Sentinels are asked at the usual pace while there are decisions.
    async fn rest(&self) {
        let context = &self.routes.context;
        let (until, answered) = (Instant::now() + context.interval(LONG_PAUSE), context.counters.answered());
        while Instant::now() < until
            && (self.service.is_none() || context.counters.answered() == answered)
            && timeout(LONG_PAUSE, context.routes_in_doubt.notified()).await.is_err()
        {}
    }

    async fn search(&self, trusted: Option<Source>) -> Result<(Source, Owners<Address>), Failure> {
        let (context, service) = (&self.routes.context, self.service.as_deref());
        if let Some(source) = trusted
            && let Ok(found) = listen_for(SOURCE_TIMEOUT, source.ask(service)).await
        {
            return Ok(found);
        }
        let attempt = |(turn, address)| async move {
            sleep(HEAD_START * turn).await;
            listen_for(context.patience(), Source::connect_and_ask(&context.connector, address, service)).await
        };
        let mut attempts: FuturesUnordered<_> = (0..).zip(self.candidates()).map(attempt).collect();
        let mut worst = Failure::timeout();
        while let Some(outcome) = attempts.next().await {
            match outcome {
                Ok(found) => return Ok(found),
                // What a server said explains more than another's silence.
                Err(failure) if matches!(worst.kind, FailureKind::Timeout | FailureKind::Connection) => worst = failure,
                Err(_) => {}
            }
        }
        Err(worst)
    }

    /// In a new order each time, which spreads a fleet's questions over the servers.
    fn candidates(&self) -> Vec<Address> {
        let mut candidates = self.seeds.clone();
        if self.service.is_none() {
            let primaries = self.routes.primaries().into_iter().map(|node| node.server.address.clone());
            candidates.extend(primaries.filter(|address| !self.seeds.contains(address)));
        }
        fastrand::shuffle(&mut candidates);
        candidates
    }
}

impl Source {
    /// Asks a Sentinel for the primary named `service`, or else a Cluster's node for all the primaries.
    pub(super) async fn connect_and_ask(
        connector: &Connector,
        address: Address,
        service: Option<&str>,
    ) -> Result<(Self, Owners<Address>), Failure> {
        let connection = match service {
            Some(_) => connector.connect_to_sentinel(&address).await?,
            None => connector.connect(&address).await?,
        };
        Self { address, connection, since: Instant::now() }.ask(service).await
    }

    async fn ask(mut self, service: Option<&str>) -> Result<(Self, Owners<Address>), Failure> {
        let owners = match service {
            Some(name) => vec![(ALL_SLOTS, self.primary_named(name).await?)],
            None => self.slot_owners().await?,
        };
        Ok((self, owners))
    }

    async fn primary_named(&mut self, name: &str) -> Result<Address, Failure> {
        match self.connection.ask(redis::cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name)).await {
            Ok(Some((host, port))) => Ok(Address::Tcp(host, port)),
            Ok(None) => {
                let cause = format_args!("the Sentinel knows no primary named \"{name}\"");
                Err(Failure::new(FailureKind::Reply, cause)
                    .with_cure("end the URL with a name from `SENTINEL MASTERS`"))
            }
            Err(Failure { kind: kind @ FailureKind::Denied, cause, .. }) => {
                Err(Failure::new(kind, format_args!("the Sentinel refused us: {cause}")).with_cure(
                    "give the Sentinels' own login in `store.sentinel_password_env` or `store.sentinel_password_file`, \
                     and `store.sentinel_user`, whose ACL needs `+sentinel|get-master-addr-by-name`",
                ))
            }
            Err(failure) => Err(failure),
        }
    }

    async fn slot_owners(&mut self) -> Result<Owners<Address>, Failure> {
        let rows: Vec<Vec<Value>> = self.connection.ask(redis::cmd("CLUSTER").arg("SLOTS")).await?;
        if rows.is_empty() {
            return Err(Failure::new(FailureKind::Unavailable, "the Cluster has no slots assigned"));
        }
        let owner = |row: &Vec<Value>| {
            let [Value::Int(first), Value::Int(last), Value::Array(primary), ..] = row.as_slice() else { return None };
            let [host, Value::Int(port), ..] = primary.as_slice() else { return None };
            let host: Option<String> = redis::from_redis_value_ref(host).ok()?;
            let address = self.address.neighbour(&host.unwrap_or_default(), u16::try_from(*port).ok()?);
            Some((u16::try_from(*first).ok()?..=u16::try_from(*last).ok()?, address))
        };
        rows.iter().map(owner).collect::<Option<_>>().ok_or_else(|| Failure::nonsense("CLUSTER SLOTS cannot be read"))
    }
}

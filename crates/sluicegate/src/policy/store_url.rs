//! Reading and printing a store's URL. No message here repeats any part of it, since it may hold a password.

use std::fmt;

use percent_encoding::percent_decode_str;

use super::{StoreUrl, Topology};

const REDIS_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
const FORMS: &str = "write \"memory\", \"file:sluicegate.db\", \"redis://host:6379\", \"redis+unix:///path/redis.sock\", \
    \"redis+cluster://host1:6379,host2:6379\" or \"redis+sentinel://host1:26379,host2:26379/name\", \
    with `rediss` for TLS";

impl StoreUrl {
    /// `None` is the memory store. The error says what to write instead.
    pub(crate) fn parse(text: &str) -> Result<Option<Self>, String> {
        let text = text.trim();
        if text.trim_end_matches("://").eq_ignore_ascii_case("memory") {
            return Ok(None);
        }
        let unknown = || format!("the store's URL has no known scheme; {FORMS}");
        let (scheme, rest) = text.split_once("://").ok_or_else(unknown)?;
        let scheme = scheme.to_ascii_lowercase();
        let (transport, kind) = scheme.split_once('+').unwrap_or((&scheme, ""));
        let (tls, kind) = match (transport, kind) {
            ("redis" | "valkey", "" | "cluster" | "sentinel" | "unix") => (false, kind),
            ("rediss" | "valkeys", "" | "cluster" | "sentinel") => (true, kind),
            ("unix", "") => (false, "unix"),
            _ => return Err(unknown()),
        };

        // The last `@`, since people paste passwords without encoding them.
        let has_login = !(kind == "unix" && rest.starts_with('/'));
        let (login, rest) = rest.rsplit_once('@').filter(|_| has_login).unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        if !user.is_empty() && !login.contains(':') {
            return Err("the store's URL has one word before `@`; write `:password@` or `user:password@`, \
                        or `user:@` when the password comes from `password_env` or `password_file`"
                .into());
        }
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (topology, database) = topology(kind, rest)?;
        let database = match query.strip_prefix("db=") {
            Some(number) => number,
            None if query.is_empty() => database,
            None => return Err("the only option in a store's URL is `?db=N`; the others are keys of [store]".into()),
        };
        let database = match database {
            "" => 0,
            number => number.parse().map_err(|_| "the store's database is a number, as in \"redis://host:6379/2\"")?,
        };
        if kind == "cluster" && database != 0 {
            return Err("a Redis Cluster has only database 0; leave the number out".into());
        }
        Ok(Some(Self { topology, tls, user: decoded(user)?, password: decoded(password)?, database }))
    }
}

/// The URL without its user and password.
impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let one =
            |host: &str, port| if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let all =
            |hosts: &[(String, u16)]| hosts.iter().map(|(host, port)| one(host, *port)).collect::<Vec<_>>().join(",");
        f.write_str(if self.tls { "rediss" } else { "redis" })?;
        match &self.topology {
            Topology::Node(host, port) => write!(f, "://{}", one(host, *port)),
            Topology::Unix(path) => write!(f, "+unix://{}", path.display()),
            Topology::Cluster(nodes) => write!(f, "+cluster://{}", all(nodes)),
            Topology::Sentinel { sentinels, name } => write!(f, "+sentinel://{}/{name}", all(sentinels)),
        }?;
        match (self.database, &self.topology) {
            (0, _) => Ok(()),
            (database, Topology::Unix(_)) => write!(f, "?db={database}"),
            (database, _) => write!(f, "/{database}"),
        }
    }
}

/// Where Redis is, and the text that names its database.
fn topology<'a>(kind: &str, rest: &'a str) -> Result<(Topology, &'a str), String> {
    let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
    let path = path.trim_end_matches('/');
    let all = |port| hosts.split(',').map(|host| address(host.trim(), port)).collect::<Result<Vec<_>, _>>();
    match kind {
        "unix" => match decoded(rest)? {
            Some(socket) if hosts.is_empty() => Ok((Topology::Unix(socket.into()), "")),
            _ => Err("write the socket's whole path, as in \"redis+unix:///run/redis.sock\"".into()),
        },
        "cluster" => Ok((Topology::Cluster(all(REDIS_PORT)?), path)),
        "sentinel" => {
            let (name, database) = path.split_once('/').unwrap_or((path, ""));
            let name = decoded(name)?.ok_or("name the primary, as in \"redis+sentinel://host:26379/mymaster\"")?;
            Ok((Topology::Sentinel { sentinels: all(SENTINEL_PORT)?, name }, database))
        }
        _ if hosts.contains(',') => Err("several hosts need `redis+cluster://` or `redis+sentinel://`".into()),
        _ => address(hosts, REDIS_PORT).map(|(host, port)| (Topology::Node(host, port), path)),
    }
}

/// An IPv6 address loses its brackets.
fn address(text: &str, default_port: u16) -> Result<(String, u16), String> {
    let advice = "the store's URL needs a host, and a port from 1 to 65535 if it has one, as in \"redis://host:6379\"";
    let authority: http::uri::Authority = text.parse().map_err(|_| advice)?;
    let port = if authority.host() == text { Some(default_port) } else { authority.port_u16() };
    let host = authority.host().trim_matches(['[', ']']);
    match port {
        Some(port @ 1..) if !host.is_empty() => Ok((host.to_ascii_lowercase(), port)),
        _ => Err(advice.into()),
    }
}

fn decoded(text: &str) -> Result<Option<String>, String> {
    let text = percent_decode_str(text).decode_utf8().map_err(|_| "write a `%` in the store's URL as `%25`")?;
    Ok(Some(text.into_owned()).filter(|text| !text.is_empty()))
}

//! Every key that a busy instance leaves in Redis, as the commands that make it. Never write `every_key.txt` again.

use futures_util::TryStreamExt;
use serde_json::{Value, json};
use sluicegate::{Event, EventQuery, Step};

use super::*;

const RELEASED: &str = include_str!("every_key.txt");
const HOUR: Duration = Duration::from_secs(3600);
const POLICY: &str = "[limits]
quota = { per = 'api_key', algorithm = 'fixed-window', rate = { default = '5/month', pro = '10/month' }, notify_at = '80%' }
login = { per = 'name', rate = '9/min', ban = '1h' }
trial = { per = 'team', unless = { region = 'us' }, rate = '1/min', shadow = true }
queued = { per = [], when = { job = 'queued' }, rate = '1/s', max_wait = '9s' }
paced = { per = [], when = { job = 'paced' }, rate = '1/min' }";

fn one(name: &'static str, value: &str) -> Request<'static> {
    Request::new().with(name, value.to_owned())
}

/// No two clients send as many requests, so the lists of clients have one order.
async fn fill(redis: &Redis) {
    let f = Fixture::new(POLICY, Some(redis)).await;
    let (mut waiter, queued) = (f.limiter.waiter(), one("job", "queued"));
    assert_eq!(f.admitted(&queued, 1).await, 1);
    assert!(matches!(waiter.ask(&queued, Duration::ZERO).await, Ok(Step::Waits { .. })));
    f.pass(1000);
    assert!(matches!(waiter.ask(&queued, Duration::from_secs(1)).await, Ok(Step::Decided(_))));

    let paced = one("job", "paced");
    assert_eq!(f.admitted(&paced, 1).await, 1);
    let is_told = async {
        while !redis.run::<bool>(&["EXISTS", "sg:1:{instances}:awaited"]) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        () = is_told => {}
        _ = f.limiter.wait(&paced) => panic!("it did not wait"),
        () = tokio::time::sleep(Duration::from_secs(30)) => panic!("the other instances were not told of the wait"),
    }

    let on_tier = |tier| Account::new().with("tier", tier);
    f.limiter.accounts().set("api_key", "k-1", on_tier("free")).await.unwrap();
    // This write's receipt stays, as it would after a lost reply.
    redis.run::<()>(&["ACL", "SETUSER", "default", "-del"]);
    f.limiter.accounts().set("api_key", "k-1", on_tier("pro")).await.unwrap();
    redis.run::<()>(&["ACL", "SETUSER", "default", "+del"]);

    assert_eq!(f.admitted(&one("api_key", "k-1").with("region", "eu").cost(8), 1).await, 1);
    assert_eq!(f.admitted(&one("name", "eve").rate("login", "1/min".parse().unwrap()), 3).await, 1);
    assert_eq!(f.admitted(&one("team", "a"), 4).await, 4);
    f.limiter.ban("user", "mallory", HOUR).await.unwrap();
    f.limiter.pause("paced", HOUR).await.unwrap();
    assert_eq!(f.limiter.release_slots(Duration::from_secs(30)).await, 0);
}

/// A command on each line. Bytes that are not text are `0x` and hex.
fn dump(redis: &Redis) -> String {
    let text = |bytes: Vec<u8>| match bytes.iter().all(|byte| (b' '..=b'~').contains(byte)) {
        true => String::from_utf8(bytes).unwrap(),
        false => format!("0x{}", hex::encode(bytes)),
    };
    let (mut keys, mut lines) = (redis.run::<Vec<String>>(&["KEYS", "*"]), Vec::new());
    keys.retain(|key| !key.ends_with(":w") && !key.contains(":probe:"));
    keys.sort();
    for key in keys {
        match redis.run::<String>(&["TYPE", &key]).as_str() {
            "string" => lines.push(format!("SET {key} {}", text(redis.run(&["GET", &key])))),
            "hash" => {
                let fields: BTreeMap<String, String> = redis.run(&["HGETALL", &key]);
                lines.extend(fields.iter().map(|(field, value)| format!("HSET {key} {field} {value}")));
            }
            "zset" => {
                let members: Vec<(Vec<u8>, f64)> = redis.run(&["ZRANGE", &key, "0", "-1", "WITHSCORES"]);
                lines.extend(members.into_iter().map(|(member, score)| format!("ZADD {key} {score} {}", text(member))));
            }
            _ => {
                for (id, entry) in redis.run::<Vec<(String, Vec<String>)>>(&["XRANGE", &key, "-", "+"]) {
                    let id = if key.ends_with(":changes") { "*" } else { &id };
                    lines.push(format!("XADD {key} {id} {}", entry.join(" ")));
                }
            }
        }
    }
    lines.join("\n")
}

/// Each random run of hex digits becomes as many zeros, and what names this process is left empty.
fn without_random_parts(mut dump: String) -> String {
    for start in [":receipt:", ":marker ", ":sent:", ":summary:", r#""nonce":""#] {
        let digits = |rest: &str| rest.chars().take_while(char::is_ascii_hexdigit).collect::<String>();
        for random in dump.split(start).skip(1).map(digits).collect::<Vec<_>>() {
            dump = dump.replace(&random, &"0".repeat(random.len()));
        }
    }
    for field in ["name", "program", "version"] {
        let (summary, name) = (dump.find(":summary:").unwrap(), format!(r#""{field}":""#));
        let start = summary + dump[summary..].find(&name).unwrap() + name.len();
        dump.replace_range(start..start + dump[start..].find('"').unwrap(), "");
    }
    dump
}

/// A line up to any JSON, and that JSON, in which the order of fields means nothing.
fn parts(line: &str) -> (&str, Value) {
    line.find("{\"").map_or((line, Value::Null), |at| (&line[..at], serde_json::from_str(&line[at..]).unwrap()))
}

#[tokio::test]
async fn this_version_writes_every_key_as_released() {
    let redis = Redis::start();
    fill(&redis).await;
    let written = without_random_parts(dump(&redis));
    for (written, released) in written.lines().zip(RELEASED.lines()) {
        assert_eq!(parts(written), parts(released));
    }
    assert_eq!(written.lines().count(), RELEASED.lines().count());
}

#[tokio::test]
async fn this_version_reads_every_key_as_released() {
    let redis = Redis::start();
    for line in RELEASED.lines() {
        let count = [("SET", 3), ("XADD", 5)].iter().find(|(name, _)| line.starts_with(name)).map_or(4, |own| own.1);
        let bytes = |word: &str| word.strip_prefix("0x").map_or(word.into(), |digits| hex::decode(digits).unwrap());
        redis::Cmd::new()
            .arg(Vec::from_iter(line.splitn(count, ' ').map(bytes)))
            .exec(&mut redis.connection())
            .unwrap();
    }
    let f = Fixture::new(POLICY, Some(&redis)).await;
    f.pass(2000);

    let bans = f.limiter.bans().await.unwrap().bans;
    let bans: Vec<_> = bans.iter().map(|ban| (ban.client().next().unwrap(), ban.limit())).collect();
    assert_eq!(bans, [(("user", "mallory"), None), (("name", "eve"), Some("login"))]);
    assert_eq!(f.limiter.paused_until("paced"), Some(UNIX_EPOCH + Duration::from_millis(START + 1000) + HOUR));

    // Only the summary says where a masked credential's counters are, and what rate the calling code gave.
    for (client, [used, limit]) in [(one("api_key", "sha256:7c35c5a1785d"), [8, 10]), (one("name", "eve"), [1, 1])] {
        let found = json!(f.limiter.look_up(&client).await.unwrap());
        assert_eq!([&found["limits"][0]["used"], &found["limits"][0]["limit"]], [used, limit], "{found}");
    }

    // The threshold's mark keeps this from being another event.
    assert_eq!(f.admitted(&one("api_key", "k-1"), 1).await, 1);
    assert_eq!(f.limiter.release_slots(Duration::from_secs(30)).await, 0);
    let as_shown = |entry: &str| {
        let (start, mut event) = parts(entry);
        let fields = event.as_object_mut().unwrap();
        fields.retain(|name, _| name != "nonce" && name != "seen");
        fields.insert("id".into(), start.replace(" event ", "-00000000").into());
        event
    };
    let logged = RELEASED.lines().filter_map(|line| line.strip_prefix("XADD sg:1:{events}:log "));
    let events: Vec<Event> = f.limiter.events(EventQuery::new()).try_collect().await.unwrap();
    assert_eq!(json!(events), Value::from_iter(logged.map(as_shown)));
}

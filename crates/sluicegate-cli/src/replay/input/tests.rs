use super::parser::Context;
use super::*;

/// 2027-03-01 09:30:00 UTC.
const AT_MS: u64 = 1_803_893_400_000;
const TIME: &str = "[01/Mar/2027:09:30:00 +0000]";

impl Reader {
    fn read(&mut self, line: &str) -> Result<String, SkipReason> {
        self.read_in(&line.replace("TIME", TIME), &mut Context::default())
    }
}

fn read(line: &str, fields: &[&str]) -> Result<String, SkipReason> {
    Reader::new(&[], fields, &[]).read(line)
}

#[test]
fn text_lines_are_read_as_servers_and_log_collectors_write_them() {
    for (line, expected) in [
        (r#"192.0.2.1 - - TIME "GET /a?b=c HTTP/1.1" 200 5"#, "192.0.2.1|GET|/a|200"),
        (r#"::ffff:192.0.2.1 - ann TIME "PUT /a HTTP/2.0" 404 - "-" "cut off"#, "192.0.2.1|PUT|/a|ann|404"),
        (r#"crawler.example ident ann TIME "GET /a" 200 5"#, "crawler.example|GET|/a|ann|200"),
        (r#"192.0.2.1 - Ann [B] Lee TIME "GET /a b HTTP/1.1" 400 5"#, "192.0.2.1|GET|/a b|Ann [B] Lee|400"),
        (r#"192.0.2.1 - "" TIME "GET /a HTTP/1.1" 401 5"#, "192.0.2.1|GET|/a|401"),
        (r#"192.0.2.1 - - TIME "GET /\"a\\ HTTP/1.1" 200 5"#, r#"192.0.2.1|GET|/"a\|200"#),
        (r#"192.0.2.1 - - TIME "GET /a HTTP/1.1" - -"#, "192.0.2.1|GET|/a|0"),
        (r#"192.0.2.1 - - TIME "\x16\x03 \x01" 400 0"#, "192.0.2.1|400"),
        (r#"192.0.2.1 - - TIME "" 400 0 "-" "-""#, "192.0.2.1|400"),
        (r#"api.example:443 192.0.2.1 - - TIME "GET /a HTTP/1.1" 200 5"#, "192.0.2.1|GET|/a|api.example|200"),
        (r#"10.9.9.9, 192.0.2.1 - - TIME "GET /a HTTP/1.1" 200 5"#, "192.0.2.1|GET|/a|200"),
        (r#"web-1  | 192.0.2.1 - - TIME "GET /a HTTP/1.1" 200 5"#, "192.0.2.1|GET|/a|200"),
        (r#"Mar  1 09:30:00 web nginx[7]: 192.0.2.1 - - TIME "GET /a HTTP/1.1" 200 5"#, "192.0.2.1|GET|/a|200"),
        (r#"<134>1 2027-03-01T09:30:00Z web nginx 7 - - 192.0.2.1 - - TIME "GET /a" 200 5"#, "192.0.2.1|GET|/a|200"),
        (r#"2027-03-01T09:30:00.1Z 192.0.2.1 - - TIME "GET /a HTTP/1.1" 200 5"#, "192.0.2.1|GET|/a|200"),
        (r#"access.log.1:192.0.2.1 - - TIME "GET /a HTTP/1.1" 200 5"#, "192.0.2.1|GET|/a|200"),
        (r#"old logs/a.log:71:192.0.2.1 - - TIME "GET /a HTTP/1.1" 200 5"#, "192.0.2.1|GET|/a|200"),
        (r#"a.log:2001:db8::1 - - TIME "GET /a HTTP/1.1" 200 5"#, "2001:db8::1|GET|/a|200"),
        (r#"a.log:api.example:443 192.0.2.1 - - TIME "GET /a" 200 5"#, "192.0.2.1|GET|/a|api.example|200"),
        (r#"192.0.2.1 - - TIME "GET /caf\xC3\xA9 HTTP/1.1""#, "192.0.2.1|GET|/café|0"),
        (r#"192.0.2.1 - - TIME "GET http://u:p@b.example/a HTTP/1.1" 200 5"#, "192.0.2.1|GET|/a|b.example|200"),
        ("192.0.2.1\t-\t-\tTIME\t\"GET /a HTTP/1.1\"\t200\t5", "192.0.2.1|GET|/a|200"),
    ] {
        assert_eq!(read(line, &[]).as_deref(), Ok(expected), "{line}");
    }
}

#[test]
fn a_line_in_a_layout_near_a_known_one_is_not_read() {
    for line in [
        r#"192.0.2.1 - - TIME "api.example" "GET /a HTTP/1.1" 200 5"#,
        r#"192.0.2.1 - - TIME "api.example GET /a HTTP/1.1" 404 5"#,
        r#"192.0.2.1 - - TIME "GET api.example/a HTTP/1.1" 200 5"#,
        r#"192.0.2.1 - - TIME "GET" "/a" 200 5"#,
        r#"192.0.2.1 - - TIME "/a" 200 5"#,
        r#"192.0.2.1 - - TIME "api.example""#,
        r#"192.0.2.1 - - TIME "GET /a HTTP/1.1" 0.003 200 5"#,
        r#"192.0.2.1 - - TIME "GET /a HTTP/1.1" 20"#,
        r#"192.0.2.1 - - TIME "GET /a HTT"#,
        r#"192.0.2.1 - - api.example TIME "GET /a HTTP/1.1" 200 5"#,
        r#"192.0.2.1 api.example - - TIME "GET /a HTTP/1.1" 200 5"#,
        r#"192.0.2.1 0.003 - - TIME "GET /a HTTP/1.1" 200 5"#,
        r#"[2027-03-01T09:30:00Z] "GET /a HTTP/1.1" 200 - 1 2 3 4 "192.0.2.1" "curl""#,
        r#"192.0.2.1:5 [01/Mar/2027:09:30:00.123] web shop/app1 0/0/5 120 -- 1/1/0/0/0 0/0"#,
    ] {
        assert!(read(line, &[]).is_err(), "{line} gives {:?}", read(line, &[]));
    }
}

#[test]
fn a_given_layout_reads_the_lines_that_match_all_of_it() {
    let directive = r#"log_format main escape=default '$remote_addr "$request" '
                                                      '[$time_local] $status';"#;
    for (layout, line) in [
        (directive, r#"192.0.2.1 "GET /a HTTP/1.1" TIME 200"#),
        ("$time_local $remote_addr $request $status", "01/Mar/2027:09:30:00 +0000 192.0.2.1 GET /a HTTP/1.1 200"),
        (r"$msec\t$remote_addr\t$request\t$status", "1803893400.000\t192.0.2.1\tGET /a HTTP/1.1\t200"),
        ("${msec}s $remote_addr:$remote_port $request_method $uri$is_args$args $status", "1s 192.0.2.1:5 GET /a?b 200"),
        ("$msec $http_user_agent $remote_addr $request $status", "1 Mozilla/5.0 (X11) 192.0.2.1 GET /a HTTP/1.1 200"),
        ("$msec|$remote_addr|$status|$request|$request_id", "1|192.0.2.1|200|GET /a HTTP/1.1|7f"),
        (
            r#"{"t":$msec,"a":"$remote_addr","r":"$request","s":$status}"#,
            r#"{"t":1,"a":"192.0.2.1","r":"GET /a","s":200}"#,
        ),
    ] {
        let mut reader = Reader::new(&[layout], &[], &[]);
        for prefix in ["", "web-1  | ", "a.log:", "2027-03-01T09:30:00Z stdout F "] {
            assert_eq!(
                reader.read(&format!("{prefix}{line}")).as_deref(),
                Ok("192.0.2.1|GET|/a|200"),
                "{prefix}{line}"
            );
        }
        for other in [format!("{line}|more"), format!("more {line}"), r#"192.0.2.1 - - TIME "GET /a" 200 5"#.into()] {
            assert!(reader.read(&other).is_err(), "{layout} reads {other}");
        }
    }
}

#[test]
fn a_line_with_many_ways_to_split_is_given_up_on_and_not_searched() {
    let mut reader = Reader::new(&[&("$http_user_agent ".repeat(40) + "$status")], &[], &[]);
    assert!(reader.read(&"a ".repeat(50_000)).is_err());
}

#[test]
fn a_forwarded_list_gives_its_last_address_and_a_later_field_fills_in() {
    let fields = ["IP=$http_x_forwarded_for", "ip=remote_addr"];
    let line = |forwarded| format!(r#"10.0.0.1 - - TIME "GET / HTTP/1.1" 200 5 "-" "a \"b\"" "{forwarded}""#);
    assert_eq!(read(&line("10.9.9.9, 192.0.2.1"), &fields).unwrap(), "192.0.2.1|GET|/|200");
    assert_eq!(read(&line("-"), &fields).unwrap(), "10.0.0.1|GET|/|200");
}

#[test]
fn a_remembered_time_is_its_own_whatever_came_between() {
    let (mut recent, mut rng) = (time::Recent::default(), test_servers::seeded(1));
    for _ in 0..1000 {
        let second = rng.u64(..9);
        assert_eq!(recent.parse(&format!("01/Mar/2027:09:30:0{second} +0000")), Ok(AT_MS + 1000 * second));
        assert!(recent.parse("noon").is_err());
    }
}

#[test]
fn every_spelling_of_a_time_is_the_same_instant() {
    for (text, after_ms) in [
        ("01/Mar/2027:09:30:00 +0000", 0),
        ("1/MAR/2027:04:00:00.25 -0530", 250),
        ("01/Mar/2027:09:30:00", 0),
        ("2027-03-01T10:30:00.250999+01:00", 250),
        ("2027-03-01T10:30:00+0100", 0),
        ("2027-03-01 10:30:00 +0100", 0),
        ("2027-03-01 09:30:00,25", 250),
        ("2027/03/01 09:30:00.250", 250),
        ("Mon, 01 Mar 2027 09:30:00 GMT", 0),
        ("1803893400", 0),
        ("1803893400.007", 7),
        ("1803893400250.9", 250),
        ("1803893400250999", 250),
        ("1803893400250999999", 250),
    ] {
        assert_eq!(time::parse(text), Ok(AT_MS + after_ms), "{text}");
    }
}

#[test]
fn a_time_that_is_ambiguous_impossible_or_out_of_range_is_refused() {
    let texts =
        ["", "01/03/2027 09:30:00", "2027-03-01", "30/Feb/2027:09:30:00 +0000", "1969-12-31T23:59:59Z", "-5", "1e99"];
    texts.into_iter().chain(["9999-01-01T00:00:00Z"]).for_each(|text| assert!(time::parse(text).is_err(), "{text}"));
}

#[test]
fn no_damage_to_a_line_causes_a_panic() {
    let lines = [
        r#"h:80 192.0.2.1 - "" [01/Mar/2027:09:30:00.5 +0000] "GET /é?k=%ff HTTP/1.1" 200 5 "-" "a\"" "b, c""#,
        r#"{"ts":1803893400.25,"request":{"client_ip":"::1","uri":"/a?k","É":{"é":["x"]}},"status":200,"n":3}"#,
        r#"{"time":"2027-03-01T09:30:00+01:00","request":"GET /a HTTP/1.1","status":"200","n":"3"}"#,
        r#"{"at_ms":1803893400250,"attributes":{"user":"u"},"cost":{"tokens":3},"status":200}"#,
        r#"lb haproxy[7]: ::1:5 [01/Mar/2027:09:30:00.1] a b/c 0/0 401 1 - - ---- 1/1 0/0 {é|#7C} "GET /#22é HTTP/1.1""#,
        r#"2027-03-01T09:30:00Z stdout F [2027-03-01T09:30:00Z] "GET /é HTTP/2" 200 - 1 2 3 4 "::1" "é" "-" "h" "-""#,
        r#"{"log":"h2 2027-03-01T09:30:00Z é 192.0.2.1:5 - 1 1 1 200 - 1 1 \"GET http://é/ HTTP/2\"\n","stream":"stdout"}"#,
        r#""time";Client IP;"é""path";status"#,
    ];
    let pieces =
        ["\"", "\\", "[", "]", " ", " - ", "é", "\0", "\\u0000", "9", "99999999999", ".", ":", "-", "?", "{", ","];
    let fields = ["a=http_x_forwarded_for", "b=query.k", "c=request.é.é"];
    let mut reader = Reader::new(&[], &fields, &["n=n", "n=body_bytes_sent"]);
    let mut random = test_servers::seeded(8);
    let mut readable = 0;
    for round in 0..20_000 {
        let line =
            test_servers::damaged(&mut random, lines[round % lines.len()].as_bytes(), &pieces.map(str::as_bytes));
        readable += usize::from(reader.read(&String::from_utf8_lossy(&line)).is_ok());
    }
    assert!((2000..18_000).contains(&readable), "{readable} lines were readable");
}

//! The proxy beside nginx's `limit_req`: one worker each, the same upstream, and `wrk -t1 -c64`.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use test_servers::{Process, free_port, wait_for_port};

use crate::report::{in_turns, table};
use crate::scaled;

pub(crate) fn run(binary: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let upstream = free_port();
    let _upstream = nginx(folder.path(), upstream, "", "return 200 'ok';")?;

    table(&["Requests a CPU-second", "Sluicegate", "nginx", "Ratio"]);
    for (name, admitted) in [("Admitted", true), ("Refused", false)] {
        let figures = in_turns(&[true, false], |ours| {
            let port = free_port();
            let server = if ours {
                let mut serve = Command::new(binary);
                serve.args(["serve", "--workers", "1", "--rate", if admitted { "1000000/s" } else { "1/min" }]);
                serve.args([
                    "--listen",
                    &format!("127.0.0.1:{port}"),
                    "--control",
                    &format!("127.0.0.1:{}", free_port()),
                ]);
                Process::spawn(serve.args(["--upstream", &format!("http://127.0.0.1:{upstream}")]))
            } else {
                let (rate, burst) = if admitted { ("1000000r/s", "burst=1000000 nodelay") } else { ("1r/m", "") };
                let http = format!(
                    "limit_req_zone $binary_remote_addr zone=api:10m rate={rate}; limit_req_status 429;
                     upstream app {{ server 127.0.0.1:{upstream}; keepalive 128; keepalive_requests 100000000; }}"
                );
                let location = format!(
                    "limit_req zone=api {burst}; proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection '';"
                );
                nginx(folder.path(), port, &http, &location)?
            };
            wait_for_port(port);
            load(&server, port, admitted)
        })?;
        let ([ours], [theirs]) = (figures[0], figures[1]);
        println!("| {name} | {ours:.0} | {theirs:.0} | {:.2} |", ours / theirs);
    }
    Ok(())
}

/// It logs nothing, not even refusals.
fn nginx(folder: &Path, port: u16, http: &str, location: &str) -> Result<Process> {
    let config = folder.join(format!("{port}.conf"));
    let text = format!(
        "daemon off; master_process off; pid {port}.pid; error_log stderr crit; events {{}}
         http {{ access_log off; keepalive_requests 100000000; {http}
                 server {{ listen 127.0.0.1:{port}; location / {{ {location} }} }} }}"
    );
    std::fs::write(&config, text)?;
    let server = Process::spawn(Command::new("nginx").arg("-p").arg(folder).arg("-c").arg(config));
    wait_for_port(port);
    Ok(server)
}

fn load(server: &Process, port: u16, admitted: bool) -> Result<[f64; 1]> {
    let before = process_cpu_seconds(server.id())?;
    let (duration, url) = (format!("-d{}s", scaled(4)), format!("http://127.0.0.1:{port}/api/items"));
    let output = Command::new("wrk").args(["-t1", "-c64", &duration, &url]).output()?;
    let cpu = process_cpu_seconds(server.id())? - before;

    let report = String::from_utf8(output.stdout)?;
    let number_in = |words| {
        report.lines().find(|line| line.contains(words))?.split_whitespace().find_map(|word| word.parse::<u64>().ok())
    };
    let (requests, refused) =
        (number_in("requests in").context("wrk gave no report")?, number_in("Non-2xx").unwrap_or(0));
    ensure!(refused == if admitted { 0 } else { requests - 1 } && !report.contains("Socket errors"), "{report}");
    Ok([requests as f64 / cpu])
}

/// Over all threads, from the scheduler's count of nanoseconds.
pub(crate) fn process_cpu_seconds(id: u32) -> Result<f64> {
    let mut nanoseconds = 0.0;
    for thread in std::fs::read_dir(format!("/proc/{id}/task"))? {
        let statistics = std::fs::read_to_string(thread?.path().join("schedstat"))?;
        nanoseconds += statistics.split(' ').next().unwrap_or_default().parse::<f64>()?;
    }
    Ok(nanoseconds / 1e9)
}

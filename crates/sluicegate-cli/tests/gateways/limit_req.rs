//! Holds the recipe for nginx's `burst` and `delay` to a real nginx.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use test_servers::wait_until;

use crate::stack::Example;
use crate::support::{Sluicegate, repository};

/// Sends 20 requests at once, and waits until so many are admitted and refused. It gives how many are still held.
fn held_of_a_burst(port: u16, admitted: usize, refused: usize) -> usize {
    let send = |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.write_all(b"GET /burst HTTP/1.1\r\nhost: a\r\n\r\n").and(stream.set_nonblocking(true)).unwrap();
        (stream, Vec::new())
    };
    let mut clients: Vec<_> = (0..20).map(send).collect();
    wait_until(&format!("{admitted} are admitted and {refused} refused"), || {
        clients.iter_mut().for_each(|(stream, reply)| drop(stream.read_to_end(reply)));
        let count = |status: &[u8]| clients.iter().filter(|(_, reply)| reply.starts_with(status)).count();
        [count(b"HTTP/1.1 200"), count(b"HTTP/1.1 429")] == [admitted, refused]
    });
    clients.iter().filter(|(_, reply)| reply.is_empty()).count()
}

/// The rate is slowed to one a minute, so that nothing held is let through while the test counts.
#[test]
fn each_row_of_the_manuals_table_passes_holds_and_refuses_as_many_as_nginx() {
    let recipe = fs::read_to_string(repository("examples/recipes/smooth-bursts.toml")).unwrap().replace("5/s", "1/min");
    let rows = [
        ("burst=12 delay=8", 9, "max_wait = '4min'"),
        ("burst=12", 1, "max_wait = '12min'"),
        ("burst=12 nodelay", 13, ""),
    ];
    for (options, burst, max_wait) in rows {
        let limit_req = format!(
            "limit_req_zone $binary_remote_addr zone=api:1m rate=1r/m; server {{ listen 127.0.0.1:8000; \
             location /burst {{ limit_req zone=api {options}; limit_req_status 429; empty_gif; }} location / {{ return 200; }} }}"
        );
        let config = |_| format!("pid nginx.pid; events {{}} http {{ access_log off; {limit_req} }}");
        let policy = recipe.replace("burst = 9", &format!("burst = {burst}")).replace("max_wait = \"800ms\"", max_wait);
        let stack = Example::Nginx.start_with(Sluicegate::with_policy(&policy), &[], config);
        for port in [stack.port, stack.sluicegate.gate.port()] {
            assert_eq!(held_of_a_burst(port, burst, 7), 13 - burst, "{options}");
        }
    }
}

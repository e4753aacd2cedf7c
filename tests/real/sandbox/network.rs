//! What a sandbox reaches. All servers are on the test's loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use super::{DRAIN, contained, inside};

/// Answers each request with its first line, which it also hands to the test.
fn server() -> (u16, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(client.try_clone().unwrap()).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = sender.send(head.join("\n"));
            let _ = write!(
                client,
                "HTTP/1.1 200 OK\r\n\r\n{}",
                head.first().map_or("", String::as_str)
            );
        }
    });
    (port, requests)
}

#[test]
fn a_port_of_this_machine_is_reached_only_once_it_is_allowed() {
    let (port, requests) = server();
    let ways = ["", "--noproxy ''", "--noproxy '' --proxytunnel"];
    let mut station = contained("true").set("sandbox.allow", r#"["*"]"#);
    for way in ways {
        for host in ["localhost", "127.0.0.1", "0.0.0.0", "2130706433"] {
            inside(&station, &format!("never curl -sfm 20 {way} http://{host}:{port}/")).exits(0);
        }
    }
    assert!(requests.try_recv().is_err());
    station = station.set("sandbox.allow", &format!(r#"["localhost:{port}"]"#));
    for way in ways {
        let got = inside(&station, &format!("curl -sf {way} http://localhost:{port}/a?b"));
        assert_eq!(got.text(), "GET /a?b HTTP/1.1");
    }
}

#[test]
fn allowed_hosts_go_through_the_users_own_proxy_and_others_nowhere() {
    let (port, requests) = server();
    let proxy = format!("http://ann:made-up@127.0.0.1:{port}");
    let station = contained("true")
        .env("http_proxy", &proxy)
        .env("https_proxy", &proxy)
        .env("PIP_INDEX_URL", "http://pip.example.invalid/simple")
        .set("sandbox.allow", r#"["*.mine.invalid"]"#);
    station.ok("printf '%s\\n' registry=http://npm.example.invalid/ //npm.example.invalid/:_authToken=made-up >~/.npmrc");
    for host in ["pypi.org", "pip.example.invalid", "npm.example.invalid", "a.mine.invalid"] {
        let got = inside(&station, &format!("curl -sf http://{host}/x"));
        assert_eq!(got.text(), format!("GET http://{host}/x HTTP/1.1"));
        assert!(requests.recv().unwrap().contains("Proxy-Authorization: Basic YW5uOm1hZGUtdXA="));
    }
    inside(&station, "never curl -s https://pypi.org; env >/tmp/env; never grep made-up /tmp/env; never grep made-up ~/.npmrc").exits(0);
    assert!(requests.recv().unwrap().starts_with("CONNECT pypi.org:443 "));
    // What the agent writes in the worktree names no registry.
    inside(&station, "echo registry=http://other.invalid >.npmrc").exits(0);
    inside(&station, "curl -sf http://other.invalid").says("denied other.invalid").exits(22);
    assert!(requests.try_recv().is_err());
}

#[test]
fn the_round_the_gate_and_the_status_name_a_denied_host() {
    let advice = r#"the sandbox denied data.invalid; sandbox.allow = ["data.invalid"]"#;
    let station =
        contained("cat >>~/notes/prompts; touch work; curl -s https://data.invalid || true")
            .set("sandbox.write", r#"["~/notes"]"#)
            .set_text("land.verify", "test ! -e work || curl -s https://data.invalid");
    station.sh(DRAIN).exits(1);
    assert!(station.await_line("notes/prompts").contains(advice));
    assert!(
        station.ok("grid-beadw gate").job()["gate"]["reason"].as_str().unwrap().contains(advice)
    );

    // A check that needs the host on the base too pauses the station.
    let station = contained("touch work").set_text("land.verify", "curl -s https://data.invalid");
    station.sh(DRAIN).says("dispatch is paused").says(advice);

    let station = contained("curl -s https://data.invalid || true");
    station.sh(DRAIN);
    assert!(
        station.ok("grid-beadw gate").job()["gate"]["reason"].as_str().unwrap().contains(advice)
    );
    assert!(station.standing("app-1")["reason"].as_str().unwrap().contains(advice));
}

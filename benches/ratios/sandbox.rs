//! What the sandbox adds to an attempt, and to a download.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use crate::measure::{amount, medians, memory, ratio, time};
use crate::support::{Station, eventually};
use crate::worktrees::repository;

const DOWNLOAD_BYTES: usize = 256 << 20;

pub(crate) fn attempt() {
    let station = repository(20_000);
    station.ok(r#"seq 50000 | sed 's,.*,create refs/tags/v& HEAD,' | git update-ref --stdin; git pack-refs --all
        grid-worktree add app-1 app-2; sleep 1; for bead in app-1 app-2; do git -C "$TREES/app/$bead" status; done"#);
    for (work, script) in [("does nothing", "true"), ("commits", "echo x >>f; git commit -qam x")] {
        let [inside, outside] = medians(21, |_| {
            [("app-1", "true"), ("app-2", "false")].map(|(bead, is_on)| {
                let setting = format!("sandbox.enabled={is_on}");
                time(
                    &station,
                    &["grid-spawn", "run", bead, "-c", &setting, "--", "sh", "-ec", script],
                )
            })
        });
        let added = inside.saturating_sub(outside).as_secs_f64() * 1e3;
        amount(&format!("What the sandbox adds to an attempt that {work}"), added, "ms", 150.0);
    }
}

/// Serves one large file at every path, as fast as it is taken.
fn serve() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let piece = vec![7; 1 << 20];
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let _ = write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {DOWNLOAD_BYTES}\r\n\r\n");
            for _ in 0..DOWNLOAD_BYTES / piece.len() {
                let _ = client.write_all(&piece);
            }
        }
    });
    port
}

pub(crate) fn proxy() {
    let port = serve();
    let station = Station::plain().set("sandbox.allow", &format!(r#"["localhost:{port}"]"#));
    station.ok("grid-worktree add app-1");
    let curl = format!("curl -sf -o file -w '%{{time_total}}' http://127.0.0.1:{port}/");
    let through_proxy = format!("{curl} --noproxy '' --proxytunnel");
    let [proxied, direct] = medians(11, |_| {
        [format!("grid-sandbox app-1 -- {through_proxy}"), curl.clone()].map(|command| {
            let seconds = station.within("app-1", &format!("rm -f file; {command}")).text().parse();
            Duration::from_secs_f64(seconds.unwrap())
        })
    });
    ratio("A download of 256 MiB through the proxy", proxied, direct, Some(1.2));

    let downloads =
        format!("for _ in 1 2 3 4 5 6 7 8; do {through_proxy} & done; wait; touch done; sleep 600");
    std::fs::write(station.worktree("app-1").join("downloads"), downloads).unwrap();
    let keeper = station.background("exec grid-sandbox app-1 -- sh downloads");
    eventually("the downloads", || station.worktree("app-1").join("done").exists());
    amount(
        "Peak memory of the proxy, with 8 downloads at once",
        memory(keeper.pid(), "VmHWM:").unwrap(),
        "MB",
        10.0,
    );
    keeper.signal(nix::sys::signal::Signal::SIGTERM);
}

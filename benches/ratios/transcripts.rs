//! Discovering, loading and following transcripts. grid's times are those of a whole `serve`, from
//! its start until its answer has been read from a pipe. The baselines run in this process.
//!
//! - The transcripts are made up, in Claude Code's format, with a line break or a quote every 16
//!   bytes, and are in the page cache. Those that are discovered have 20 records in 30 kB.
//! - The baselines parse lines into `serde_json::Value` on one thread, and write nothing. That of
//!   discover reads 4 KiB at each end of a file.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::measure::{amount, medians, memory, proc_number, ratio};
use crate::support::{Client, Conversation, Station, request};

const MB: usize = 1_000_000;
/// What a row has besides its text.
const FRAMING: usize = 350;

/// Text with the line breaks and quotes that a tool's output has.
fn text(bytes: usize) -> String {
    let line =
        "    let answer = parse(\"some words\", &options).expect(\"it is valid\"); // naïve\n";
    line.repeat(bytes.div_ceil(json!(line).to_string().len() - 2))
}

fn conversation(station: &Station, id: &str, bytes: usize, rows: usize) -> Conversation {
    Conversation::new(station, id, &vec![&*text(bytes / rows - FRAMING); rows])
}

/// `least` is how many bytes a whole answer has.
fn serve(station: &Station, method: &str, params: Value, least: usize) -> Duration {
    let (mut command, began) = (station.direct(&["grid-sessions", "serve"]), Instant::now());
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    server.stdin.as_ref().unwrap().write_all(request(1, method, params).as_bytes()).unwrap();
    let mut answer = BufReader::with_capacity(1 << 16, server.stdout.take().unwrap());
    let (read, took) = (answer.skip_until(b'\n').unwrap(), began.elapsed());
    assert!(server.wait().unwrap().success() && read >= least, "{method} gave {read} bytes");
    took
}

fn timed(work: impl FnOnce() -> io::Result<()>) -> Duration {
    let began = Instant::now();
    work().unwrap();
    began.elapsed()
}

fn parse(line: &[u8]) -> io::Result<()> {
    // This is compiled within serde_json, and so for speed. A generic call would be compiled for size.
    black_box(str::from_utf8(line).map_err(io::Error::other)?.parse::<Value>()?);
    Ok(())
}

/// The first and the last line of each file, from 4 KiB at each end.
fn heads_and_tails(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let (file, mut bytes) = (File::open(entry?.path())?, [0; 4096]);
        file.read_exact_at(&mut bytes, 0)?;
        parse(bytes.split(|byte| *byte == b'\n').next().unwrap())?;
        file.read_exact_at(&mut bytes, file.metadata()?.len() - 4096)?;
        parse(bytes.rsplit(|byte| *byte == b'\n').nth(1).unwrap())?;
    }
    Ok(())
}

pub(crate) fn discover() {
    let station = Station::plain();
    let [few, many] = [0..2000, 2000..20_000].map(|more| {
        let count = more.end;
        for n in more {
            conversation(&station, &n.to_string(), 30_000, 20);
        }
        station.ok("sync");
        medians(11, |_| {
            let ours = serve(&station, "sessions.discover", json!({}), count * 500);
            [ours, timed(|| heads_and_tails(&station.home.join(".claude/projects/work")))]
        })
    });
    ratio("Discover 2,000, against parsing the head and tail of each", few[0], few[1], Some(2.5));
    ratio("Discover 20,000, against 2,000", many[0], few[0], Some(10.0));

    let mut client = Client::of(&station);
    client.call("sessions.index.subscribe", json!({}));
    Conversation::new(&station, "new", &["Hello."]);
    client.notified("sessions.index_event");
    std::thread::sleep(Duration::from_secs(1));
    let reads = || proc_number(client.pid(), "io", "syscr:").unwrap();
    let before = reads();
    std::thread::sleep(Duration::from_secs(10));
    amount("An idle index of 20,000, in 10 s", reads() - before, "reads", 0.0);
}

pub(crate) fn load() {
    let station = Station::plain();
    let measure = |bytes, rows| {
        let whole = conversation(&station, &format!("{rows}"), bytes, rows);
        station.ok("sync");
        medians(7, |_| {
            let ours = serve(
                &station,
                "sessions.load",
                json!({ "locator": whole.locator() }),
                bytes * 8 / 10,
            );
            let pass = || {
                let (mut file, mut line) =
                    (BufReader::with_capacity(1 << 18, File::open(&whole.path)?), Vec::new());
                while file.read_until(b'\n', &mut line)? > 0 {
                    parse(&line)?;
                    line.clear();
                }
                Ok(())
            };
            [ours, timed(pass)]
        })
    };
    let [large, chained, tenth] = [(100 * MB, 2000), (100 * MB, 50_000), (10 * MB, 5000)]
        .map(|(bytes, rows)| measure(bytes, rows));
    ratio(
        "Load 100 MB in 2,000 records, against one serde_json pass",
        large[0],
        large[1],
        Some(2.0),
    );
    ratio(
        "Load 100 MB in 50,000 chained records, against the same",
        chained[0],
        chained[1],
        Some(2.0),
    );
    ratio("Load 50,000 chained records, against 5,000", chained[0], tenth[0], Some(10.0));
}

pub(crate) fn follow() {
    let station = Station::plain();
    let mut followed =
        [(MB / 10, 50), (100 * MB, 50_000), (100 * MB, 2000)].map(|(bytes, rows)| {
            let (whole, mut client) = (
                conversation(&station, &format!("{rows}"), bytes, rows),
                Client::running(&station, "exec grid-sessions serve"),
            );
            let params = json!({ "locator": whole.locator(), "view": { "tail_messages": 50 } });
            client.call("sessions.load", params.clone());
            client.call("sessions.follow", params);
            client.state();
            (whole, client)
        });
    station.ok("sync");
    let [small, chained, _] = medians(201, |_| {
        followed.each_mut().map(|(whole, client)| {
            let began = Instant::now();
            whole.add(&["One more message."]);
            assert_eq!(client.change()["type"], "messages_appended");
            began.elapsed()
        })
    });
    for ((_, client), rows) in followed[1..].iter().zip(["50,000", "2,000"]) {
        let work = format!("The last 50 messages of 100 MB in {rows} records, and following");
        amount(&work, memory(client.pid(), "VmHWM:").unwrap(), "MB", 30.0);
    }
    ratio("An append to 100 MB, against one to 100 kB", chained, small, Some(1.2));
    ratio(
        "From an append to its notification, against a poll",
        chained,
        Duration::from_millis(250),
        Some(0.05),
    );
}

//! The console on a pseudo-terminal: each time runs until the screen shows the change.

use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::measure::{amount, medians, memory, ratio, time};
use crate::supervision::cpu;
use crate::support::{Station, answer, with_transcript};

fn timed(act: impl FnOnce()) -> Duration {
    let began = Instant::now();
    act();
    began.elapsed()
}

pub(crate) fn frame() {
    let station = Station::plain();
    station.ok("grid-spawn run $(seq -f app-%g 1000) -- true");
    let open = || {
        let console = station.pty("grid-console", "");
        console.sees("Ended (1000)");
        console
    };
    let [ours, status] = medians(11, |_| {
        let mut console = None;
        [
            timed(|| console = Some(open())),
            console.take().map(drop).map(|()| time(&station, &["grid-status"])).unwrap(),
        ]
    });
    ratio(
        "The console's first frame with 1,000 sessions, against `grid-status`",
        ours,
        status,
        Some(2.0),
    );
    // Ages are shown in minutes, so nothing but the clock changes within one.
    let console = open();
    std::thread::sleep(Duration::from_secs(61 - jiff::Timestamp::now().as_second() as u64 % 60));
    let (pid, written) = (console.pid().to_string(), console.bytes().len());
    let before = cpu(&pid);
    std::thread::sleep(Duration::from_secs(20));
    amount(
        "What it draws in 20 idle seconds",
        (console.bytes().len() - written) as f64,
        "bytes",
        0.0,
    );
    amount("Its processor time then", (cpu(&pid) - before).as_secs_f64() * 5.0, "%", 5.0);
    amount("Its peak memory with 1,000 sessions", memory(&pid, "VmHWM:").unwrap(), "MB", 40.0);
}

pub(crate) fn screen() {
    let padding = "Some **words** of an answer, ".repeat(64);
    let mut sides = [20, 50_000].map(|answers| {
        let (station, file) = with_transcript(answers, &padding);
        let console = station.pty("grid-console", "\n");
        console.sees(&format!("{}.", answers - 1));
        (console, file, answers, station)
    });
    assert!(sides[1].1.metadata().unwrap().len() >= 100_000_000);
    let [small_key, small_append, large_key, large_append] = medians(101, |round| {
        let [small, large] = sides.each_mut().map(|(console, file, answers, _)| {
            let key = timed(|| _ = console.press("\x1b[5~").sees("more below"));
            console.press("\x1b[F").loses("more below");
            let words = format!("appended {round}.");
            let line = answer(*answers + round, json!({ "type": "text", "text": words }));
            [
                key,
                timed(|| {
                    file.write_all(line.as_bytes()).unwrap();
                    console.sees(&words);
                }),
            ]
        });
        [small[0], small[1], large[0], large[1]]
    });
    ratio(
        "A key press on a transcript of 100 MB, against a small one",
        large_key,
        small_key,
        Some(2.0),
    );
    ratio("An append to it, likewise", large_append, small_append, Some(2.0));
    amount(
        "The console's peak memory with that transcript",
        memory(sides[1].0.pid(), "VmHWM:").unwrap(),
        "MB",
        40.0,
    );
}

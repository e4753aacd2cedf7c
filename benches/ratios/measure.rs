//! Timing commands, and printing rows of the table.

use std::fmt::Display;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::Station;

/// Runs a command with no shell around it, and gives the time that it took.
pub(crate) fn time(station: &Station, argv: &[&str]) -> Duration {
    let mut command = station.direct(argv);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let began = Instant::now();
    assert!(command.status().unwrap().success(), "{argv:?} failed");
    began.elapsed()
}

/// The median of each of the times that a round gives. Within a round the sides take turns, so that
/// a busy moment hits both.
pub(crate) fn medians<const N: usize>(
    rounds: usize,
    round: impl FnMut(usize) -> [Duration; N],
) -> [Duration; N] {
    let all: Vec<_> = (0..rounds).map(round).collect();
    std::array::from_fn(|side| {
        let mut times: Vec<_> = all.iter().map(|round| round[side]).collect();
        times.sort();
        times[times.len() / 2]
    })
}

/// A number from a process's files under /proc, while it lives.
pub(crate) fn proc_number(pid: impl Display, file: &str, name: &str) -> Option<f64> {
    let lines = std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    lines.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// One of the sizes in a process's status, in MB.
pub(crate) fn memory(pid: impl Display, name: &str) -> Option<f64> {
    proc_number(pid, "status", name).map(|kib| kib * 1024.0 / 1e6)
}

/// The most memory, in MB, that a tool itself held. The kernel's own mark is read until it ends.
pub(crate) fn peak(station: &Station, line: &str) -> f64 {
    let mut command = station.direct(&line.split(' ').collect::<Vec<_>>());
    let (mut child, mut most) = (command.stdout(Stdio::null()).spawn().unwrap(), 0.0);
    while let Some(mark) = memory(child.id(), "VmHWM:") {
        most = mark;
        std::thread::sleep(Duration::from_micros(200));
    }
    assert!(child.wait().unwrap().success() && most > 0.0, "{line} failed");
    most
}

pub(crate) fn ratio(work: &str, ours: Duration, baseline: Duration, target: Option<f64>) {
    let (ratio, shown) = (ours.div_duration_f64(baseline), |time: Duration| {
        format!("{:.1} ms", time.as_secs_f64() * 1e3)
    });
    let (target, verdict) =
        target.map(|target| (format!("{target}x"), verdict(ratio <= target))).unwrap_or_default();
    println!(
        "| {work} | {} | {} | {ratio:.3}x | {target} | {verdict} |",
        shown(ours),
        shown(baseline)
    );
}

pub(crate) fn amount(work: &str, found: f64, unit: &str, limit: f64) {
    println!("| {work} | {found:.1} {unit} | | | {limit} {unit} | {} |", verdict(found <= limit));
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

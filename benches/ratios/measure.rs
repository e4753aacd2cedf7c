//! Timing commands, and printing rows of the table.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};

use crate::support::Station;

/// The first argument with which this program runs a command and prints its peak memory.
pub(crate) const PEAK: &str = "--peak";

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

/// The most memory, in MB, that a command or any one of its children held.
pub(crate) fn peak(station: &Station, line: &str) -> f64 {
    let ran =
        station.ok(&format!("'{}' {PEAK} {line}", std::env::current_exe().unwrap().display()));
    ran.text().parse::<f64>().unwrap() * 1024.0 / 1e6
}

pub(crate) fn print_peak(argv: &[String]) {
    assert!(
        Command::new(&argv[0]).args(&argv[1..]).stdout(Stdio::null()).status().unwrap().success()
    );
    println!("{}", getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss());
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

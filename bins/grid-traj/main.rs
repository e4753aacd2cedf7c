use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_cli::{Listing, Tool};
use grid_model::{Code, Severity, text, time};
use grid_station::Station;
use grid_status::LogFormatter;
use grid_trajectory::{About, Entry, Filter, Kind, Record, Stats, Trajectory};
use serde_json::json;

mod args;
mod tick;

use args::{Args, Log, Note};

const MAX_NOTE_BYTES: usize = 64 << 10;

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = &tool.station()?;
    let trajectory = Trajectory::of(station);
    match args {
        Args::Log(log) => show(tool, &trajectory, log),
        Args::Note(given) => note(tool, station, given),
        Args::Tick { retry } => tick::run(tool, station, retry.as_deref()),
        Args::Verify(listing) => verify(tool, &trajectory, listing),
        Args::Stats(listing) => stats(tool, trajectory.stats()?, listing),
    }
}

fn show(tool: &Tool, trajectory: &Trajectory, log: Log) -> Result<()> {
    let Log { bead, session, kinds, since, until, after, follow, listing } = log;
    let [bead, session] = [bead, session].map(|id| id.map(|id| id.to_string()));
    let filter = Filter { bead, session, kinds, since, until, after };
    let mut formatter = LogFormatter::default();
    let print = |record: Record| {
        if !listing.is_table() {
            tool.print(&record)
        } else if let Some(lines) = formatter.format(&record, true) {
            tool.write(lines.as_bytes())
        } else {
            Ok(())
        }
    };
    if follow { trajectory.follow(filter, print) } else { trajectory.log(filter, print) }
}

fn note(tool: &Tool, station: &Station, note: Note) -> Result<()> {
    let words =
        if note.text.is_empty() { tool.read_text(MAX_NOTE_BYTES)? } else { note.text.join(" ") };
    if words.trim().is_empty() || words.len() > MAX_NOTE_BYTES {
        bail!(Code::BadUsage.error("a note has up to 64 KiB of text, and is not blank"));
    }
    // A session's id stands for its bead too.
    let about = match note.session.or(note.bead) {
        Some(id) => About::job(&grid_records::job_for(station, &id)?),
        None => About::default(),
    };
    let subject = match note.key {
        Some(key) => format!("user:{key}"),
        None => format!("user:{}", grid_sys::random_hex()?),
    };
    let trajectory = Trajectory::of(station);
    let entry = Entry::new(Kind::Note, &subject, &about, json!({ "text": words.trim_end() }));
    trajectory.append_durably(&[entry])?;
    tool.print(&trajectory.find(Kind::Note, &subject)?)
}

fn verify(tool: &Tool, trajectory: &Trajectory, listing: Listing) -> Result<()> {
    let violations = trajectory.verify()?;
    if violations.is_empty() {
        tool.say(&format!("all {} records keep the rules", trajectory.cursor()?));
        return Ok(());
    }
    tool.count(Severity::Failure);
    let mut rows = Vec::new();
    for violation in violations {
        let seq = violation.seq.map(|seq| seq.to_string()).unwrap_or_default();
        let cells = [seq, violation.rule.into(), violation.message.clone()];
        rows.push((violation, cells));
    }
    listing.records(tool, ["SEQ", "RULE", "BREACH"], rows)
}

fn stats(tool: &Tool, stats: Stats, listing: Listing) -> Result<()> {
    if !listing.is_table() {
        return listing.records(tool, [], vec![(stats, [])]);
    }
    let mut rows = Vec::new();
    let mut add = |what: &str, how_much: String| rows.push((json!({}), [what.into(), how_much]));
    add("records", stats.records.to_string());
    add("dropped appends", stats.dropped.to_string());
    for (group, counts) in
        [("", &stats.types), ("attempts ", &stats.outcomes), ("open: ", &stats.open)]
    {
        for (name, count) in counts {
            add(&format!("{group}{name}"), count.to_string());
        }
    }
    for (name, span) in stats.durations.iter().filter(|(_, span)| span.count > 0) {
        let [total, median, longest] = [span.total_ms, span.median_ms, span.longest_ms]
            .map(|ms| time::roughly(Duration::from_millis(ms as u64)));
        add(&format!("{name} time"), format!("{total} in all; median {median}, longest {longest}"));
    }
    let mut spend = stats.spend.to_string();
    if stats.unpriced_attempts > 0 {
        spend += &format!("; {} told no cost", text::counted(stats.unpriced_attempts, "attempt"));
    }
    add("spend", text::one_line(&spend));
    listing.records(tool, ["WHAT", "HOW MUCH"], rows)
}

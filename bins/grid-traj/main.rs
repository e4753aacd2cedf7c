use std::process::ExitCode;

use anyhow::{Result, bail};
use grid_cli::{Listing, Tool};
use grid_control::Detail;
use grid_model::report::word;
use grid_model::{Code, Severity, text, time};
use grid_station::Station;
use grid_trajectory::{About, Entry, Filter, Kind, Stats, Trajectory};
use serde_json::json;

mod args;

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
        Args::Tick { retry } => {
            if let Some(beads) = retry {
                let lifted = grid_control::lift_pauses(station)?;
                lifted
                    .iter()
                    .for_each(|agent| tool.say(&format!("{} is no longer paused", word(agent))));
                let granted = grid_control::grant_retries(station, &beads)?;
                granted.iter().for_each(|bead| tool.say(&format!("{bead} has new tries")));
            }
            let tick = grid_control::tick(station, true)?;
            tick.news.iter().chain(&grid_control::deliver(station)).for_each(|line| tool.say(line));
            tick.failures.iter().for_each(|(name, problem)| tool.complain(name, problem));
            if tick.changed.values().any(|count| *count > 0) {
                grid_control::ring(station);
            }
            let failed: Vec<_> = tick.failures.keys().collect();
            tool.print(&json!({ "v": 1, "passes": tick.passes, "changed": tick.changed, "failed": failed, "scan": tick.scan }))
        }
        Args::Verify(listing) => {
            let breaches = trajectory.verify()?;
            if breaches.is_empty() {
                tool.say(&format!("all {} records keep the rules", trajectory.cursor()?));
                return Ok(());
            }
            tool.count(Severity::Failure);
            let rows = breaches.into_iter().map(|breach| {
                let cells = [
                    breach.seq.map(|seq| seq.to_string()).unwrap_or_default(),
                    breach.rule.into(),
                    breach.message.clone(),
                ];
                (breach, cells)
            });
            listing.records(tool, ["SEQ", "RULE", "BREACH"], rows.collect())
        }
        Args::Stats(listing) => stats(tool, trajectory.stats()?, listing),
    }
}

fn show(tool: &Tool, trajectory: &Trajectory, log: Log) -> Result<()> {
    let Log { bead, session, kinds, since, until, after, follow, listing } = log;
    let [bead, session] = [bead, session].map(|id| id.map(|id| id.to_string()));
    let mut teller = grid_control::Teller::default();
    let filter = Filter { bead, session, kinds, since, until, after };
    let print = |record: grid_trajectory::Record| {
        if !listing.is_table() {
            return tool.print(&record);
        }
        teller.tell(&record, true).map_or(Ok(()), |lines| tool.write(lines.as_bytes()))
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
    let job =
        note.session.or(note.bead).map(|id| grid_control::job_for(station, &id, Detail::Noted));
    let about = job.transpose()?.map(|job| About::job(&job)).unwrap_or_default();
    let key = note.key.map_or_else(grid_sys::random_hex, Ok)?;
    let (subject, trajectory) = (format!("user:{key}"), Trajectory::of(station));
    trajectory.append_durably(&[Entry::new(
        Kind::Note,
        &subject,
        &about,
        json!({ "text": words.trim_end() }),
    )])?;
    tool.print(&trajectory.find(Kind::Note, &subject)?)
}

fn stats(tool: &Tool, stats: Stats, listing: Listing) -> Result<()> {
    if !listing.is_table() {
        return listing.records(tool, [], vec![(stats, [])]);
    }
    let mut rows = vec![
        ["records".into(), stats.records.to_string()],
        ["dropped appends".into(), stats.dropped.to_string()],
    ];
    for (group, counts) in
        [("", &stats.types), ("attempts ", &stats.outcomes), ("open: ", &stats.open)]
    {
        rows.extend(
            counts.iter().map(|(name, count)| [format!("{group}{name}"), count.to_string()]),
        );
    }
    for (name, span) in stats.durations.iter().filter(|(_, span)| span.count > 0) {
        let [total, median, longest] = [span.total_ms, span.median_ms, span.longest_ms]
            .map(|ms| time::roughly(std::time::Duration::from_millis(ms as u64)));
        rows.push([
            format!("{name} time"),
            format!("{total} in all; median {median}, longest {longest}"),
        ]);
    }
    let unpriced = (stats.unpriced_attempts > 0)
        .then(|| format!("; {} told no cost", text::counted(stats.unpriced_attempts, "attempt")));
    rows.push([
        "spend".into(),
        text::one_line(&format!("{}{}", stats.spend, unpriced.unwrap_or_default())),
    ]);
    listing.records(
        tool,
        ["WHAT", "HOW MUCH"],
        rows.into_iter().map(|cells| (json!({}), cells)).collect(),
    )
}

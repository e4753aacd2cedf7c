//! The command line.

use clap::Parser;
use grid_cli::Listing;
use grid_model::BeadId;
use grid_trajectory::Kind;
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Read and repair the trajectory, the log of what happened in this station
///
/// Every tool appends to it, whether a dispatcher or a script ran that tool. It is history:
/// grid-status says what runs now.
///
/// Input: The station's trajectory. It takes no jobs.
///
/// Output: Text on a terminal, and otherwise JSON Lines: records from `log` and `note`, and
/// breaches from `verify`. `tick` prints what it changed, and `next` for each claimed bead.
#[derive(Parser)]
#[command(
    name = "grid-traj",
    after_help = "Example:\n  grid-traj log --bead app-12\n  grid-traj log --since 8h --type attempt.terminal\n  grid-traj tick"
)]
pub(crate) enum Args {
    /// Print records, oldest first: as a story on a terminal, and otherwise as JSON Lines
    Log(Log),
    /// Append a note, and print its record
    Note(Note),
    /// Put right what killed processes left, until nothing changes
    ///
    /// It takes in the ends of attempts, settles unknown outcomes, records removed worktrees and
    /// stalls, ends the agents of closed sessions, and releases claims whose lease is over. A
    /// dispatcher does the same as it runs.
    Tick {
        /// First end the agents' pauses, and give the dispatcher new tries at these beads or at all
        #[arg(long, value_name = "BEAD", num_args = 0..)]
        retry: Option<Vec<BeadId>>,
    },
    /// Check the file and the rules that records keep; print each breach, and exit 1 if there is one
    Verify(Listing),
    /// Print counts, durations, spend and dropped appends
    Stats(Listing),
}

#[derive(clap::Args)]
pub(crate) struct Log {
    /// Only this bead's
    #[arg(long)]
    pub(crate) bead: Option<BeadId>,
    /// Only this session's
    #[arg(long)]
    pub(crate) session: Option<BeadId>,
    /// Only these types; `worktree` stands for all that start so
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', value_parser = kind)]
    pub(crate) kinds: Vec<String>,
    /// Only from this time on: 8h for eight hours ago, 2026-01-31, or '2026-01-31 22:00'
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub(crate) since: Option<Timestamp>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub(crate) until: Option<Timestamp>,
    /// Only after the record with this seq
    #[arg(long, value_name = "SEQ", default_value_t = 0, hide_default_value = true)]
    pub(crate) after: i64,
    /// Go on with each new record
    #[arg(long, short)]
    pub(crate) follow: bool,
    #[command(flatten)]
    pub(crate) listing: Listing,
}

#[derive(clap::Args)]
pub(crate) struct Note {
    /// The text; without it, stdin
    pub(crate) text: Vec<String>,
    /// The bead that it is about
    #[arg(long)]
    pub(crate) bead: Option<BeadId>,
    /// The session that it is about
    #[arg(long, conflicts_with = "bead")]
    pub(crate) session: Option<BeadId>,
    /// Append nothing if a note has this key already
    #[arg(long)]
    pub(crate) key: Option<String>,
}

/// A type that is misspelt would otherwise look like one that never happened.
fn kind(given: &str) -> Result<String, String> {
    let given = given.trim().trim_end_matches(['.', '*']);
    let mut names = Kind::ALL.iter().map(|kind| kind.name());
    if names.clone().any(|name| format!("{name}.").starts_with(&format!("{given}."))) {
        return Ok(given.into());
    }
    Err(format!("the types are {}", names.by_ref().collect::<Vec<_>>().join(", ")))
}

/// A time without a zone is a local one.
fn time(given: &str) -> Result<Timestamp, &'static str> {
    let given = given.trim();
    let ago = || {
        Timestamp::now()
            .checked_sub(humantime::parse_duration(given.trim_end_matches(" ago")).ok()?)
            .ok()
    };
    let local = || {
        Some(
            given
                .parse::<jiff::civil::DateTime>()
                .ok()?
                .to_zoned_datetime(TimeZone::system())
                .ok()?
                .timestamp(),
        )
    };
    given
        .parse()
        .ok()
        .or_else(local)
        .or_else(ago)
        .ok_or("write it like 8h, 2026-01-31 or 2026-01-31T22:00:00Z")
}

//! Running bd so that it cannot prompt, wander to another database or touch the user's checkout.
//!
//! The embedded Dolt serves one bd at a time, so grid's own calls queue, for up to ten minutes more
//! than one call may take. Each then has `ledger.timeout` (60 seconds). A write that passes that
//! deadline gets SIGTERM, and a minute to close the store.
//!
//! grid runs bd's command line as `--actor grid-controller`. A call is repeated only when bd says
//! that a lock or a conflict stopped it. Where `bd update --help` lists `--if-status` and
//! `--if-assignee`, grid guards its updates with them, and a mismatch is the refusal
//! `guard_mismatch`.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::{Code, Versioned};
use grid_station::Station;
use grid_sys::{Lock, Run, store};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::storage::Storage;
use super::{reply, validation, version};
use crate::store::ACTOR;

const ENVIRONMENT: [(&str, &str); 9] = [
    ("BD_NON_INTERACTIVE", "1"),
    ("BD_DISABLE_METRICS", "1"),
    // Some versions stage their export in the user's index.
    ("BD_EXPORT_GIT_ADD", "false"),
    ("BEADS_MAX_ROWS", "0"),
    // A contributor's routing would send new beads to another repository.
    ("BD_ROUTING_MODE", "explicit"),
    ("BD_ROUTING_DEFAULT", "."),
    // bd would list only the beads whose label goes with the working folder.
    ("BD_DIRECTORY_LABELS", "{}"),
    // Either of these would win over the workspace.
    ("BEADS_DB", ""),
    ("BD_DB", ""),
];

/// The pause before bd is run again doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How long a call waits for its turn, beyond the time that one call may take.
const LONGEST_QUEUE: Duration = Duration::from_secs(600);

/// How long a write may take to end after SIGTERM, on which bd closes its store. SIGKILL can damage
/// the journal of the embedded Dolt.
const WRITE_GRACE: Duration = Duration::from_secs(60);

/// The verbs that change nothing, of those that grid uses.
const READING_VERBS: [&str; 4] = ["export", "list", "ready", "types"];

pub(crate) struct Bd<'a> {
    station: &'a Station,
    workspace: PathBuf,
}

/// The long flags that one verb of one bd binary takes.
#[derive(Serialize, Deserialize)]
pub(super) struct Flags {
    /// The binary's inode, size and time of change, which tell when bd has been replaced.
    binary: String,
    names: BTreeSet<String>,
}

impl Versioned for Flags {
    const VERSION: u64 = 1;
}

/// The version that one bd binary states.
#[derive(Serialize, Deserialize)]
struct StatedVersion {
    /// As in [`Flags`].
    binary: String,
    version: String,
}

impl Versioned for StatedVersion {
    const VERSION: u64 = 1;
}

impl Flags {
    pub(super) fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }
}

impl<'a> Bd<'a> {
    pub(crate) fn new(station: &'a Station, workspace: PathBuf) -> Self {
        Self { station, workspace }
    }

    fn timeout(&self) -> Duration {
        self.station.settings.ledger.timeout.0
    }

    fn command(&self) -> Run {
        let mut run = self.station.tool("bd", &self.station.repository.root, self.timeout());
        for (name, value) in ENVIRONMENT {
            run = run.env(name, value);
        }
        run.env("BEADS_DIR", &self.workspace)
    }

    /// Runs bd in its turn, and returns its stdout.
    pub(super) fn run(&self, args: &[impl AsRef<str>], stdin: Option<&str>) -> Result<Vec<u8>> {
        if !self.workspace.is_dir() {
            let message = format!("the ledger is bd, but there is no {}", self.workspace.display());
            bail!(
                Code::LedgerFailed
                    .error(message)
                    .hint("run `bd init`, or set ledger.kind = \"builtin\"")
            );
        }
        let _turn = match Storage::of(&self.workspace, &self.station.env) {
            Storage::Embedded => self.await_turn()?,
            Storage::Server => {
                version::ensure_safe_with_server(&self.version()?)?;
                None
            }
        };
        let args: Vec<_> = args.iter().map(AsRef::as_ref).collect();
        self.run_now(&args, stdin)
    }

    /// The embedded Dolt serves one bd at a time, even to read. The others sleep and try again, so
    /// one of them can lose every time until its deadline. grid's own calls therefore queue here.
    fn await_turn(&self) -> Result<Option<Lock>> {
        let path = self.station.repository.state().join("locks/bd");
        // A nested tool does not wait, since it may be a hook of the bd whose turn it is.
        if self.station.is_nested() {
            return Lock::try_take(&path);
        }
        let patience = self.timeout().saturating_add(LONGEST_QUEUE);
        let Some(turn) = Lock::take_within(&path, patience)? else {
            let hint = "`grid doctor` says how long one call takes";
            bail!(Code::TimedOut.error("grid's other calls of bd have left no turn").hint(hint));
        };
        Ok(Some(turn))
    }

    /// The deadline starts here. bd is run again only when it says that it wrote nothing.
    fn run_now(&self, args: &[&str], stdin: Option<&str>) -> Result<Vec<u8>> {
        let mut command = self
            .command()
            .named(format!("bd {}", args[0]))
            .args(["--json", "--actor", ACTOR])
            .args(args);
        if !READING_VERBS.contains(&args[0]) {
            command = command.grace(WRITE_GRACE);
        }
        for (name, value) in validation::variables_for(args) {
            command = command.env(name, value);
        }
        let began = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            let output = command.clone().stdin(stdin.unwrap_or("")).output()?;
            if output.status.success() {
                return Ok(output.stdout);
            }
            let complaint = reply::complaint(&output.text(), &output.stderr);
            if !reply::is_contention(&complaint) || began.elapsed() > self.timeout() {
                bail!(reply::failure(args[0], output.status.code(), &complaint));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Runs bd and returns its answer, out of the envelope.
    pub(super) fn call(&self, args: &[impl AsRef<str>], stdin: Option<&str>) -> Result<Value> {
        Ok(reply::parse(&self.run(args, stdin)?)?)
    }

    /// Reads a verb's flags from its help, since bd's version number does not say which it has.
    pub(super) fn flags(&self, verb: &str) -> Result<Flags> {
        let binary = self.binary_fingerprint().unwrap_or_default();
        let cache = self.station.home.join(format!("cache/bd-{verb}.json"));
        if let Some(known) = store::read_cache::<Flags>(&cache)
            && known.binary == binary
        {
            return Ok(known);
        }
        let help = self.command().args([verb, "--help"]).checked(Code::LedgerFailed)?.text();
        let names = help.split_whitespace().filter_map(|word| word.strip_prefix("--"));
        let flags = Flags { binary, names: names.map(String::from).collect() };
        store::write_cache(&cache, &flags)?;
        Ok(flags)
    }

    /// bd's version, in its own words. Stating it opens no store, so it needs no turn.
    pub(super) fn version(&self) -> Result<String> {
        let binary = self.binary_fingerprint().unwrap_or_default();
        let cache = self.station.home.join("cache/bd-version.json");
        if let Some(known) = store::read_cache::<StatedVersion>(&cache)
            && known.binary == binary
        {
            return Ok(known.version);
        }
        let answer = reply::parse(&self.run_now(&["version"], None)?)?;
        let version = answer["version"].as_str().unwrap_or("of an unknown version").into();
        let stated = StatedVersion { binary, version };
        let _ = store::write_cache(&cache, &stated);
        Ok(stated.version)
    }

    fn binary_fingerprint(&self) -> Option<String> {
        let file = self.station.env.which("bd", &self.workspace)?.metadata().ok()?;
        Some(format!("{} {} {}", file.ino(), file.size(), file.ctime()))
    }
}

//! A station's settings, the commands that it prepares, and what it keeps for each bead.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::report::{Part, Session};
use grid_model::settings::{self, LedgerKind, Settings};
use grid_model::{Bead, BeadId, Code, Job};
use grid_sys::os::{self, Lifetime};
use grid_sys::{Env, Lock, Run, random_hex, store};
use serde::{Deserialize, Serialize};

use crate::{Place, Repository};

/// Hands a step the text of its caller's settings, for the case that the file has been broken since.
/// Settings may hold credentials, so no copy goes on the disk.
const LAST_GOOD_VARIABLE: &str = "GRID_LAST_GOOD_SETTINGS";
/// Linux takes no variable of more than 128 KiB.
const LAST_GOOD_BYTES: usize = 64 << 10;

/// What the command line and the environment say, as plain values.
#[derive(Clone, Default)]
pub struct Invocation {
    pub dir: PathBuf,
    pub home: Option<PathBuf>,
    pub overrides: Vec<String>,
    pub env: Env,
    /// The running tool. Its siblings are beside it.
    pub exe: PathBuf,
}

/// One installation's settings and state. Opening it writes nothing.
#[derive(Clone)]
pub struct Station {
    pub repository: Repository,
    pub home: PathBuf,
    pub settings: Settings,
    pub env: Env,
    pub exe: PathBuf,
    pub overrides: Vec<String>,
    /// The text that the settings were read from.
    source: String,
}

/// The file's text. A file that is not there has none.
fn read_settings(path: &Path) -> Result<String, grid_model::Problem> {
    let unreadable = |error| Code::BadSettings.error(format!("{error:#}"));
    let present = store::exists(path).map_err(unreadable)?;
    if present { store::read_text(path).map_err(unreadable) } else { Ok(String::new()) }
}

/// The settings file's text, and what it says. Where beads are being dispatched, a file that owns
/// no prefix is one that is half written or gone, and its defaults are nobody's wish.
fn load(root: &Path, overrides: &[String], must_own: bool) -> Result<(String, Settings)> {
    let path = root.join(settings::FILE_NAME);
    let source = read_settings(&path)?;
    let settings = Settings::parse(&path.display().to_string(), &source, overrides)?;
    if must_own && settings.substation.is_empty() {
        bail!(Code::BadSettings.error(format!("{} is gone, or owns no prefix", path.display())));
    }
    Ok((source, settings))
}

#[derive(Serialize, Deserialize)]
struct Nameplate {
    id: String,
}

impl grid_model::Versioned for Nameplate {
    const VERSION: u64 = 1;
}

impl Station {
    /// Refuses on a host that does not own the station.
    pub fn open(invocation: Invocation) -> Result<Self> {
        let station = Self::open_from_any_host(invocation)?;
        crate::host::ensure_owner(&station.home).map(|()| station)
    }

    /// For what a batch job runs, which uses only the station's plain files.
    pub fn open_from_any_host(invocation: Invocation) -> Result<Self> {
        Self::find(invocation)?.with_settings()
    }

    pub fn with_settings(mut self) -> Result<Self> {
        let last_good =
            self.env.get(LAST_GOOD_VARIABLE).map(|text| text.to_string_lossy().into_owned());
        self.env.remove([LAST_GOOD_VARIABLE]);
        let (source, settings) =
            match (load(&self.repository.root, &self.overrides, last_good.is_some()), last_good) {
                (Err(_), Some(source)) => {
                    let settings = Settings::parse(settings::FILE_NAME, &source, &self.overrides)?;
                    (source, settings)
                }
                (loaded, _) => loaded?,
            };
        Ok(Self { source, settings, ..self })
    }

    /// The station with the default settings, for what needs only its files.
    pub fn find(invocation: Invocation) -> Result<Self> {
        let Invocation { dir, home, overrides, env, exe } = invocation;
        let repository = Repository::around(&dir)?.governor()?;
        let (source, settings) = Default::default();
        let home = match home.or_else(|| env.get("GRID_HOME").map(PathBuf::from)) {
            Some(home) => std::path::absolute(dir.join(home))?,
            None => repository.common.join("grid"),
        };
        if home.to_str().is_none() {
            bail!(Code::BadUsage.error(format!("{} is not UTF-8", home.display())));
        }
        Ok(Self { repository, home, settings, env, exe, overrides, source })
    }

    /// The station with its settings as they are now, if they have changed.
    pub fn reloaded(&self) -> Result<Option<Self>> {
        let (source, settings) = load(&self.repository.root, &self.overrides, true)?;
        Ok((source != self.source).then(|| Self { source, settings, ..self.clone() }))
    }

    /// A station in no repository, whose settings and state are both in `home`.
    pub fn without_repository(
        home: PathBuf,
        Invocation { overrides, env, exe, .. }: Invocation,
    ) -> Result<Self> {
        let (source, mut settings) = load(&home, &overrides, false)?;
        // A child task needs a repository.
        settings.task.depth = 0;
        let repository = Repository { root: home.clone(), common: home.clone() };
        Ok(Self { repository, home, settings, env, exe, overrides, source })
    }

    /// Whether grid has been set up or run here. Any clone can be opened as a station.
    pub fn is_in_use(&self) -> bool {
        self.home.exists() || self.repository.root.join(settings::FILE_NAME).exists()
    }

    /// The name that this station's claims carry, made on first use.
    pub fn id(&self) -> Result<String> {
        let path = self.home.join("station.json");
        loop {
            match store::read(&path)? {
                Some(Nameplate { id }) => return Ok(id),
                None => {
                    store::create(&path, &Nameplate { id: format!("st-{}", &random_hex()?[..12]) })?
                }
            };
        }
    }

    /// The station's id, if it ever needed one.
    pub fn existing_id(&self) -> Result<Option<String>> {
        Ok(store::read(&self.home.join("station.json"))?.map(|Nameplate { id }| id))
    }

    /// Whether a hook or a user's command, run by another grid tool, is calling.
    pub fn is_nested(&self) -> bool {
        self.env.get("GRID_NESTED").is_some()
    }

    /// bd's workspace in the root checkout, if bd is the ledger.
    pub fn bd_workspace(&self) -> Option<PathBuf> {
        let workspace = self.repository.root.join(".beads");
        let is_bd = self
            .settings
            .ledger
            .kind
            .map_or_else(|| workspace.is_dir(), |kind| kind == LedgerKind::Bd);
        is_bd.then_some(workspace)
    }

    /// Prepares a run of git, bd or gh.
    pub fn tool(&self, program: &str, dir: &Path, timeout: Duration) -> Run {
        Run::new(program, dir, self.env.for_tools(), timeout)
    }

    /// Prepares a run of another grid tool on this station, with these same overrides.
    pub fn sibling(&self, tool: &str, timeout: Duration) -> Run {
        let program = grid_sys::program::sibling(&self.exe, tool, &self.env);
        let mut run = Run::new(program, &self.repository.root, self.env.clone(), timeout).ours();
        if self.source.len() <= LAST_GOOD_BYTES {
            run = run.env(LAST_GOOD_VARIABLE, &self.source);
        }
        let overrides = self.overrides.iter().flat_map(|assignment| ["-c", assignment]);
        run.env("GRID_HOME", &self.home).env(crate::pipeline::STEP_VARIABLE, "1").args(overrides)
    }

    /// Prepares this same tool to play an inner role, in a process that outlives this one. Its
    /// arguments are the role, the subject, and then the overrides.
    pub fn detached(&self, role: &str, subject: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(&self.exe);
        command.arg(role).arg(subject).args(&self.overrides).current_dir(&self.repository.root);
        command.env_clear().envs(self.env.iter()).env("GRID_HOME", &self.home);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        os::isolate(&mut command, Lifetime::Independent);
        command
    }

    /// What everything that runs in a worktree gets: agents, set-up and verify alike.
    pub fn worktree_env(&self, place: &Place) -> Env {
        let mut env = self.env.basics();
        env.pass(&self.env, self.settings.agent.pass_env.iter().map(String::as_str));
        env.set("GRID_BEAD_ID", place.bead.as_str());
        env.set("GRID_HOME", &self.home);
        env.set("GRID_ROOT", &place.substation.repository.root);
        env.set("GIT_CEILING_DIRECTORIES", place.parent());
        if let Some(workspace) = self.bd_workspace() {
            env.set("BEADS_DIR", workspace);
            // bd 0.62 and 1.x differ in which of the two they prefer.
            for variable in ["BEADS_ACTOR", "BD_ACTOR"] {
                env.set(variable, format!("grid-agent-{}", place.bead));
            }
            env.pass(&self.env, ["BD_DISABLE_METRICS"]);
        }
        env
    }

    /// Gives the settings the last word on an environment.
    pub fn apply_env_settings(&self, env: &mut Env) {
        env.remove(self.settings.agent.drop_env.iter().map(String::as_str));
        for (name, value) in &self.settings.agent.env {
            if value.is_empty() { env.remove([name.as_str()]) } else { env.set(name, value) }
        }
    }

    /// Where the output of a user's command for this bead is kept.
    pub fn log_path(&self, bead: &BeadId, command: &str) -> PathBuf {
        self.home.join("logs").join(bead.as_str()).join(format!("{command}.log"))
    }

    /// What the steps so far have noted of a bead's job, so that its id can stand for it.
    pub fn recall(&self, bead: &BeadId) -> Result<Option<Job>> {
        store::read(&self.job_path(bead))
    }

    /// One part of what is noted.
    pub fn recall_part<P: Part>(&self, bead: &BeadId) -> Result<Option<P>> {
        Ok(self.recall(bead)?.map(|known| known.get()).transpose()?.flatten())
    }

    /// The job's own session, or else the one that its bead last had.
    pub fn session_of(&self, job: &Job) -> Result<Option<Session>> {
        job.get()?.map_or_else(|| self.recall_part(&job.id()?), |given| Ok(Some(given)))
    }

    /// Changes what is noted of a bead's job.
    pub fn remember(&self, bead: &BeadId, change: impl FnOnce(&mut Job)) -> Result<()> {
        let _lock = Lock::take(&self.home.join(format!("locks/{bead}.job")))?;
        let known = self.recall(bead)?;
        let before = known.as_ref().map(Job::to_string);
        let mut job = known.unwrap_or_else(|| Job::new(&Bead::named(bead.as_str())));
        change(&mut job);
        if before != Some(job.to_string()) {
            store::write_bytes(&self.job_path(bead), format!("{job}\n").as_bytes())?;
        }
        Ok(())
    }

    fn job_path(&self, bead: &BeadId) -> PathBuf {
        self.home.join(format!("jobs/{bead}.json"))
    }
}

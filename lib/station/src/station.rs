//! Opening a station: its repository, its home and its settings.

use std::path::PathBuf;

use anyhow::{Result, bail};
use grid_model::settings::{self, LedgerKind, Settings};
use grid_model::{BeadId, Code};
use grid_sys::{Env, random_hex, store};
use serde::{Deserialize, Serialize};

use crate::host;
use crate::load::{LAST_GOOD_VARIABLE, LoadedSettings};
use crate::own_files::RootCheckout;
use crate::repository::Repository;
use crate::worktrees_folder::KnownFolders;

/// The file in the home that holds the station's id.
const ID_FILE: &str = "station.json";

/// What the command line and the environment say, as plain values.
#[derive(Clone, Default)]
pub struct Invocation {
    /// The folder from which the repository is looked for.
    pub dir: PathBuf,
    pub home: Option<PathBuf>,
    /// Each `-c key=value`.
    pub overrides: Vec<String>,
    pub env: Env,
    /// The running tool. Its siblings are beside it.
    pub exe: PathBuf,
}

/// One installation's settings and state. Opening it writes nothing.
#[derive(Clone)]
pub struct Station {
    pub repository: Repository,
    /// The folder of the station's state.
    pub home: PathBuf,
    pub settings: Settings,
    pub env: Env,
    pub exe: PathBuf,
    pub overrides: Vec<String>,
    /// The text that the settings were read from.
    pub(crate) source: String,
    pub(crate) known_folders: KnownFolders,
}

#[derive(Serialize, Deserialize)]
struct StationId {
    id: String,
}

impl grid_model::Versioned for StationId {
    const VERSION: u64 = 1;
}

impl Station {
    /// Finds the station and loads its settings. Refuses on a host that does not own the station.
    pub fn open(invocation: Invocation) -> Result<Self> {
        let station = Self::open_from_any_host(invocation)?;
        host::ensure_owner(&station.home)?;
        Ok(station)
    }

    /// Opens the station for a batch job, which uses only the station's plain files.
    pub fn open_from_any_host(invocation: Invocation) -> Result<Self> {
        Self::find(invocation)?.with_settings()
    }

    /// Finds the station and leaves its settings at the defaults, for what needs only its files.
    pub fn find(invocation: Invocation) -> Result<Self> {
        let Invocation { dir, home, overrides, env, exe } = invocation;
        let repository = Repository::around(&dir)?.station_repository()?;
        let home = match home.or_else(|| env.get("GRID_HOME").map(PathBuf::from)) {
            Some(home) => std::path::absolute(dir.join(home))?,
            None => repository.common.join("grid"),
        };
        if home.to_str().is_none() {
            bail!(Code::BadUsage.error(format!("{} is not UTF-8", home.display())));
        }
        let settings = Settings::default();
        let source = String::new();
        let known_folders = KnownFolders::default();
        Ok(Self { repository, home, settings, env, exe, overrides, source, known_folders })
    }

    /// Loads the settings of a station that [`find`](Self::find) returned.
    pub fn with_settings(mut self) -> Result<Self> {
        let root = &RootCheckout { repository: &self.repository, env: &self.env };
        let LoadedSettings { source, settings } = match self.env.get(LAST_GOOD_VARIABLE) {
            Some(text) => {
                LoadedSettings::reload_or(root, &self.overrides, text.to_string_lossy().into())?
            }
            None => LoadedSettings::load(root, &self.overrides)?,
        };
        self.env.remove([LAST_GOOD_VARIABLE]);
        Ok(Self { source, settings, ..self })
    }

    /// The station with its settings as they are now, if they have changed.
    pub fn reloaded(&self) -> Result<Option<Self>> {
        let root = RootCheckout { repository: &self.repository, env: &self.env };
        let LoadedSettings { source, settings } = LoadedSettings::reload(&root, &self.overrides)?;
        if source == self.source {
            return Ok(None);
        }
        Ok(Some(Self { source, settings, ..self.clone() }))
    }

    /// A station in no repository, whose settings and state are both in `home`.
    pub fn without_repository(home: PathBuf, invocation: Invocation) -> Result<Self> {
        let Invocation { overrides, env, exe, .. } = invocation;
        let repository = Repository { root: home.clone(), common: home.clone() };
        let root = RootCheckout { repository: &repository, env: &env };
        let LoadedSettings { source, mut settings } = LoadedSettings::load(&root, &overrides)?;
        // A child task needs a repository.
        settings.task.depth = 0;
        let known_folders = KnownFolders::default();
        Ok(Self { repository, home, settings, env, exe, overrides, source, known_folders })
    }

    /// Whether grid has been set up or run here. Any clone can be opened as a station.
    pub fn is_in_use(&self) -> bool {
        self.home.exists() || self.repository.root.join(settings::FILE_NAME).exists()
    }

    /// The name that this station's claims carry, made on first use.
    pub fn id(&self) -> Result<String> {
        // Another process may create the file first, so the id is always read back.
        loop {
            if let Some(id) = self.existing_id()? {
                return Ok(id);
            }
            let id = format!("st-{}", &random_hex()?[..12]);
            store::create(&self.home.join(ID_FILE), &StationId { id })?;
        }
    }

    /// The station's id, if it ever needed one.
    pub fn existing_id(&self) -> Result<Option<String>> {
        Ok(store::read(&self.home.join(ID_FILE))?.map(|StationId { id }| id))
    }

    /// Whether a hook or a user's command, run by another grid tool, is calling.
    pub fn is_nested(&self) -> bool {
        self.env.get("GRID_NESTED").is_some()
    }

    /// bd's workspace in the root checkout, if bd is the ledger.
    pub fn bd_workspace(&self) -> Option<PathBuf> {
        let workspace = self.repository.root.join(".beads");
        let is_bd = match self.settings.ledger.kind {
            Some(kind) => kind == LedgerKind::Bd,
            None => workspace.is_dir(),
        };
        is_bd.then_some(workspace)
    }

    /// Where the output of a user's command for this bead is kept.
    pub fn log_path(&self, bead: &BeadId, command: &str) -> PathBuf {
        self.home.join("logs").join(bead.as_str()).join(format!("{command}.log"))
    }

    /// The folder of the beads' records.
    pub fn records_dir(&self) -> PathBuf {
        self.home.join("records")
    }

    pub fn record_path(&self, bead: &BeadId) -> PathBuf {
        self.records_dir().join(format!("{bead}.json"))
    }

    /// The folder that has an empty file for each bead that is claimed, or that could not be begun.
    pub fn active_dir(&self) -> PathBuf {
        self.home.join("active")
    }
}

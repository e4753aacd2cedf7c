//! Reading `grid.toml`.

use anyhow::{Result, bail};
use grid_model::settings::{FILE_NAME, Settings};
use grid_model::{Code, Problem};

use crate::own_files::RootCheckout;

/// Hands a step the text of its caller's settings, in case the file has been broken since.
/// Settings may hold credentials, so no copy goes on the disk.
pub(crate) const LAST_GOOD_VARIABLE: &str = "GRID_LAST_GOOD_SETTINGS";
/// Longer settings are not handed on, since Linux takes no variable of more than 128 KiB.
pub(crate) const LAST_GOOD_BYTES: usize = 64 << 10;

/// Settings with the overrides applied, and the text that they were read from.
pub(crate) struct LoadedSettings {
    pub(crate) source: String,
    pub(crate) settings: Settings,
}

impl LoadedSettings {
    /// Reads the file in `root`. A missing file gives the defaults.
    pub(crate) fn load(root: &RootCheckout, overrides: &[String]) -> Result<Self> {
        let path = root.repository.root.join(FILE_NAME);
        let source = root.read(FILE_NAME.as_ref()).map_err(unreadable)?.unwrap_or_default();
        let settings = Settings::parse(&path.display().to_string(), &source, overrides)?;
        Ok(Self { source, settings })
    }

    /// Reads the file of a station whose beads are being dispatched. There, a file that owns no
    /// prefix is half written or gone, and nobody has chosen the defaults that it would give.
    pub(crate) fn reload(root: &RootCheckout, overrides: &[String]) -> Result<Self> {
        let file = Self::load(root, overrides)?;
        if file.settings.substation.is_empty() {
            let path = root.repository.root.join(FILE_NAME);
            bail!(
                Code::BadSettings.error(format!("{} is gone, or owns no prefix", path.display()))
            );
        }
        Ok(file)
    }

    /// Like [`reload`](Self::reload), but uses the text `last_good` if that fails.
    pub(crate) fn reload_or(
        root: &RootCheckout,
        overrides: &[String],
        last_good: String,
    ) -> Result<Self> {
        if let Ok(file) = Self::reload(root, overrides) {
            return Ok(file);
        }
        let settings = Settings::parse(FILE_NAME, &last_good, overrides)?;
        Ok(Self { source: last_good, settings })
    }
}

fn unreadable(error: anyhow::Error) -> Problem {
    let problem = Problem::of(&error);
    if problem.code == Code::Io { Problem { code: Code::BadSettings, ..problem } } else { problem }
}

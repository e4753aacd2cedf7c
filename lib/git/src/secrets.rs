//! The secrets that grid itself has given to a worktree.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;
use grid_station::Place;
use grid_sys::secrets::{Fingerprint, KnownSecrets, Secrets, secrets_in_settings};
use grid_sys::{Env, store};

use crate::local_files::has_dependency_name;
use crate::marker::{Marker, marker_path};
use crate::repo::Repo;
use crate::tree::Tree;

/// A larger copy is data, and no file of settings.
const MOST_SETTINGS_BYTES: u64 = 256 << 10;

/// Lets a landing know the secrets in an agent's environment, even if its own has none of them.
pub fn note_passed_secrets(place: &Place, env: &Env) -> Result<()> {
    let passed: Vec<_> = env.secrets().iter().map(|secret| Fingerprint::of(secret)).collect();
    let Some(path) = marker_path(place) else { return Ok(()) };
    if let Some(mut marker) = store::read::<Marker>(&path)?
        && passed.iter().any(|secret| !marker.passed_secrets.contains(secret))
    {
        marker.passed_secrets.extend(passed);
        store::write(&path, &marker)?;
    }
    Ok(())
}

impl Tree<'_> {
    /// A search for these secrets, for those in grid's own environment, and for the well-known forms.
    pub(crate) fn secrets(&self) -> Result<Secrets> {
        self.repo.secrets_with(&self.place, &self.marker.passed_secrets, &self.marker.copies)
    }
}

impl Repo<'_> {
    /// The same for a place whose worktree may have been reaped.
    pub fn secrets_at(&self, place: &Place) -> Result<Secrets> {
        if let Some(path) = marker_path(place)
            && let Some(marker) = store::read::<Marker>(&path)?
        {
            return self.secrets_with(place, &marker.passed_secrets, &marker.copies);
        }
        let mut copies = BTreeSet::new();
        if let Some(patterns) = self.include_patterns()? {
            let included = self.included_files(&patterns)?;
            copies.extend(included.iter().map(|path| path.to_string_lossy().into_owned()));
        }
        self.secrets_with(place, [], &copies)
    }

    fn secrets_with<'f>(
        &self,
        place: &Place,
        passed_secrets: impl IntoIterator<Item = &'f Fingerprint>,
        copies: &BTreeSet<String>,
    ) -> Result<Secrets> {
        let station = self.station;
        let mut known = KnownSecrets::default();
        let mut in_env = station.env.secrets();
        // What the settings pass on is known to be in the agent's reach, so a short value counts too.
        let mut passed = Env::default();
        passed.pass(&station.env, station.settings.agent.pass_env.iter().map(String::as_str));
        station.apply_env_settings(&mut passed);
        in_env.extend(passed.secrets());
        for (name, value) in passed.iter() {
            in_env.extend(secrets_in_settings(&format!("{}={}", name.display(), value.display())));
        }
        for secret in in_env {
            known.add_value(&secret, "the environment");
        }
        for fingerprint in passed_secrets {
            known.add_fingerprint(fingerprint);
        }
        for name in copies {
            if Path::new(name).ancestors().any(has_dependency_name) {
                continue;
            }
            // The agent may have changed or deleted its copy, and a person the original.
            for top in [self.root(), &place.path] {
                for secret in secrets_in_settings(&settings_text(&top.join(name))) {
                    known.add_value(&secret, name);
                }
            }
        }
        known.build()
    }
}

/// The text of a file that could be settings. Any other file gives an empty one.
fn settings_text(path: &Path) -> String {
    if fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= MOST_SETTINGS_BYTES) {
        store::read_text(path).unwrap_or_default()
    } else {
        String::new()
    }
}

//! Finding a station's substations, and the place of each bead in them.

use std::path::Path;

use anyhow::{Context, Result, bail};
use grid_model::{Bead, Code};
use grid_sys::store;

use crate::place::{Place, Substation};
use crate::repository::Repository;
use crate::station::Station;

/// The substation of an id that has no hyphen.
const NO_PREFIX: &str = "default";

impl Station {
    /// The substation of that name. One that is not configured uses the station's own checkout.
    pub fn substation(&self, name: &str) -> Result<Substation> {
        let configured = self.settings.substation.iter().find(|table| *table.name == *name);
        let repository = match configured.and_then(|table| table.root.as_ref()) {
            Some(root) => self.substation_repository(name, root)?,
            None => self.repository.clone(),
        };
        let mut other_folders = self.worktrees_folders(&repository);
        let worktrees = other_folders.remove(0);
        if repository.root.starts_with(&worktrees) {
            bail!(
                Code::BadSettings
                    .error("worktree.dir holds the root checkout")
                    .hint("give the worktrees a folder of their own")
            );
        }
        // An id that nobody owns is worked on from the base that is set for the station's checkout.
        let table = configured.or_else(|| self.settings.substation_of_own_checkout());
        let base = table.and_then(|table| table.base.as_deref()).map(String::from);
        let remote = table.and_then(|table| table.remote.as_deref()).map(String::from);
        Ok(Substation { name: name.into(), repository, base, remote, worktrees, other_folders })
    }

    fn substation_repository(&self, name: &str, root: &Path) -> Result<Repository> {
        let root = self.repository.root.join(root);
        let repository =
            Repository::around(&root).with_context(|| format!("the root of substation {name}"))?;
        if !root.join(".git").exists() {
            bail!(Code::BadSettings.error(format!(
                "{}, the root of substation {name}, is not the top of a checkout",
                root.display()
            )));
        }
        Ok(repository)
    }

    /// The names of the configured substations or, if there are none, one for the clone itself.
    pub fn substation_names(&self) -> Vec<String> {
        let names: Vec<_> =
            self.settings.substation.iter().map(|table| table.name.to_string()).collect();
        if names.is_empty() { vec![NO_PREFIX.into()] } else { names }
    }

    pub fn substations(&self) -> Result<Vec<Substation>> {
        self.substation_names().iter().map(|name| self.substation(name)).collect()
    }

    /// Where a bead's worktree is, or would be made.
    pub fn place(&self, bead: &Bead) -> Result<Place> {
        let id = bead.id()?;
        let name = match self.settings.owner(bead) {
            Some(owner) => &owner.name,
            None => id.as_str().rsplit_once('-').map_or(NO_PREFIX, |(prefix, _)| prefix),
        };
        let expected = self.substation(name)?.place(id.clone());
        if store::exists(&expected.path)? {
            return Ok(expected);
        }
        // The worktree may be under another substation: a bead that is given by its id alone has no
        // `rig`, and the settings may have changed since the worktree was made.
        for substation in self.substations_on_disk()? {
            if substation.has_worktree_of(&id) {
                return Ok(substation.place(id));
            }
        }
        Ok(expected)
    }

    /// Every entry of the worktrees folders that is named like a bead.
    pub fn places(&self) -> Result<Vec<Place>> {
        let mut places = Vec::new();
        for substation in self.substations_on_disk()? {
            for name in store::names(&substation.worktrees.join(&substation.name))? {
                if let Ok(id) = name.parse() {
                    places.push(substation.place(id));
                }
            }
        }
        Ok(places)
    }

    /// The configured substations, and any others that have worktrees, each once for every folder of
    /// worktrees.
    fn substations_on_disk(&self) -> Result<Vec<Substation>> {
        let mut names = Vec::new();
        for substation in self.substation(NO_PREFIX)?.in_each_folder() {
            names.extend(store::names(&substation.worktrees)?);
        }
        names.extend(self.settings.substation.iter().map(|table| table.name.to_string()));
        names.sort();
        names.dedup();
        // A root that has gone missing must not stop work on the others.
        let substations = names.iter().filter_map(|name| self.substation(name).ok());
        Ok(substations.flat_map(|substation| substation.in_each_folder()).collect())
    }
}

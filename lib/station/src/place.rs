//! Who owns a bead, where its worktree belongs, and who is at work there.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use grid_model::report::Worktree;
use grid_model::{Bead, BeadId, Code, Problem};
use grid_model::{Job, settings};
use grid_sys::process::Mark;
use grid_sys::{Lock, store};

use crate::{Repository, Station};

/// The substation of an id that has no hyphen.
const NO_PREFIX: &str = "default";

/// A bead id prefix, with the root checkout where its work is done.
#[derive(Clone, Debug)]
pub struct Substation {
    pub name: String,
    pub repository: Repository,
    pub base: Option<String>,
    pub remote: Option<String>,
    /// The worktrees folder, with links resolved. It holds a folder for each substation.
    pub worktrees: PathBuf,
}

impl Substation {
    /// A name for its repository, since several may keep their worktrees in one folder.
    pub fn repository_key(&self) -> String {
        let common = &self.repository.common;
        let from_here = common
            .strip_prefix(&self.repository.root)
            .ok()
            .filter(|_| self.worktrees.starts_with(&self.repository.root));
        let digest =
            grid_model::text::digest(from_here.unwrap_or(common).as_os_str().as_encoded_bytes());
        grid_model::text::head(&digest.unwrap_or_default(), 8).into()
    }

    pub fn place(&self, bead: BeadId) -> Place {
        let path = self.worktrees.join(&self.name).join(bead.as_str());
        Place { branch: bead.branch(), bead, substation: self.clone(), path }
    }
}

impl Station {
    /// The substation of that name. One that is not configured uses the station's own checkout.
    pub fn substation(&self, name: &str) -> Result<Substation> {
        let configured = self.settings.substation.iter().find(|one| *one.name == *name);
        let repository = match configured.and_then(|one| one.root.as_ref()) {
            None => self.repository.clone(),
            Some(root) => {
                let root = self.repository.root.join(root);
                let found = Repository::around(&root)
                    .with_context(|| format!("the root of substation {name}"))?;
                if !root.join(".git").exists() {
                    bail!(Code::BadSettings.error(format!(
                        "{}, the root of substation {name}, is not the top of a checkout",
                        root.display()
                    )));
                }
                found
            }
        };
        let worktrees = resolved(&repository.root.join(&self.settings.worktree.dir));
        if repository.root.starts_with(&worktrees) {
            bail!(
                Code::BadSettings
                    .error("worktree.dir holds the root checkout")
                    .hint("give the worktrees a folder of their own")
            );
        }
        // With one substation, ids that it does not own are still worked on from its base.
        let model = configured.or_else(|| {
            self.settings
                .substation
                .iter()
                .find(|one| one.root.as_ref().is_none_or(|root| root == Path::new(".")))
        });
        let text = |name: &Option<settings::RefName>| name.as_deref().map(String::from);
        let (base, remote) = model.map_or((None, None), |one| (text(&one.base), text(&one.remote)));
        Ok(Substation { name: name.into(), repository, base, remote, worktrees })
    }

    /// The names of the configured substations or, with no settings, one for the clone itself.
    pub fn substation_names(&self) -> Vec<String> {
        let names: Vec<_> =
            self.settings.substation.iter().map(|one| one.name.to_string()).collect();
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
        let place = self.substation(name)?.place(id.clone());
        if store::exists(&place.path)? {
            return Ok(place);
        }
        // An id alone does not show a `rig`, and the settings may have changed since.
        let mut others =
            self.substations_on_disk()?.into_iter().map(|other| other.place(id.clone()));
        Ok(others.find(|other| other.path.exists()).unwrap_or(place))
    }

    /// Every entry of the worktrees folders that is named like a bead.
    pub fn places(&self) -> Result<Vec<Place>> {
        let mut places = Vec::new();
        for substation in self.substations_on_disk()? {
            let names = store::names(&substation.worktrees.join(&substation.name))?;
            places.extend(
                names.iter().filter_map(|name| name.parse().ok()).map(|id| substation.place(id)),
            );
        }
        Ok(places)
    }

    fn substations_on_disk(&self) -> Result<Vec<Substation>> {
        let configured = self.settings.substation.iter().map(|one| one.name.to_string());
        let mut names: Vec<_> =
            configured.chain(store::names(&self.substation(NO_PREFIX)?.worktrees)?).collect();
        names.sort();
        names.dedup();
        // A root that has gone missing must not stop work on the others.
        Ok(names.iter().filter_map(|name| self.substation(name).ok()).collect())
    }
}

/// Resolves links and `..` in as much of the path as exists.
pub fn resolved(path: &Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    let mut parts = path.components();
    let Some(last) = parts.next_back() else { return PathBuf::new() };
    let mut real = resolved(parts.as_path());
    match last {
        Component::ParentDir => drop(real.pop()),
        last => real.push(last),
    }
    real
}

/// The path and branch that belong to a bead, whether or not they exist.
#[derive(Clone, Debug)]
pub struct Place {
    pub bead: BeadId,
    pub substation: Substation,
    pub path: PathBuf,
    pub branch: String,
}

/// Whether an agent is at work in a worktree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occupancy {
    Vacant,
    Supervised,
    /// Processes of an attempt have outlived their supervisor.
    Orphaned,
}

impl Place {
    pub fn parent(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The lock that a tool holds while it makes, starts, lands or removes this worktree.
    pub fn step_lock(&self) -> PathBuf {
        self.substation.repository.state().join(format!("locks/{}.step", self.bead))
    }

    /// The lock that a supervisor holds. Its note is the attempt's [`Mark`] until all of the
    /// attempt's processes are known to be gone.
    pub fn agent_lock(&self) -> PathBuf {
        self.step_lock().with_extension("agent")
    }

    /// Waits for other steps on this worktree. A nested call does not: the step may be its caller.
    pub fn begin_step(&self, station: &Station) -> Result<Lock> {
        let patience =
            if station.is_nested() { Duration::ZERO } else { station.settings.git.timeout.0 };
        Ok(Lock::take_within(&self.step_lock(), patience)?.ok_or_else(|| self.busy())?)
    }

    /// Sets the job's `worktree`, keeping its fields that grid does not know.
    pub fn set_worktree(&self, job: &mut Job, worktree: Worktree) -> Result<(), Problem> {
        self.ensure_named_by(job)?;
        let more = job.get::<Worktree>()?.map(|old| old.more).unwrap_or_default();
        job.set(&Worktree { more, ..worktree });
        Ok(())
    }

    /// Refuses a job that names another worktree than its bead's. The path in a job is never used.
    pub fn ensure_named_by(&self, job: &Job) -> Result<(), Problem> {
        let named = job.get::<Worktree>()?.unwrap_or_default().path;
        if named.as_os_str().is_empty() || named == self.path || resolved(&named) == self.path {
            return Ok(());
        }
        Err(Code::OutOfScope
            .error(format!(
                "the job names {}, but the worktree of {} is {}",
                named.display(),
                self.bead,
                self.path.display()
            ))
            .hint("grid acts only on a bead's own folder under the worktrees folder"))
    }

    pub fn busy(&self) -> Problem {
        Code::Busy
            .error(format!("another grid tool is working on {}", self.bead))
            .hint("try again when it has finished")
    }

    pub fn occupancy(&self) -> Result<Occupancy> {
        if Lock::is_held(&self.agent_lock())? {
            return Ok(Occupancy::Supervised);
        }
        match self.last_mark()? {
            Some(mark) if mark.has_open_job()? => Ok(Occupancy::Supervised),
            Some(mark) if !mark.processes()?.is_empty() => Ok(Occupancy::Orphaned),
            _ => Ok(Occupancy::Vacant),
        }
    }

    /// The mark of an attempt that was not seen to its end.
    pub(crate) fn last_mark(&self) -> Result<Option<Mark>> {
        Mark::in_lock(&self.agent_lock())
    }

    /// Refuses while any process of an agent is alive here.
    pub fn ensure_vacant(&self) -> Result<()> {
        if self.occupancy()? != Occupancy::Vacant {
            let bead = &self.bead;
            bail!(Code::AgentRunning.error(format!("an agent is still running for {bead}")).hint(
                format!(
                    "wait with `grid-spawn wait {bead}`, or end it with `grid-spawn stop {bead}`"
                )
            ));
        }
        Ok(())
    }
}

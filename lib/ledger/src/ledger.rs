//! Choosing the station's store, reading beads, and telling whose they are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Bead, BeadId, Code, Problem};
use grid_station::Station;
use grid_sys::Lock;

use crate::bd::Bd;
use crate::builtin::Builtin;
use crate::held::HeldBeads;
use crate::store::Store;

pub struct Ledger<'a> {
    pub(crate) station: &'a Station,
    /// Any module may read from the store. Only `door` writes beads to it.
    pub(crate) store: Box<dyn Store + 'a>,
    pub(crate) held: HeldBeads,
}

impl<'a> Ledger<'a> {
    /// Picks the station's store. Nothing is read or made yet.
    pub fn of(station: &'a Station) -> Self {
        let store: Box<dyn Store> = match station.bd_workspace() {
            Some(workspace) => Box::new(Bd::new(station, workspace)),
            None => Box::new(Builtin::new(&station.home)),
        };
        Self { station, store, held: HeldBeads::default() }
    }

    /// Locks some beads and reads them in one call. Until the ledger is dropped, no other grid tool
    /// writes them, and they are not read again.
    pub fn holding(station: &'a Station, ids: &[&BeadId]) -> Result<Self> {
        let ledger = Self::of(station);
        // Every tool takes the locks in the same order, so no two wait for each other.
        let ids = BTreeSet::from_iter(ids);
        let locks = ids.iter().map(|id| ledger.lock(id)).collect::<Result<Vec<_>>>()?;
        let ids: Vec<&str> = ids.iter().map(|id| id.as_str()).collect();
        let found = ledger.store.get(&ids)?;
        for (id, lock) in ids.into_iter().zip(locks) {
            let copy = found.iter().find(|bead| bead.text("id") == id).cloned();
            ledger.held.hold(id, lock, copy);
        }
        Ok(ledger)
    }

    /// Keeps the built-in ledger's file open, which spares every other reader making its log anew.
    pub fn keep_open(self) -> Self {
        let _ = self.store.get(&[]);
        self
    }

    /// Whether the station keeps beads at all. The git and process tools work without.
    pub fn exists(&self) -> bool {
        self.station.bd_workspace().is_some() || Builtin::path_in(&self.station.home).exists()
    }

    /// Says what the store is, after checking that grid can work with it.
    pub fn check(&self) -> Result<String> {
        self.store.check()
    }

    /// Registers grid's types of bead beside the user's own.
    pub fn prepare(&self) -> Result<()> {
        self.store.prepare()
    }

    /// The prefix that the store gives new beads, if it has one.
    pub fn prefix(&self) -> Result<Option<String>> {
        self.store.prefix()
    }

    /// Those of the beads that exist, in as few calls as the store allows.
    pub fn get_all(&self, ids: &[&str]) -> Result<Vec<Bead>> {
        let (held, others): (Vec<&str>, Vec<&str>) =
            ids.iter().partition(|id| self.held.contains(id));
        let mut found = self.store.get(&others)?;
        found.extend(held.into_iter().filter_map(|id| self.held.copy(id)));
        Ok(found)
    }

    pub fn get(&self, id: &BeadId) -> Result<Option<Bead>> {
        Ok(self.get_all(&[id.as_str()])?.pop())
    }

    pub fn require(&self, id: &BeadId) -> Result<Bead> {
        let Some(bead) = self.get(id)? else {
            bail!(
                Code::BeadNotFound
                    .error(format!("the ledger has no bead {id}"))
                    .hint("ids must match in full")
            );
        };
        Ok(bead)
    }

    /// Reads a bead from the store, even if it is held.
    pub(crate) fn read_back(&self, id: &BeadId) -> Result<Option<Bead>> {
        let found = self.store.get(&[id.as_str()])?.pop();
        self.held.replace_copy(id.as_str(), found.clone());
        Ok(found)
    }

    pub fn export(&self, mut each: impl FnMut(Bead) -> Result<()>) -> Result<()> {
        self.store.export(&mut each)
    }

    /// Refuses a bead that is not this station's to write.
    pub fn ensure_owned(&self, bead: &Bead) -> Result<(), Problem> {
        self.owner(bead)?;
        Ok(())
    }

    /// The name of the substation that owns the bead.
    pub(crate) fn owner(&self, bead: &Bead) -> Result<&str, Problem> {
        let id = bead.id()?;
        let settings = &self.station.settings;
        if let Some(owner) = settings.owner(bead) {
            return Ok(&owner.name);
        }
        let names: Vec<_> = settings.substation.iter().map(|one| &*one.name).collect();
        let hint = if names.is_empty() {
            "no prefix is owned yet: run `grid init --prefix NAME`".into()
        } else if settings.ledger.strict {
            "ledger.strict needs both the id's prefix and metadata.rig".into()
        } else {
            format!("the owned prefixes are: {}", names.join(", "))
        };
        Err(Code::NotOwned.error(format!("this station does not own {id}")).hint(hint))
    }

    /// Takes a bead's lock. bd merges metadata outside its transaction, so the writers of one bead
    /// must take turns.
    pub(crate) fn lock(&self, id: &BeadId) -> Result<Lock> {
        let path = self.station.repository.state().join(format!("locks/{id}.ledger"));
        self.take_lock(&path, id.as_str())
    }

    /// Takes the lock under which people and scripts add beads. An import holds it throughout.
    pub(crate) fn lock_new_ids(&self) -> Result<Lock> {
        self.take_lock(&self.new_ids_lock(), "new beads")
    }

    /// Waits for an import that is under way, which may not have written all prerequisites yet. The
    /// caller holds no bead's lock, since the import may need that.
    pub fn await_import(&self) -> Result<()> {
        if Lock::is_held(&self.new_ids_lock())? {
            self.lock_new_ids()?;
        }
        Ok(())
    }

    fn new_ids_lock(&self) -> PathBuf {
        self.station.repository.state().join("locks/new-ids")
    }

    fn take_lock(&self, path: &Path, subject: &str) -> Result<Lock> {
        // A nested tool does not wait, since the lock's holder may be the tool that waits for it.
        let timeout = if self.station.is_nested() {
            Duration::ZERO
        } else {
            4 * self.station.settings.ledger.timeout.0
        };
        let Some(lock) = Lock::take_within(path, timeout)? else {
            bail!(Code::Busy.error(format!("another grid tool is writing {subject}")));
        };
        Ok(lock)
    }
}

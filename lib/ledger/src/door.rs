//! The one door to the ledger. Every write reads the bead again, under its lock, and is refused
//! unless this station owns it.

use std::io::{BufWriter, Write};

use anyhow::{Result, bail};
use grid_core::{Bead, BeadId, Code, Lock, Problem, Station, store};

use crate::bd::Bd;
use crate::builtin::Builtin;
use crate::{Change, Draft, Store};

/// bd's limit, kept for both stores so that any bead can move from one to the other.
const MAX_TITLE_BYTES: usize = 500;
const IMPORT_CHUNK: usize = 200;

pub struct Ledger<'a> {
    pub(crate) station: &'a Station,
    store: Box<dyn Store + 'a>,
}

impl<'a> Ledger<'a> {
    /// Picks the station's store. Nothing is read or made yet.
    pub fn of(station: &'a Station) -> Self {
        let store: Box<dyn Store> = match station.bd_workspace() {
            Some(workspace) => Box::new(Bd::new(station, workspace)),
            None => Box::new(Builtin::new(&station.home)),
        };
        Self { station, store }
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

    pub fn get(&self, id: &BeadId) -> Result<Option<Bead>> {
        Ok(self.store.get(&[id.as_str()])?.pop())
    }

    pub fn require(&self, id: &BeadId) -> Result<Bead> {
        let missing = || {
            Code::BeadNotFound
                .error(format!("the ledger has no bead {id}"))
                .hint("ids must match in full")
        };
        Ok(self.get(id)?.ok_or_else(missing)?)
    }

    pub fn export(&self, mut each: impl FnMut(Bead) -> Result<()>) -> Result<()> {
        self.store.export(&mut each)
    }

    pub(crate) fn unblocked(&self) -> Result<Vec<Bead>> {
        self.store.ready()
    }

    /// Makes a bead under an id that is free.
    pub fn create(&self, id: &BeadId, draft: Draft) -> Result<Bead> {
        let bead = draft.into_bead(id);
        self.insert(&bead)?;
        if bead.prerequisites().next().is_none() {
            return Ok(bead);
        }
        // bd only warns when it fails to add a dependency, and the bead would start too early.
        let stored = self.require(id)?;
        if let Some(lost) =
            bead.prerequisites().find(|wanted| stored.prerequisites().all(|got| got != *wanted))
        {
            self.delete(id)?;
            bail!(
                Code::LedgerFailed
                    .error(format!("the ledger did not keep the dependency on {lost}"))
            );
        }
        Ok(stored)
    }

    pub(crate) fn insert(&self, bead: &Bead) -> Result<()> {
        let id = bead.id()?;
        self.ensure_owned(bead)?;
        check_title(bead)?;
        let _lock = self.lock(&id)?;
        let wanted: Vec<_> = bead.prerequisites().chain([id.as_str()]).collect();
        let found = self.store.get(&wanted)?;
        let exists = |id: &str| found.iter().any(|bead| bead.text("id") == id);
        // Older bd would overwrite it without a word.
        if exists(id.as_str()) {
            bail!(Code::BeadExists.error(format!("the ledger already has a bead {id}")));
        }
        if let Some(missing) = bead.prerequisites().find(|id| !exists(id)) {
            bail!(
                Code::BeadNotFound.error(format!("the ledger has no bead {missing} to wait for"))
            );
        }
        self.store.create(bead)
    }

    /// Changes a bead as `decide` says on seeing it, and gives the result. A change that changes
    /// nothing is not written.
    pub(crate) fn edit(
        &self,
        id: &BeadId,
        decide: impl FnOnce(&Bead) -> Result<Change>,
    ) -> Result<Bead> {
        let (_lock, seen) = self.enter(id)?;
        let change = decide(&seen)?;
        let changed = change.apply(&seen);
        if changed.text("title") != seen.text("title") {
            check_title(&changed)?;
        }
        if changed != seen {
            self.store.update(&seen, &change)?;
        }
        Ok(changed)
    }

    /// Changes a bead, if each field in `expected` has the given value.
    pub fn update(&self, id: &BeadId, change: &Change, expected: &[(&str, &str)]) -> Result<Bead> {
        self.edit(id, |seen| {
            if let Some((field, value)) =
                expected.iter().find(|(field, value)| seen.text(field) != *value)
            {
                bail!(Code::GuardMismatch.error(format!(
                    "the {field} of {id} is {:?}, not {value:?}",
                    seen.text(field)
                )));
            }
            if seen.issue_type() == "session"
                && change.apply(seen).meta("state") != seen.meta("state")
            {
                bail!(
                    Code::InvalidTransition
                        .error("a session's state moves only by the state table")
                        .hint("use --transition")
                );
            }
            Ok(change.clone())
        })
    }

    /// Closes a bead. One that is closed keeps its first reason.
    pub(crate) fn shut(&self, id: &BeadId, reason: &str) -> Result<()> {
        let (_lock, seen) = self.enter(id)?;
        if seen.is_closed() { Ok(()) } else { self.store.close(&seen, reason) }
    }

    /// Deletes a bead, and gives it as it was.
    pub fn delete(&self, id: &BeadId) -> Result<Bead> {
        let (_lock, seen) = self.enter(id)?;
        self.store.delete(id.as_str())?;
        Ok(seen)
    }

    /// Adds or replaces beads, and counts them. Those that are not ours go to `refuse` instead.
    pub fn import(
        &self,
        beads: impl Iterator<Item = Bead>,
        mut refuse: impl FnMut(&Bead, Problem) -> Result<()>,
    ) -> Result<usize> {
        store::make_dir(&self.station.home)?;
        // All go in at once, since bd drops a dependency on a bead that it has not seen yet.
        let spool = tempfile::NamedTempFile::new_in(&self.station.home)?;
        let (mut writer, mut beads, mut count) =
            (BufWriter::new(spool.as_file()), beads.peekable(), 0);
        while beads.peek().is_some() {
            let chunk: Vec<_> = beads.by_ref().take(IMPORT_CHUNK).collect();
            // Where the id alone does not make a bead ours, the one it replaces may be another's.
            let ids = chunk.iter().filter(|bead| bead.id().is_ok()).map(|bead| bead.text("id"));
            let doubtful: Vec<_> =
                ids.filter(|id| self.ensure_owned(&Bead::named(id)).is_err()).collect();
            let replaced = self.store.get(&doubtful)?;
            for bead in &chunk {
                let old = replaced.iter().filter(|old| old.text("id") == bead.text("id"));
                match old.chain([bead]).try_for_each(|bead| self.ensure_owned(bead)) {
                    Ok(()) => {
                        writeln!(writer, "{}", serde_json::to_string(bead)?)?;
                        count += 1;
                    }
                    Err(problem) => refuse(bead, problem)?,
                }
            }
        }
        writer.flush()?;
        if count > 0 {
            self.store.import(spool.path())?;
        }
        Ok(count)
    }

    fn enter(&self, id: &BeadId) -> Result<(Lock, Bead)> {
        let lock = self.lock(id)?;
        let seen = self.require(id)?;
        self.ensure_owned(&seen)?;
        Ok((lock, seen))
    }

    /// bd merges metadata outside its transaction, so writers of one bead must take turns.
    fn lock(&self, id: &BeadId) -> Result<Lock> {
        let path = self.station.repository.state().join(format!("locks/{id}.ledger"));
        let patience =
            if self.station.is_nested() { 0 } else { 4 } * self.station.settings.ledger.timeout.0;
        let busy = || Code::Busy.error(format!("another grid tool is writing {id}"));
        Ok(Lock::take_within(&path, patience)?.ok_or_else(busy)?)
    }

    /// The name of the substation that owns the bead.
    pub(crate) fn owner(&self, bead: &Bead) -> Result<&str, Problem> {
        let (id, settings) = (bead.id()?, &self.station.settings);
        let names: Vec<_> = settings.substation.iter().map(|one| &*one.name).collect();
        let hint = match &names[..] {
            [] => "no prefix is owned yet: run `grid init --prefix NAME`".into(),
            _ if settings.ledger.strict => {
                "ledger.strict needs both the id's prefix and metadata.rig".into()
            }
            names => format!("the owned prefixes are: {}", names.join(", ")),
        };
        let owner = settings.owner(bead).map(|owner| &*owner.name);
        owner.ok_or_else(|| {
            Code::NotOwned.error(format!("this station does not own {id}")).hint(hint)
        })
    }

    fn ensure_owned(&self, bead: &Bead) -> Result<(), Problem> {
        self.owner(bead).map(drop)
    }
}

fn check_title(bead: &Bead) -> Result<(), Problem> {
    let title = bead.text("title");
    if title.trim().is_empty() || title.len() > MAX_TITLE_BYTES {
        return Err(Code::BadUsage
            .error(format!("a title has 1 to {MAX_TITLE_BYTES} bytes and is not blank")));
    }
    Ok(())
}

//! The one door to the ledger. Every write reads the bead again, under its lock, and is refused
//! unless this station owns it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{BufWriter, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use grid_model::{Bead, BeadId, Code, Problem};
use grid_station::Station;
use grid_sys::{Lock, store};

use crate::bd::Bd;
use crate::builtin::Builtin;
use crate::session::ensure_session;
use crate::state::CLOSE;
use crate::{Change, CloseCause, Draft, Store, Transition};

// bd's limits, kept for both stores so that any bead can move from one to the other.
const MAX_TITLE_BYTES: usize = 500;
const MAX_LABEL_CHARS: usize = 255;

const IMPORT_CHUNK: usize = 200;

pub struct Ledger<'a> {
    pub(crate) station: &'a Station,
    store: Box<dyn Store + 'a>,
    /// The beads whose locks are kept, as they were last read or written.
    held: Mutex<HashMap<String, (Lock, Option<Bead>)>>,
}

impl<'a> Ledger<'a> {
    /// Picks the station's store. Nothing is read or made yet.
    pub fn of(station: &'a Station) -> Self {
        let store: Box<dyn Store> = match station.bd_workspace() {
            Some(workspace) => Box::new(Bd::new(station, workspace)),
            None => Box::new(Builtin::new(&station.home)),
        };
        Self { station, store, held: Mutex::default() }
    }

    /// Locks some beads and reads them in one call. Until it is dropped, no other grid tool writes
    /// them, and they are not read again.
    pub fn holding(station: &'a Station, ids: &[&BeadId]) -> Result<Self> {
        let (ledger, ids) = (Self::of(station), BTreeSet::from_iter(ids));
        let locks = ids.iter().map(|id| ledger.lock(id)).collect::<Result<Vec<_>>>()?;
        let found = ledger.store.get(&ids.iter().map(|id| id.as_str()).collect::<Vec<_>>())?;
        for (id, lock) in ids.into_iter().zip(locks.into_iter().flatten()) {
            let bead = found.iter().find(|bead| bead.text("id") == id.as_str()).cloned();
            ledger.held().insert(id.to_string(), (lock, bead));
        }
        Ok(ledger)
    }

    fn held(&self) -> MutexGuard<'_, HashMap<String, (Lock, Option<Bead>)>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does a write, after which the beads are as given. If it fails, only the store can tell.
    fn write(
        &self,
        after: Vec<(&str, Option<Bead>)>,
        write: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (result, mut held) = (write(), self.held());
        for (id, bead) in after {
            if let Some((lock, _)) = held.remove(id).filter(|_| result.is_ok()) {
                held.insert(id.into(), (lock, bead));
            }
        }
        result
    }

    /// Those of the beads that exist, in as few calls as the store allows.
    pub fn get_all(&self, ids: &[&str]) -> Result<Vec<Bead>> {
        let held = self.held();
        let (known, rest): (Vec<&str>, Vec<_>) = ids.iter().partition(|id| held.contains_key(**id));
        let mut found = self.store.get(&rest)?;
        found.extend(known.iter().filter_map(|id| held[*id].1.clone()));
        Ok(found)
    }

    /// Reads a bead from the store, even if it is held.
    pub(crate) fn read_back(&self, id: &BeadId) -> Result<Option<Bead>> {
        let found = self.store.get(&[id.as_str()])?.pop();
        self.write(vec![(id.as_str(), found.clone())], || Ok(())).map(|()| found)
    }

    /// Keeps the built-in ledger's file open, which spares every other reader making its log anew.
    pub fn keep_open(self) -> Self {
        let _ = self.store.get(&[]);
        self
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
        Ok(self.get_all(&[id.as_str()])?.pop())
    }

    pub fn require(&self, id: &BeadId) -> Result<Bead> {
        let missing = || {
            Code::BeadNotFound
                .error(format!("the ledger has no bead {id}"))
                .hint("ids must match in full")
        };
        Ok(self.get(id)?.ok_or_else(missing)?)
    }

    /// The parents of these beads, and theirs, by id.
    pub fn ancestors(&self, beads: &[Bead]) -> Result<HashMap<String, Bead>> {
        let parents = |beads: &[Bead]| -> BTreeSet<String> {
            beads
                .iter()
                .flat_map(|bead| bead.depends_on("parent-child"))
                .map(String::from)
                .collect()
        };
        let (mut found, mut wanted) = (HashMap::new(), parents(beads));
        while !wanted.is_empty() {
            let generation =
                self.store.get(&wanted.iter().map(String::as_str).collect::<Vec<_>>())?;
            wanted = parents(&generation);
            found.extend(generation.into_iter().map(|bead| (bead.text("id").to_owned(), bead)));
            wanted.retain(|id| !found.contains_key(id));
        }
        Ok(found)
    }

    pub fn export(&self, mut each: impl FnMut(Bead) -> Result<()>) -> Result<()> {
        self.store.export(&mut each)
    }

    pub(crate) fn open_gates(&self) -> Result<Vec<Bead>> {
        self.store.gates()
    }

    pub(crate) fn unblocked(&self) -> Result<Vec<Bead>> {
        self.store.ready()
    }

    /// Makes a bead under an id that is free.
    pub fn create(&self, id: &BeadId, mut draft: Draft) -> Result<Bead> {
        check_names(&draft.labels, &draft.metadata)?;
        let settings = &self.station.settings;
        // Without its rig, the new bead would not be a strict station's own.
        if settings.ledger.strict {
            let names = settings.substation.iter().map(|one| &*one.name);
            let rig = names.filter(|name| id.has_prefix(name)).max_by_key(|name| name.len());
            draft.metadata.entry("rig".into()).or_insert(rig.unwrap_or_default().into());
        }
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
        let found = self.get_all(&wanted)?;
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
        self.write(vec![(id.as_str(), Some(bead.clone()))], || self.store.create(bead))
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
            self.write(vec![(id.as_str(), Some(changed.clone()))], || {
                self.store.update(&seen, &change)
            })?;
        }
        Ok(changed)
    }

    /// Changes a bead, and moves it by `command` if it is a session. Nothing is written unless the
    /// move is allowed and each field in `expected` has the given value.
    pub fn update(
        &self,
        id: &BeadId,
        change: &Change,
        command: Option<Transition>,
        expected: &[(&str, &str)],
    ) -> Result<Bead> {
        check_names(&change.add_labels, &change.metadata)?;
        let bead = self.edit(id, |seen| {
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
            let mut change = change.clone();
            if let Some(command) = command {
                ensure_session(seen)?;
                let state = command.apply(seen.meta("state"))?;
                change.metadata.extend((command != CLOSE).then(|| ("state".into(), state.into())));
            }
            Ok(change)
        })?;
        if command == Some(CLOSE) {
            self.close(id, "closed by hand", CloseCause::Other)
        } else {
            Ok(bead)
        }
    }

    /// Closes beads in one call. One that is closed keeps its first reason.
    pub fn shut(&self, ids: &[&BeadId], reason: &str) -> Result<()> {
        let entered = BTreeSet::from_iter(ids)
            .into_iter()
            .map(|id| self.enter(id))
            .collect::<Result<Vec<_>>>()?;
        let open: Vec<_> =
            entered.iter().map(|(_, seen)| seen).filter(|seen| !seen.is_closed()).collect();
        let after = open.iter().map(|seen| (seen.text("id"), Some(crate::closed(seen, reason))));
        if open.is_empty() {
            Ok(())
        } else {
            self.write(after.collect(), || self.store.close(&open, reason))
        }
    }

    /// Deletes a bead, closes the session that this station has for it, and gives it as it was.
    pub fn delete(&self, id: &BeadId) -> Result<Bead> {
        let (_lock, seen) = self.enter(id)?;
        if let Some(session) = self.session_of(&seen)? {
            self.void(&session, "its bead was deleted")?;
        }
        self.write(vec![(id.as_str(), None)], || self.store.delete(id.as_str()))?;
        Ok(seen)
    }

    /// Adds or replaces beads, and counts them. Those that are not ours, or have no fit title, go
    /// to `refuse` instead.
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
                let owned = old.chain([bead]).try_for_each(|bead| self.ensure_owned(bead));
                match owned.and_then(|()| check_title(bead)) {
                    Ok(()) => {
                        writeln!(writer, "{}", serde_json::to_string(&with_defaults(bead))?)?;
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

    fn enter(&self, id: &BeadId) -> Result<(Option<Lock>, Bead)> {
        let lock = self.lock(id)?;
        let seen = self.require(id)?;
        self.ensure_owned(&seen)?;
        Ok((lock, seen))
    }

    /// bd merges metadata outside its transaction, so writers of one bead must take turns.
    /// Gives nothing for a bead that is held already.
    fn lock(&self, id: &BeadId) -> Result<Option<Lock>> {
        if self.held().contains_key(id.as_str()) {
            return Ok(None);
        }
        let path = self.station.repository.state().join(format!("locks/{id}.ledger"));
        let patience =
            if self.station.is_nested() { 0 } else { 4 } * self.station.settings.ledger.timeout.0;
        let busy = || Code::Busy.error(format!("another grid tool is writing {id}"));
        Ok(Some(Lock::take_within(&path, patience)?.ok_or_else(busy)?))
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

    /// Refuses a bead that is not this station's to write.
    pub fn ensure_owned(&self, bead: &Bead) -> Result<(), Problem> {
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

/// bd drops or trims other labels, and can neither find nor remove other keys.
fn check_names(labels: &[String], metadata: &BTreeMap<String, String>) -> Result<(), Problem> {
    let is_label = |label: &str| {
        label == label.trim() && (1..=MAX_LABEL_CHARS).contains(&label.chars().count())
    };
    let is_key = |key: &str| {
        key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'))
    };
    if let Some(label) = labels.iter().find(|label| !is_label(label)) {
        let rule = format!("a label has 1 to {MAX_LABEL_CHARS} characters and no blank at an end");
        return Err(Code::BadUsage.error(format!("{label:?} cannot be a label")).hint(rule));
    }
    if let Some(key) = metadata.keys().find(|key| !is_key(key)) {
        let rule = "a key is made of letters, digits, '_' and '.', and starts with a letter or '_'";
        return Err(Code::BadUsage.error(format!("{key:?} cannot be a key")).hint(rule));
    }
    Ok(())
}

/// bd would take a missing priority for the most urgent.
fn with_defaults(given: &Bead) -> Bead {
    let mut bead = given.clone();
    if bead.text("status").is_empty() {
        bead.set("status", "open");
    }
    bead.0.entry("priority").or_insert(given.priority().into());
    bead.set("issue_type", given.issue_type());
    bead
}

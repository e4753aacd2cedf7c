//! Importing beads. New ones are added all at once, and each of the others is merged under its lock.

mod cycles;
mod merge;

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use grid_model::{Bead, Code, Problem, Severity, bead_fields};

use self::merge::Merge;
use crate::ledger::Ledger;
use crate::validate;

/// A bead of an import, with the line that it starts on.
pub struct ImportedLine {
    pub number: usize,
    pub bead: Bead,
    pub outcome: ImportOutcome,
}

pub enum ImportOutcome {
    /// The ledger has what the line says, apart from what these remarks name.
    Taken(Vec<String>),
    Refused(Problem),
}

impl ImportedLine {
    pub fn new(number: usize, bead: Bead) -> Self {
        Self { number, bead, outcome: ImportOutcome::Taken(Vec::new()) }
    }

    pub fn is_refused(&self) -> bool {
        matches!(self.outcome, ImportOutcome::Refused(_))
    }

    fn id(&self) -> &str {
        self.bead.text("id")
    }

    fn refuse(&mut self, problem: Problem) {
        let code = if problem.code == Code::BadUsage { Code::BadInput } else { problem.code };
        let message = format!("input line {}: {}", self.number, problem.message);
        self.outcome = ImportOutcome::Refused(Problem { code, message, ..problem });
    }
}

type BeadsById = HashMap<String, Bead>;

impl Ledger<'_> {
    /// Adds or changes beads, and sets the outcome of each line.
    pub fn import(&self, lines: &mut [ImportedLine]) -> Result<()> {
        let new_ids = self.lock_new_ids()?;
        let stored = self.beads_named_in(lines)?;
        self.check_lines(lines, &stored)?;
        self.refuse_cycles(lines, &stored)?;
        self.refuse_lost_prerequisites(lines, &stored);

        let mut added = HashSet::new();
        let mut new_beads = Vec::new();
        let mut changes = Vec::new();
        for line in lines.iter_mut().filter(|line| !line.is_refused()) {
            if !stored.contains_key(line.id()) && added.insert(line.id().to_owned()) {
                new_beads.push(with_defaults(&line.bead));
            } else {
                changes.push(line);
            }
        }
        self.insert_all(&new_beads, &new_ids)?;

        let mut unwritten = stored;
        for line in changes {
            match self.merge(&line.bead, unwritten.remove(line.id())) {
                Ok(remarks) => line.outcome = ImportOutcome::Taken(remarks),
                Err(error) if Problem::of(&error).code.severity() == Severity::Failure => {
                    return Err(error.context(format!("input line {}", line.number)));
                }
                Err(error) => line.refuse(Problem::of(&error)),
            }
        }
        remark_on_unknown_fields(lines);
        Ok(())
    }

    /// The stored beads that the lines are about, or depend on.
    fn beads_named_in(&self, lines: &[ImportedLine]) -> Result<BeadsById> {
        let mut ids = HashSet::new();
        for line in lines {
            ids.insert(line.id());
            ids.extend(line.bead.dependencies().map(|dependency| dependency.on));
        }
        ids.retain(|id| Bead::named(id).id().is_ok());
        let found = self.get_all(&Vec::from_iter(ids))?;
        Ok(found.into_iter().map(|bead| (bead.text("id").to_owned(), bead)).collect())
    }

    fn check_lines(&self, lines: &mut [ImportedLine], stored: &BeadsById) -> Result<()> {
        let mut statuses = Vec::from(bead_fields::STATUSES.map(String::from));
        if lines.iter().any(|line| has_unknown_status(&line.bead, &statuses)) {
            statuses.extend(self.store.custom_statuses()?);
        }
        let mut earlier_lines = HashMap::new();
        for line in lines {
            let earlier = earlier_lines.insert(line.id().to_owned(), line.number);
            let mut checked = self.check_bead(&line.bead, stored.get(line.id()));
            if !is_copy(&line.bead) {
                checked = checked.and_then(|()| self.check_words(&line.bead, &statuses));
                // Of two copies the newer wins. Two typed lines are more likely two beads.
                if let Some(earlier) = earlier {
                    checked =
                        checked.and(Err(bad_input(format!("line {earlier} has this id too"))));
                }
            }
            if let Err(problem) = checked {
                line.refuse(problem);
            }
        }
        Ok(())
    }

    fn check_bead(&self, bead: &Bead, stored: Option<&Bead>) -> Result<(), Problem> {
        self.ensure_owned(stored.unwrap_or(bead))?;
        if let Some(flaw) = bead.flaw() {
            return Err(bad_input(flaw));
        }
        if stored.is_none() || bead.fields().contains_key("title") {
            validate::title(bead)?;
        }
        validate::labels(&bead.labels().map(String::from).collect::<Vec<_>>())
    }

    /// Refuses a word that a person typed, and that would mean nothing to grid.
    fn check_words(&self, bead: &Bead, statuses: &[String]) -> Result<(), Problem> {
        if has_unknown_status(bead, statuses) {
            let message = format!("\"status\" cannot be {:?}", bead.text("status"));
            return Err(bad_input(message).hint(format!("it is one of {}", statuses.join(", "))));
        }
        if let Some(edge) = bead.dependencies().find(|it| !bead_fields::is_known_edge_type(it.kind))
        {
            let message = format!("\"dependencies\" has the unknown type {:?}", edge.kind);
            return Err(bad_input(message).hint("a prerequisite has the type \"blocks\""));
        }
        validate::issue_type(bead, &self.station.settings)
    }

    /// Refuses each bead that would start too early, because a bead that it waits for is refused
    /// itself, or is missing from a store that drops such an edge.
    fn refuse_lost_prerequisites(&self, lines: &mut [ImportedLine], stored: &BeadsById) {
        let mut waiting: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, line) in lines.iter().enumerate() {
            for dependency in line.bead.dependencies() {
                if dependency.can_hold_back() && !stored.contains_key(dependency.on) {
                    waiting.entry(dependency.on.into()).or_default().push(index);
                }
            }
        }
        let named: HashSet<_> = lines.iter().map(ImportedLine::id).collect();
        let taken: HashSet<_> =
            lines.iter().filter(|line| !line.is_refused()).map(ImportedLine::id).collect();
        let may_dangle = |id: &str| !named.contains(id) && self.store.keeps_dangling_edges();
        let mut lost: Vec<String> = waiting.keys().cloned().collect();
        lost.retain(|id| !taken.contains(&**id) && !may_dangle(id));

        while let Some(id) = lost.pop() {
            for index in waiting.remove(&id).unwrap_or_default() {
                let line = &mut lines[index];
                if !line.is_refused() {
                    let message = format!("\"dependencies\" names {id}, which the ledger lacks");
                    line.refuse(Code::BeadNotFound.error(message));
                    lost.push(line.id().into());
                }
            }
        }
    }

    /// Merges a line into the bead that has its id, and gives the remarks. `seen` is that bead as it
    /// was a moment ago, which spares a line that changes nothing the lock and the second reading.
    fn merge(&self, line: &Bead, seen: Option<Bead>) -> Result<Vec<String>> {
        if let Some(seen) = seen {
            let merge = Merge::of(line, &seen);
            if !merge.changes(&seen) {
                return Ok(merge.remarks);
            }
        }
        let id = line.id()?;
        let ledger = Self::holding(self.station, &[&id])?;
        let stored = ledger.require(&id)?;
        let Merge { mut change, close_reason, mut remarks } = Merge::of(line, &stored);
        if change.other.contains_key("comments") && !self.store.takes_later_comments() {
            remarks.push("its comments stay as they are; see `bd comments add`".into());
        }
        ledger.ensure_owned(&change.apply(&stored))?;
        ledger.sign_if_agents(&stored, &mut change);
        ledger.modify(&id, |_| Ok(change))?;
        if let Some(reason) = close_reason {
            ledger.close_alone(&id, &reason)?;
        }
        Ok(remarks)
    }
}

/// Names each unknown field of the typed lines once. Whoever writes `"needs"` or `"body"` may expect
/// grid to act on it.
fn remark_on_unknown_fields(lines: &mut [ImportedLine]) {
    let mut named = HashSet::new();
    for line in lines.iter_mut().filter(|line| !is_copy(&line.bead)) {
        let ImportOutcome::Taken(remarks) = &mut line.outcome else { continue };
        for name in line.bead.fields().keys() {
            if bead_fields::is_unknown_name(name) && named.insert(name.clone()) {
                remarks.push(format!("grid does not act on the field {name:?}, in any line"));
            }
        }
    }
}

/// Whether the bead was exported from a ledger, which may have statuses and types of its own.
fn is_copy(bead: &Bead) -> bool {
    bead.time("updated_at").is_some()
}

fn has_unknown_status(bead: &Bead, statuses: &[String]) -> bool {
    let status = bead.text("status");
    !status.is_empty() && !statuses.iter().any(|known| known == status)
}

fn bad_input(message: impl Into<String>) -> Problem {
    Code::BadInput.error(message)
}

/// Fills in status, priority and type. bd would take a missing priority for the most urgent.
fn with_defaults(given: &Bead) -> Bead {
    let mut bead = given.clone();
    if bead.text("status").is_empty() {
        bead.set("status", "open");
    }
    bead.set("priority", given.priority());
    bead.set("issue_type", given.issue_type());
    bead
}

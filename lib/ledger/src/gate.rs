//! Gate beads: each holds a session until a person decides.

use anyhow::Result;
use grid_model::{Bead, BeadId, text};
use jiff::Timestamp;

use crate::change::{Change, Draft, metadata_of, shortened_title, shortened_value};
use crate::ledger::Ledger;

impl Ledger<'_> {
    /// This station's gates that are open, oldest first.
    pub fn gates(&self) -> Result<Vec<Bead>> {
        let station = self.station.existing_id()?;
        let mut gates = self.store.open_gates()?;
        gates.retain(|gate| {
            Some(gate.meta("station")) == station.as_deref() && self.owner(gate).is_ok()
        });
        gates.sort_by_cached_key(|gate| gate.text("created_at").parse::<Timestamp>().ok());
        Ok(gates)
    }

    /// Makes a gate for a session, unless a bead has that id. `choices` is for a person to read.
    pub fn open_gate(
        &self,
        id: &BeadId,
        session: &Bead,
        cause: &str,
        reason: &str,
        choices: &str,
    ) -> Result<()> {
        if self.get(id)?.is_some() {
            return Ok(());
        }
        let work = session.meta("work_bead");
        let draft = Draft {
            title: shortened_title(&text::one_line(&format!("{work} needs a decision: {reason}"))),
            description: format!("{reason}\n\n{choices}"),
            issue_type: "gate".into(),
            priority: 1,
            metadata: metadata_of([
                ("rig", session.meta("rig")),
                ("station", &self.station.id()?),
                ("work_bead", work),
                ("session", session.text("id")),
                ("cause", cause),
                ("reason", &shortened_value(reason)),
            ]),
            ..Draft::default()
        };
        self.insert(&draft.into_bead(id))
    }

    /// Closes a gate, and puts the cause and the `details` into its metadata.
    pub fn close_gate(&self, id: &BeadId, cause: &str, details: &[(&str, &str)]) -> Result<()> {
        let mut change = Change::default();
        change.metadata.insert("close_cause".into(), shortened_value(cause));
        for (key, value) in details {
            change.metadata.insert(key.to_string(), shortened_value(value));
        }
        self.modify(id, |_| Ok(change))?;
        self.shut(&[id], cause)
    }
}

//! Gate beads: each parks a session until a person decides.

use anyhow::Result;
use grid_model::{Bead, BeadId, text};

use crate::{Change, Draft, Ledger};

impl Ledger<'_> {
    /// This station's gates that are open, oldest first.
    pub fn gates(&self) -> Result<Vec<Bead>> {
        let station = self.station.existing_id()?;
        let mut gates = self.open_gates()?;
        gates.retain(|gate| {
            Some(gate.meta("station")) == station.as_deref() && self.owner(gate).is_ok()
        });
        gates.sort_by_cached_key(|gate| gate.text("created_at").parse::<jiff::Timestamp>().ok());
        Ok(gates)
    }

    /// Makes a gate for a session, unless one has that id. `choices` is for a person to read.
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
        let metadata = [
            ("rig", session.meta("rig")),
            ("station", &self.station.id()?),
            ("work_bead", work),
            ("session", session.text("id")),
            ("cause", cause),
            ("reason", text::head(reason, 1000)),
        ];
        let draft = Draft {
            title: text::head(&text::one_line(&format!("{work} needs a decision: {reason}")), 200)
                .into(),
            description: format!("{reason}\n\n{choices}"),
            issue_type: "gate".into(),
            priority: 1,
            metadata: metadata.map(|(key, value)| (key.into(), value.into())).into(),
            ..Draft::default()
        };
        self.insert(&draft.into_bead(id))
    }

    /// Closes a gate with its cause, and whatever else is to be said of it.
    pub fn close_gate(&self, id: &BeadId, cause: &str, more: &[(&str, &str)]) -> Result<()> {
        let fields = [("close_cause", cause)].into_iter().chain(more.iter().copied());
        let metadata =
            fields.map(|(key, value)| (key.into(), text::head(value, 1000).into())).collect();
        self.edit(id, |_| Ok(Change { metadata, ..Change::default() }))?;
        self.shut(&[id], cause)
    }
}

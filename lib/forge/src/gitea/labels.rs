//! From the names of labels to Gitea's ids for them.

use anyhow::{Result, bail};
use grid_model::Code;
use serde::Deserialize;

use super::api::none_on_status;
use super::client::Gitea;
use super::site::encode_segment;

#[derive(Deserialize)]
pub(super) struct Label {
    id: u64,
    pub(super) name: String,
}

impl Gitea<'_> {
    /// Fails for a name that neither the repository nor its organisation has. Gitea itself would
    /// skip such a label, and say nothing.
    pub(super) fn label_ids(&self, names: &[String]) -> Result<Vec<u64>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let mut labels = self.api.list(&self.api.repo_path("/labels"))?;
        if names.iter().any(|name| id_of(&labels, name).is_none()) {
            let path = format!("orgs/{}/labels", encode_segment(&self.api.site.owner));
            labels.extend(none_on_status(&[403, 404], self.api.list(&path))?.unwrap_or_default());
        }
        let mut ids = Vec::new();
        for name in names {
            let Some(id) = id_of(&labels, name) else {
                let message = format!("label '{name}' not found in {}", self.address());
                bail!(Code::ForgeFailed.error(message));
            };
            ids.push(id);
        }
        Ok(ids)
    }
}

fn id_of(labels: &[Label], name: &str) -> Option<u64> {
    labels.iter().find(|label| label.name.eq_ignore_ascii_case(name)).map(|label| label.id)
}

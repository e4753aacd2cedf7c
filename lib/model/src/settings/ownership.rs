//! Which substation owns a bead.

use std::path::Path;

use super::tables::{Settings, Substation};
use crate::bead::Bead;

impl Settings {
    /// The first substation whose root is the checkout that these settings are in.
    pub fn substation_of_own_checkout(&self) -> Option<&Substation> {
        let is_own = |root: &Path| root == Path::new(".");
        self.substation.iter().find(|table| table.root.as_deref().is_none_or(is_own))
    }

    /// The substation that owns a bead: by the longest name that its id starts with, else by its
    /// `metadata.rig`. Strict ownership needs the two to agree.
    pub fn owner(&self, bead: &Bead) -> Option<&Substation> {
        let id = bead.id().ok()?;
        let by_id = self
            .substation
            .iter()
            .filter(|substation| id.has_prefix(&substation.name))
            .max_by_key(|substation| substation.name.len());
        let is_rig = |substation: &&Substation| *substation.name == *bead.meta("rig");
        if self.ledger.strict {
            by_id.filter(is_rig)
        } else {
            by_id.or_else(|| self.substation.iter().find(is_rig))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(settings: &str, id: &str, rig: &str) -> Option<String> {
        let settings: Settings = toml::from_str(settings).unwrap();
        let mut bead = Bead::named(id);
        bead.set("metadata", serde_json::json!({ "rig": rig }));
        settings.owner(&bead).map(|owner| owner.name.to_string())
    }

    #[test]
    fn the_longest_prefix_or_the_rig_owns_a_bead() {
        let two = "substation = [{name = 'my'}, {name = 'my-app'}]";
        assert_eq!(owner(two, "my-app-12", "").unwrap(), "my-app");
        assert_eq!(owner(two, "my-apple", "").unwrap(), "my");
        assert_eq!(owner(two, "other-1", "my").unwrap(), "my");
        for id in ["my", "my-", "myx-1", "other-1", "my-../x"] {
            assert_eq!(owner(two, id, ""), None, "{id}");
        }
        assert_eq!(owner("", "my-1", "my"), None);
    }

    #[test]
    fn strict_ownership_needs_both() {
        let strict = "substation = [{name = 'a'}, {name = 'b'}]\nledger.strict = true";
        assert_eq!(owner(strict, "a-1", "a").unwrap(), "a");
        assert_eq!(
            [owner(strict, "a-1", ""), owner(strict, "x-1", "a"), owner(strict, "a-1", "b")],
            [None, None, None]
        );
    }
}

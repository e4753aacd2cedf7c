//! What stacks need of GitHub: changing a pull request, and knowing how it can be merged.

use anyhow::Result;

use super::gh::{Github, unreadable_answer};
use crate::interface::{ONLY_REBASE, Target};

const MARK_READY: &str = "mutation GridReady($id: ID!) \
    { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }";
const MARK_DRAFT: &str = "mutation GridDraft($id: ID!) \
    { convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }";

impl Github<'_> {
    pub(super) fn merge_methods_obstacle(&self) -> Result<Option<String>> {
        let repository = self.rest("GET", "", &[])?;
        // GitHub leaves these out for a token that may not see them.
        let is_off = |method: &str| repository[method] == false;
        let has_only_rebase = is_off("allow_merge_commit") && is_off("allow_squash_merge");
        Ok(if has_only_rebase { Some(ONLY_REBASE.into()) } else { None })
    }

    pub(super) fn change_target(&self, number: u64, target: Target) -> Result<()> {
        let path = format!("/pulls/{number}");
        let pull = self.rest("GET", &path, &[])?;
        let id = pull["node_id"].as_str().ok_or_else(|| unreadable_answer("it has no id"))?;
        // In this order, nobody can merge it into a stack base in between.
        if target.draft && pull["draft"] != true {
            self.graphql(MARK_DRAFT, &[("id", id)], |_| false)?;
        }
        if pull["base"]["ref"] != target.base {
            self.rest("PATCH", &path, &[("base", target.base)])?;
        }
        if !target.draft && pull["draft"] == true {
            self.graphql(MARK_READY, &[("id", id)], |_| false)?;
        }
        Ok(())
    }
}

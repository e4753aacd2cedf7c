//! The metadata of a bead that came from a plan or from a forge's issue.

/// The plan's epic, or else its file.
pub const PLAN: &str = "grid_plan";
pub const FILE: &str = "grid_plan_file";
/// A digest of what the plan says of the bead. An import leaves the bead alone until that changes.
pub const DIGEST: &str = "grid_plan_digest";
/// The dependencies and the labels that the plan gave it, with commas between. An import takes away
/// those that the plan no longer has, and none that a person added.
pub const DEPENDENCIES: &str = "grid_plan_after";
pub const LABELS: &str = "grid_plan_labels";
/// The number of the issue that its pull request closes.
pub const ISSUE: &str = "grid_issue";

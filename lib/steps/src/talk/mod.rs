//! What grid says on a pull request. `grid_lifecycle` has what is stored of it, and what is owed.

pub(crate) mod flags;
pub(crate) mod post;
pub(crate) mod public_text;

//! The tools, driven as a user drives them. One program, so that there is one thing to link.

mod support;

mod dispatch;

mod ledger;

mod supervision;

mod worktrees;

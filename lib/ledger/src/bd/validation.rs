//! The rules that a team can set for its beads in bd. They are meant for work, and grid's sessions and
//! gates are none.

use crate::store::OWN_TYPES;

/// The variables that lift those rules for one call.
const LIFTED: [(&str, &str); 4] = [
    ("BD_VALIDATION_METADATA_MODE", "none"),
    ("BD_CREATE_REQUIRE_DESCRIPTION", "false"),
    ("BD_VALIDATION_ON_CREATE", "none"),
    ("BD_VALIDATION_ON_CLOSE", "none"),
];

/// The variables for a call with these arguments. Work that a person files keeps to the rules.
pub(super) fn variables_for(args: &[&str]) -> &'static [(&'static str, &'static str)] {
    let is_own_type =
        |arg: &&str| arg.strip_prefix("--type=").is_some_and(|it| OWN_TYPES.contains(&it));
    if args[0] == "create" && !args.iter().any(is_own_type) { &[] } else { &LIFTED }
}

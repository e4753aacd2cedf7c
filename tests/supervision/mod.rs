//! Agents and their supervisors, through grid-spawn.

//! Where a station's things lie, and loading its settings.
//!
//! `docs/reference/state.md` has the files that a person may need. The rest of the station is:
//!
//! | Path | Holds |
//! |---|---|
//! | `station.json` | The id that this station's claims carry |
//! | `active/BEAD` | An empty file for each bead that is claimed, or that could not be begun |
//! | `open/SESSION` | A link for each session that the station has not finished with |
//! | `tasks/` | The tasks without a bead that are unfinished or named |
//! | `spend/DAY/ATTEMPT.json` | What an attempt used on that day of UTC, and what it is promised |
//! | `pauses/AGENT.json` | An agent's pause |
//! | `paused.json` | That of `grid pause` |
//! | `pausing/BEAD` | Marks a record whose trouble pauses the station |
//! | `numbers/N` | A link to the worktree whose `GRID_SLOT` that is |
//! | `cache/own/` | The base's version of a script that the settings name, for when the root has another checked out |
//! | `cache/rehearsals/` | The latest rehearsal of each substation, for `grid-status` |
//! | `cache/backlog.json` | The latest look at the backlog, for `grid-status` |
//! | `outbox/` | Events that the notify command has not had yet |
//! | `slots/`, `locks/`, `cache/`, `wakeup/`, `slurm/` | Locks, and what can be worked out again |
//!
//! And in `grid-repo/`, which two stations of one repository share:
//!
//! | Path | Holds |
//! |---|---|
//! | `shared/BEAD.json` | Which commits grid pushed, and the last that the branch shared with the remote |
//! | `hooks/` | The stand-ins that give the repository's hooks their environment |
//! | `sandboxed/BEAD/` | Marks a bead whose code runs in the sandbox. `denied` lists the hosts that it was denied. |
//! | `verified/` | An empty file for each tree that has passed `land.verify`, where beads are stacked or rehearsed |
//! | `moves/BEAD` | How often the bead's change has moved to a fresh branch |
//! | `spares.json` | How many spares are wanted |
//! | `station.json`, `root.json` | Where the settings and the root checkout are, if git cannot tell |
//! | `locks/`, `remote/` | Locks, and when the remote was last asked |
//!
//! | Lock | Held |
//! |---|---|
//! | A bead's step | while a tool makes, starts, lands, restacks or reaps its worktree |
//! | A bead's agent, a session, a slot | by the supervisor, until the last process is gone. A batch job leaves a note in the first and the last instead. |
//! | A bead's record | from reading it to writing it |
//! | A bead's ledger entry | from reading a bead to writing it |
//! | bd | for one call of a bd with its embedded Dolt |
//! | The repository | for a fetch, and to register or remove worktrees. Hooks are off under it, so `reference-transaction` does not see those refs change. |
//! | The dispatcher, a tick | while it runs |
//! | A pipeline | shared by the tools of one process group, while they have jobs |

mod branches;
mod bubblewrap;
mod commands;
pub mod database;
pub mod host;
mod load;
mod lookup;
mod own_files;
mod pipeline;
mod place;
mod pull_request_template;
mod python_path;
mod repository;
mod sandbox;
mod script;
pub mod settings_file;
mod station;
mod worktree_number;
mod worktrees_folder;

pub use branches::OwnBranches;
pub use bubblewrap::BUBBLEWRAP_OPTIONS;
pub use commands::AGENT_ACTOR_PREFIX;
pub use own_files::own_shell_command;
pub use pipeline::{Pipeline, STEP_VARIABLE};
pub use place::{Occupancy, Place, Substation, resolved};
pub use repository::Repository;
pub use sandbox::{
    Purpose, SANDBOX_FAILED, SANDBOX_FAILURE_WORDS, SANDBOX_ROLE, SandboxPlan, SandboxedAgent,
};
pub use script::{NOT_FOUND_STATUS, Script};
pub use station::{Invocation, Station};

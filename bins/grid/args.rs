//! The command line of `grid`.

use std::ffi::OsString;

use clap::builder::PossibleValuesParser;
use clap::{Parser, ValueEnum};
use grid_cli::{Listing, parse_word};
use grid_model::settings::LedgerKind;
use grid_sys::program::TOOLS;

const AFTER_HELP: &str = "\
Tools, each run as `grid X` or as grid-X:
  plan      Print a plan in Markdown, or labelled issues, as beads
  dispatch  Take ready beads to pull requests, in a loop over the steps
  status    Say what runs, and what waits for you
  console   Watch and steer all of it on one screen
  stack     Rehearse the open branches together; restack or combine them
  beadw     Create, list, change and close beads; decide gates
  spawn     Run, watch and stop an agent
  task      Talk to a running agent
  traj      Read the log of what happened
  sessions  Read the agents' conversations
  hook      Keep your rules for agents that you start by hand
  ready, worktree, land, critic, pr, reap: the other steps, for scripts

Example:
  grid init --prefix app
  grid plan plan.md | grid beadw import
  grid dispatch --drain";

/// Turn ready issues into pull requests, with one coding agent for each
///
/// `grid X` runs the tool grid-X. The steps are ready, beadw, worktree, spawn, land, pr and reap,
/// and dispatch runs them in a loop. status, console, traj and sessions show what happens; task and
/// hook talk to running agents; stack keeps open branches in order. Each has a --help and a man
/// page of its own.
///
/// Input: None. `grid X` leaves stdin, stdout and the exit status to the tool.
///
/// Output: `doctor` prints its checks, as a table on a terminal and otherwise as JSON Lines.
/// `completions` prints a script, `take` the commands for you, and `prune` what it frees. The others tell on stderr what they do.
#[derive(Parser)]
#[command(name = "grid", after_help = AFTER_HELP, disable_help_subcommand = true)]
pub(crate) enum Args {
    /// Write grid.toml, prepare the ledger, and show what was found; commit nothing
    Init(InitOptions),
    /// Check git, the remote, the ledger, the agent, the sandbox and the forge, and say how to mend each
    Doctor {
        /// Also run set-up and verify on the base, in a worktree that is removed again
        #[arg(long)]
        verify: bool,
        #[command(flatten)]
        listing: Listing,
    },
    /// Tell a bead's agent something: before it starts, while it works, in review or at a gate
    Tell {
        /// The bead's id
        #[arg(value_name = "BEAD")]
        id: String,
        /// What to say; without it, stdin is read
        #[arg(allow_hyphen_values = true)]
        text: Option<String>,
    },
    /// Stop a bead's agent and take its worktree over; `grid land BEAD` hands it back
    Take {
        /// The bead's id
        #[arg(value_name = "BEAD")]
        id: String,
    },
    /// Start no more agents until `grid resume`; those that run finish and land
    Pause,
    /// End `grid pause`, and let a paused agent be tried again now
    Resume,
    /// Free old sessions, logs and caches; worktrees, branches and salvage stay
    Prune {
        /// Free only what has not changed for this long
        #[arg(long, value_name = "TIME", default_value = "14d")]
        older_than: String,
        /// Show what would be freed, and free nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Print the ids that completions offer
    #[command(hide = true)]
    CompleteBeads,
    /// Show a rework, a merge and a dependent bead in a scratch repository; needs only git
    Demo {
        /// Keep the scratch repository
        #[arg(long)]
        keep: bool,
    },
    /// Print the script with which a shell completes every tool's verbs and options
    Completions {
        /// bash, zsh or fish
        shell: Shell,
        /// Print only this tool's script, for a shell that loads one file for each command
        #[arg(value_parser = PossibleValuesParser::new(TOOLS), hide_possible_values = true)]
        tool: Option<String>,
    },
    /// Print the help of a command or a tool
    Help {
        /// The command or the tool, and its verb
        words: Vec<String>,
    },
    #[command(external_subcommand)]
    Tool(Vec<OsString>),
}

#[derive(clap::Args)]
pub(crate) struct InitOptions {
    /// Own the beads whose ids start with this; by default bd's prefix, or the folder's name
    #[arg(long)]
    pub(crate) prefix: Option<String>,
    /// Keep beads in bd, or builtin; by default bd where it has a workspace
    #[arg(long, value_parser = parse_word::<LedgerKind>)]
    pub(crate) ledger: Option<LedgerKind>,
    /// Run this agent; by default the first that is installed
    #[arg(long, value_parser = ["claude", "codex", "pi", "gemini", "goose", "opencode", "qwen", "copilot", "command"])]
    pub(crate) agent: Option<String>,
    /// Work on the forge's issues that have this label
    #[arg(long)]
    pub(crate) label: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Shell {
    Bash,
    Zsh,
    Fish,
}

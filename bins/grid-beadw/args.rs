//! The command line.

use clap::Parser;
use grid_cli::Targets;
use grid_ledger::{Change, Draft, Transition};
use grid_model::{BeadId, bead_fields};

/// Write to the ledger: bd, or the built-in one
///
/// Every write reads the bead again, and is refused unless this station owns it: its id starts with
/// a substation's name, or its metadata.rig is one.
///
/// Input: Jobs on stdin, or ids as arguments. `import` reads bd's JSONL; `create`, `list` and `export` take
/// no jobs.
///
/// Output: One line for each job, as it is after the write: `claim` adds `session`, `session` adds
/// `standing` and `next`, and `gate` lists jobs with `gate`. `export` prints bd's JSONL.
#[derive(Parser)]
#[command(
    name = "grid-beadw",
    after_help = "Example:\n  grid-beadw create --title 'Fix the login page'\n  grid-ready --limit 1 | grid-beadw claim"
)]
pub(crate) enum Args {
    /// Make a bead, and print its job
    Create(Create),
    /// Claim each job's bead, and mint its session
    ///
    /// Reading a stream, it stays one bead ahead of the free job slots. If no agent starts for the
    /// beads that it has claimed, it stops.
    Claim {
        #[command(flatten)]
        targets: Targets,
        /// Claim all that is given, however few slots are free
        #[arg(long)]
        no_wait: bool,
        /// Claim for the dispatcher that has this name
        #[arg(long, hide = true, value_name = "NAME")]
        dispatcher: Option<String>,
    },
    /// Give back each bead that this station has claimed, and close its session
    Release {
        #[command(flatten)]
        targets: Targets,
        /// Record this on the session bead
        #[arg(long, default_value = "released", allow_hyphen_values = true)]
        reason: String,
        /// Refuse once an agent has been started
        #[arg(long)]
        unstarted: bool,
    },
    /// Change each bead
    Update(Update),
    /// Close each bead, and its session
    Close {
        #[command(flatten)]
        targets: Targets,
        /// Record this as the reason
        #[arg(long, default_value = "done", allow_hyphen_values = true)]
        reason: String,
        /// Vouch that its change is in the base, so that its dependents need no proof of that
        #[arg(long)]
        merged: bool,
    },
    /// Delete each bead
    Delete(Targets),
    /// Decide what follows for each job, tell its session bead, and add `standing` and `next`
    ///
    /// It decides what follows: a restart after a crash, a quarantine after too many, or a wait for
    /// a review. It acts on failed jobs too. A bead whose job failed before an agent started is released, and
    /// one that its agent closed goes back to in progress. One that a person closed or blocked loses its agent.
    Session(Targets),
    /// List the open gates, or record a decision on each given gate or held bead
    Gate(Gate),
    /// List the beads that are not closed, but for sessions and gates; with ids, print those in full
    List {
        #[command(flatten)]
        targets: Targets,
        /// List those that are closed too
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        listing: grid_cli::Listing,
    },
    /// Add or change beads from bd's JSONL on stdin, and print those that are refused
    ///
    /// A bead that exists keeps what its line does not mention, its claim, and any newer change.
    Import,
    /// Print every bead as bd's JSONL
    Export,
}

#[derive(clap::Args)]
pub(crate) struct Create {
    /// Say what is to be done, in at most 500 bytes
    #[arg(long, allow_hyphen_values = true)]
    title: String,
    /// Say more
    #[arg(long, allow_hyphen_values = true)]
    description: Option<String>,
    /// Say how it is to be done
    #[arg(long, allow_hyphen_values = true)]
    design: Option<String>,
    /// Say when it is done
    #[arg(long, allow_hyphen_values = true)]
    acceptance: Option<String>,
    /// Add notes
    #[arg(long, allow_hyphen_values = true)]
    notes: Option<String>,
    /// Wait for this bead
    #[arg(long, value_name = "BEAD", value_delimiter = ',')]
    after: Vec<BeadId>,
    /// Set the priority, from 0 (most urgent) to 4
    #[arg(long, default_value_t = 2, value_parser = bead_fields::priority)]
    priority: u8,
    /// Set the type
    #[arg(long = "type", value_name = "TYPE", default_value = "task")]
    issue_type: String,
    /// Add a label
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<String>,
    /// Set a key of the metadata
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    metadata: Vec<(String, String)>,
    /// Use this id instead of a new one
    #[arg(long, conflicts_with = "prefix")]
    pub(crate) id: Option<String>,
    /// Make it in this substation, where there are several
    #[arg(long)]
    pub(crate) prefix: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Update {
    #[command(flatten)]
    pub(crate) targets: Targets,
    /// Set the title
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// Set the description
    #[arg(long, allow_hyphen_values = true)]
    description: Option<String>,
    /// Set the notes
    #[arg(long, allow_hyphen_values = true)]
    notes: Option<String>,
    /// Set the status: open, in_progress, blocked or deferred
    #[arg(long, value_parser = status)]
    status: Option<String>,
    /// Set the assignee; an empty one removes it
    #[arg(long)]
    assignee: Option<String>,
    /// Set the priority, from 0 (most urgent) to 4
    #[arg(long, value_parser = bead_fields::priority)]
    priority: Option<u8>,
    /// Add a label
    #[arg(long, value_name = "LABEL")]
    add_label: Vec<String>,
    /// Remove a label
    #[arg(long, value_name = "LABEL")]
    remove_label: Vec<String>,
    /// Wait for this bead too
    #[arg(long, value_name = "BEAD", value_delimiter = ',')]
    pub(crate) add_after: Vec<BeadId>,
    /// Depend on this bead no longer
    #[arg(long, value_name = "BEAD", value_delimiter = ',')]
    remove_after: Vec<BeadId>,
    /// Set a key of the metadata
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    metadata: Vec<(String, String)>,
    /// Remove a key of the metadata
    #[arg(long, value_name = "KEY")]
    unset_metadata: Vec<String>,
    /// Move a session bead: spawn, activate, sleep, drain, quarantine, restart or close
    #[arg(long, value_name = "COMMAND")]
    pub(crate) transition: Option<Transition>,
    /// Refuse unless the status is this
    #[arg(long, value_name = "STATUS")]
    if_status: Option<String>,
    /// Refuse unless the assignee is this
    #[arg(long, value_name = "ASSIGNEE")]
    if_assignee: Option<String>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("decision"))]
pub(crate) struct Gate {
    #[command(flatten)]
    pub(crate) targets: Targets,
    /// Try again, with the bead's crashes, rounds and budget counted anew
    #[arg(long, group = "decision")]
    pub(crate) retry: bool,
    /// Begin again from the base, in a new conversation; what only the worktree has is salvaged
    #[arg(long, requires = "retry", conflicts_with = "give_up")]
    pub(crate) afresh: bool,
    /// End the session and leave the bead blocked; its worktree, branch and pull request stay
    #[arg(long, group = "decision")]
    pub(crate) give_up: bool,
    /// Say why; on a retry the agent reads this
    #[arg(long, requires = "decision", allow_hyphen_values = true)]
    pub(crate) note: Option<String>,
    #[command(flatten)]
    pub(crate) listing: grid_cli::Listing,
}

fn status(text: &str) -> Result<String, &'static str> {
    match bead_fields::status(text) {
        status @ ("open" | "in_progress" | "blocked" | "deferred") => Ok(status.into()),
        _ => Err("it is open, in_progress, blocked or deferred"),
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

impl Create {
    pub(crate) fn draft(&self) -> Draft {
        Draft {
            title: self.title.clone(),
            description: self.description.clone().unwrap_or_default(),
            design: self.design.clone().unwrap_or_default(),
            acceptance_criteria: self.acceptance.clone().unwrap_or_default(),
            notes: self.notes.clone().unwrap_or_default(),
            issue_type: self.issue_type.clone(),
            priority: self.priority,
            labels: self.labels.clone(),
            after: self.after.clone(),
            metadata: self.metadata.iter().cloned().collect(),
        }
    }
}

impl Update {
    pub(crate) fn change(&self) -> Change {
        Change {
            title: self.title.clone(),
            description: self.description.clone(),
            notes: self.notes.clone(),
            status: self.status.clone(),
            assignee: self.assignee.clone(),
            priority: self.priority,
            add_labels: self.add_label.clone(),
            remove_labels: self.remove_label.clone(),
            metadata: self.metadata.iter().cloned().collect(),
            unset_metadata: self.unset_metadata.clone(),
            remove_dependencies: self.remove_after.clone(),
            ..Change::default()
        }
    }

    pub(crate) fn expected(&self) -> Vec<(&str, &str)> {
        let status = self.if_status.as_deref().map(bead_fields::status);
        let fields = [("status", status), ("assignee", self.if_assignee.as_deref())];
        fields.into_iter().filter_map(|(field, value)| Some((field, value?))).collect()
    }
}

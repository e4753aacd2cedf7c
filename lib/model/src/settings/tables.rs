//! Every table of `grid.toml`, and every setting with its default.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::kinds::{AgentKind, ForgeKind, LedgerKind, ProviderKind, Ruling};
use super::rule::Rule;
use super::values::{
    CommandLine, Count, Dollars, Jobs, Memory, NonZeroPeriod, Period, Prefix, RefName, Template,
};
use super::{checks, schema};
use crate::{BranchPrefix, HostRule};

/// Declares a table of settings, each with its type and default.
macro_rules! table {
    ($name:ident { $($(#[$meta:meta])* $key:ident: $type:ty = $default:expr),* $(,)? }) => {
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $($(#[$meta])* pub $key: $type,)* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}

table!(Settings {
    #[serde(deserialize_with = "substations")]
    substation: Vec<Substation> = Vec::new(),
    ledger: Ledger = Ledger::default(),
    plan: Plan = Plan::default(),
    git: Git = Git::default(),
    worktree: Worktree = Worktree::default(),
    agent: Agent = Agent::default(),
    sandbox: Sandbox = Sandbox::default(),
    spawn: Spawn = Spawn::default(),
    slurm: Slurm = Slurm::default(),
    land: Land = Land::default(),
    critic: Critic = Critic::default(),
    reap: Reap = Reap::default(),
    dispatch: Dispatch = Dispatch::default(),
    recovery: Recovery = Recovery::default(),
    review: Review = Review::default(),
    stack: Stack = Stack::default(),
    budget: Budget = Budget::default(),
    notify: Notify = Notify::default(),
    task: Task = Task::default(),
    approvals: Approvals = Approvals::default(),
});

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Substation {
    pub name: Prefix,
    #[serde(default, deserialize_with = "checks::path")]
    pub root: Option<PathBuf>,
    pub base: Option<RefName>,
    pub remote: Option<RefName>,
}

table!(Ledger {
    kind: Option<LedgerKind> = None,
    strict: bool = false,
    timeout: NonZeroPeriod = NonZeroPeriod::seconds(60),
});

table!(Git { timeout: NonZeroPeriod = NonZeroPeriod::seconds(600) });

table!(Worktree {
    #[serde(deserialize_with = "checks::path")]
    dir: Option<PathBuf> = None,
    branch_prefix: BranchPrefix = BranchPrefix::default(),
    fetch_age: Period = Period::seconds(10),
    setup: Option<String> = None,
    teardown: Option<String> = None,
    timeout: NonZeroPeriod = NonZeroPeriod::seconds(600),
});

table!(Agent {
    kind: Option<AgentKind> = None,
    command: Vec<String> = Vec::new(),
    model: Option<String> = None,
    args: Vec<String> = Vec::new(),
    unrestricted: bool = false,
    #[serde(deserialize_with = "checks::path")]
    prompt: Option<PathBuf> = None,
    timeout: NonZeroPeriod = NonZeroPeriod::seconds(2 * 3600),
    #[serde(deserialize_with = "checks::variable_patterns")]
    pass_env: Vec<String> = Vec::new(),
    #[serde(deserialize_with = "checks::variable_patterns")]
    drop_env: Vec<String> = Vec::new(),
    #[serde(deserialize_with = "checks::variables")]
    #[schemars(with = "BTreeMap<String, schema::Variable>")]
    env: BTreeMap<String, String> = BTreeMap::new(),
    claude: Program = Program::default(),
    codex: Program = Program::default(),
    pi: Program = Program::default(),
    acp: Program = Program::default(),
});

impl Agent {
    /// The kind that was set; else a command if there is one, and otherwise Claude Code.
    pub fn kind(&self) -> AgentKind {
        let implied = if self.command.is_empty() { AgentKind::Claude } else { AgentKind::Command };
        self.kind.unwrap_or(implied)
    }
}

table!(Program {
    command: Vec<String> = Vec::new(),
    model: Option<String> = None,
    args: Vec<String> = Vec::new(),
});

table!(Sandbox {
    enabled: Option<bool> = None,
    #[serde(deserialize_with = "checks::paths_from_home_or_root")]
    read: Vec<PathBuf> = Vec::new(),
    #[serde(deserialize_with = "checks::paths_from_home_or_root")]
    write: Vec<PathBuf> = Vec::new(),
    #[schemars(with = "Vec<String>")]
    allow: Vec<HostRule> = Vec::new(),
});

table!(Spawn {
    provider: ProviderKind = ProviderKind::Subprocess,
    exit_grace: Period = Period::seconds(5),
    stop_grace: Period = Period::seconds(2),
    orphan_grace: Period = Period::seconds(30),
    #[serde(deserialize_with = "checks::size")]
    #[schemars(with = "schema::Size")]
    log_size: ByteSize = ByteSize::mib(64),
});

table!(Slurm {
    partition: Option<String> = None,
    account: Option<String> = None,
    cpus: Option<Count> = None,
    memory: Option<Memory> = None,
    time: Option<NonZeroPeriod> = None,
    args: Vec<String> = Vec::new(),
    start_wait: Period = Period::seconds(5),
    poll: NonZeroPeriod = NonZeroPeriod::seconds(10),
    timeout: NonZeroPeriod = NonZeroPeriod::seconds(30),
});

table!(Land {
    verify: Option<String> = None,
    verify_timeout: NonZeroPeriod = NonZeroPeriod::seconds(1800),
    protect: Option<Vec<String>> = None,
    forge: Option<ForgeKind> = None,
    repository: Option<String> = None,
    forge_url: Option<String> = None,
    forge_command: Vec<String> = Vec::new(),
    forge_timeout: NonZeroPeriod = NonZeroPeriod::seconds(60),
    commit_message: Option<Template> = None,
    title: Option<Template> = None,
    body: Option<Template> = None,
    signoff: bool = false,
    draft: bool = false,
    labels: Vec<String> = Vec::new(),
    #[serde(deserialize_with = "checks::names")]
    reviewers: Vec<String> = Vec::new(),
});

table!(Plan { label: Option<String> = None });

table!(Critic {
    agent: Option<AgentKind> = None,
    command: Option<CommandLine> = None,
});

impl Critic {
    pub fn is_on(&self) -> bool {
        self.agent.is_some() || self.command.is_some()
    }
}

table!(Reap {
    salvage_age: Period = Period::seconds(30 * 86400),
    #[serde(deserialize_with = "checks::size")]
    #[schemars(with = "schema::Size")]
    salvage_size: ByteSize = ByteSize::gib(2),
});

table!(Dispatch {
    jobs: Jobs = Jobs::default(),
    #[serde(deserialize_with = "checks::bead_types")]
    types: Vec<String> = ["task", "bug", "feature", "chore"].map(String::from).into(),
    #[serde(deserialize_with = "checks::names")]
    labels: Vec<String> = Vec::new(),
    #[serde(deserialize_with = "checks::names")]
    skip_labels: Vec<String> = Vec::new(),
    interval: NonZeroPeriod = NonZeroPeriod::seconds(10),
    lease: Period = Period::seconds(600),
    patience: Period = Period::seconds(5),
});

table!(Review {
    #[serde(deserialize_with = "checks::names")]
    reviewers: Vec<String> = Vec::new(),
    ignore_checks: Vec<String> = Vec::new(),
    poll: NonZeroPeriod = NonZeroPeriod::seconds(60),
});

table!(Stack {
    depth: u32 = 0,
    rehearse: Option<bool> = None,
});

impl Stack {
    /// Whether a bead may be built on others that are not merged.
    pub fn is_on(&self) -> bool {
        self.depth > 0
    }

    /// Whether the dispatcher rehearses: as it was set, and otherwise where beads are stacked.
    pub fn rehearses(&self) -> bool {
        self.rehearse.unwrap_or(self.is_on())
    }
}

table!(Budget {
    bead_usd: Dollars = Dollars(10.0),
    bead_tokens: Count = Count(2_000_000),
    day_usd: Dollars = Dollars(50.0),
    day_tokens: Count = Count(10_000_000),
    usd_per_mtok: Dollars = Dollars(10.0),
    rounds: u32 = 3,
    open_prs: Count = Count(25),
    #[serde(deserialize_with = "checks::size")]
    #[schemars(with = "schema::Size")]
    free_disk: ByteSize = ByteSize::gib(1),
    pause: NonZeroPeriod = NonZeroPeriod::seconds(60),
});

table!(Notify {
    command: Option<String> = None,
    timeout: NonZeroPeriod = NonZeroPeriod::seconds(10),
});

table!(Recovery {
    crashes: Count = Count(3),
    crash_window: NonZeroPeriod = NonZeroPeriod::seconds(86400),
    backoff: Period = Period::seconds(1),
    quarantine: Period = Period::seconds(300),
    auto_release: bool = false,
    stall: Period = Period::seconds(600),
    heartbeat: NonZeroPeriod = NonZeroPeriod::seconds(30),
    scan_entries: Count = Count(50_000),
    heal_grace: Period = Period::seconds(90),
    rows: Count = Count(64),
    failed_passes: Count = Count(5),
    retries_at_once: Count = Count(4),
    retry_wait: NonZeroPeriod = NonZeroPeriod::seconds(1),
    tries: Count = Count(6),
});

table!(Task {
    max_open: Count = Count(256),
    #[serde(deserialize_with = "checks::size")]
    #[schemars(with = "schema::Size")]
    result_size: ByteSize = ByteSize::kib(256),
    #[serde(deserialize_with = "checks::size")]
    #[schemars(with = "schema::Size")]
    retention: ByteSize = ByteSize::mib(4),
    cancel_grace: Period = Period::seconds(10),
    patience: NonZeroPeriod = NonZeroPeriod::seconds(30),
    depth: u32 = 3,
});

table!(Approvals {
    allow: Vec<Rule> = Vec::new(),
    ask: Vec<Rule> = Vec::new(),
    deny: Vec<Rule> = Vec::new(),
    default: Option<Ruling> = None,
    timeout: NonZeroPeriod = NonZeroPeriod::seconds(600),
});

/// Reads `[[substation]]`. A visitor of its own lets the error for `[substation]` name the mistake.
fn substations<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Substation>, D::Error> {
    from.deserialize_seq(SubstationsVisitor)
}

struct SubstationsVisitor;

impl<'de> Visitor<'de> for SubstationsVisitor {
    type Value = Vec<Substation>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[[substation]], in double brackets")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, tables: A) -> Result<Self::Value, A::Error> {
        let substations = Self::Value::deserialize(SeqAccessDeserializer::new(tables))?;
        for (index, substation) in substations.iter().enumerate() {
            let name = &*substation.name;
            if substations[..index].iter().any(|earlier| *earlier.name == *name) {
                return Err(A::Error::custom(format!("two substations are named {name:?}")));
            }
        }
        Ok(substations)
    }
}

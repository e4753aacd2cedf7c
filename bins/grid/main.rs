mod completions;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Parser;
use clap::builder::PossibleValuesParser;
use grid_cli::{Listing, Tool, parse_word};
use grid_control::setup::{self, Answers, Check};
use grid_model::settings::{AgentKind, LedgerKind};
use grid_model::{Code, Severity};
use grid_sys::program::TOOLS;

const AFTER_HELP: &str = "\
Tools, each run as `grid X` or as grid-X:
  dispatch  Take ready beads to pull requests, in a loop over the steps
  status    Say what runs, and what waits for you
  console   Watch and steer all of it on one screen
  beadw     Create, list, change and close beads; decide gates
  spawn     Run, watch and stop an agent
  task      Talk to a running agent
  traj      Read the log of what happened
  sessions  Read the agents' conversations
  hook      Keep your rules for agents that you start by hand
  ready, worktree, land, pr, reap: the other steps, for scripts

Example:
  grid init --prefix app
  grid beadw create --title 'Fix the login page'
  grid dispatch --drain";

/// Turn ready issues into pull requests, with one coding agent for each
///
/// `grid X` runs the tool grid-X. The steps are ready, beadw, worktree, spawn, land, pr and reap,
/// and dispatch runs them in a loop. status, console, traj and sessions show what happens; task and
/// hook talk to running agents. Each has a --help and a man page of its own.
///
/// Input: None. `grid X` leaves stdin, stdout and the exit status to the tool.
///
/// Output: `doctor` prints its checks, as a table on a terminal and otherwise as JSON Lines.
/// `completions` prints a script. `init` and `demo` tell on stderr what they do.
#[derive(Parser)]
#[command(name = "grid", after_help = AFTER_HELP, disable_help_subcommand = true)]
enum Args {
    /// Write grid.toml, prepare the ledger, and show what was found; commit nothing
    Init {
        /// Own the beads whose ids start with this; by default bd's prefix, or the folder's name
        #[arg(long)]
        prefix: Option<String>,
        /// Keep beads in bd, or builtin; by default bd where it has a workspace
        #[arg(long, value_parser = parse_word::<LedgerKind>)]
        ledger: Option<LedgerKind>,
        /// Run claude, codex or pi; by default the first that is installed
        #[arg(long, value_parser = parse_word::<AgentKind>)]
        agent: Option<AgentKind>,
    },
    /// Check git, the remote, the ledger, the agent and the forge, and say how to mend each
    Doctor(Listing),
    /// Show a rework, a merge and a dependent bead in a scratch repository; needs only git
    Demo {
        /// Keep the scratch repository
        #[arg(long)]
        keep: bool,
    },
    /// Print the script with which a shell completes every tool's verbs and options
    Completions {
        /// bash, zsh or fish
        shell: completions::Shell,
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

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    match args {
        Args::Init { prefix, ledger, agent } => init(tool, Answers { prefix, ledger, agent }),
        Args::Doctor(listing) => {
            let checks = setup::doctor(&tool.station()?);
            checks.iter().filter(|check| !check.ok).for_each(|_| tool.count(Severity::Failure));
            let rows = checks
                .into_iter()
                .map(|check| (cells(&check), check))
                .map(|(cells, check)| (check, cells));
            listing.records(tool, ["CHECK", "STATE", "DETAIL"], rows.collect())
        }
        Args::Demo { keep } => {
            let kept = setup::demo(&tool.invocation.exe, &tool.invocation.env, keep, |line| {
                tool.say_plainly(line)
            })?;
            kept.inspect(|root| tool.say(&format!("the repository is kept in {}", root.display())));
            Ok(())
        }
        Args::Completions { shell, tool: only } => {
            tool.write(completions::script(&tool.invocation, shell, only.as_deref())?.as_bytes())
        }
        Args::Help { words } => {
            Err(Command::new(&tool.invocation.exe).args(words).arg("--help").exec().into())
        }
        Args::Tool(words) => run_tool(tool, &words),
    }
}

fn cells(check: &Check) -> [String; 3] {
    let hint = check.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    [
        check.check.clone(),
        if check.ok { "ok" } else { "FAILED" }.into(),
        format!("{}{hint}", check.detail),
    ]
}

fn init(tool: &Tool, answers: Answers) -> Result<()> {
    let is_new = setup::init(&tool.station()?, answers)?;
    tool.say(if is_new {
        "wrote grid.toml; commit it when you like"
    } else {
        "grid.toml exists, and is left as it is"
    });
    let station = tool.station()?;
    let checks = setup::doctor(&station);
    for [name, state, detail] in checks.iter().map(cells) {
        tool.say_plainly(&format!("  {name:9} {state:6} {detail}"));
    }
    tool.say("the limits in force:");
    setup::limits(&station.settings)
        .iter()
        .for_each(|limit| tool.say_plainly(&format!("  {limit}")));
    tool.say(if checks.iter().all(|check| check.ok) {
        "next, `grid dispatch --dry-run` shows what would start, and `grid dispatch --drain` starts it"
    } else {
        "next, mend what has FAILED, and check again with `grid doctor`"
    });
    Ok(())
}

fn run_tool(tool: &Tool, words: &[OsString]) -> Result<()> {
    let invocation = &tool.invocation;
    let verb = words.first().map(|verb| verb.to_string_lossy()).unwrap_or_default();
    let name = format!("grid-{verb}");
    let beside = Some(invocation.exe.with_file_name(&name)).filter(|path| path.is_file());
    let program =
        beside.or(invocation.env.which(&name, &invocation.dir)).filter(|_| !verb.contains('/'));
    let unknown = || {
        let verbs = ["init", "doctor", "demo", "completions"].into_iter();
        let all = verbs.chain(TOOLS.iter().filter_map(|tool| tool.strip_prefix("grid-")));
        Code::BadUsage.error(format!("{verb} is no command, and there is no tool {name}")).hint(
            match grid_model::text::nearest(&verb, all) {
                Some(near) => format!("the nearest is `grid {near}`"),
                None => "`grid --help` lists them".into(),
            },
        )
    };
    let mut command = Command::new(program.ok_or_else(unknown)?);
    command
        .args(invocation.overrides.iter().flat_map(|assignment| ["-c", assignment]))
        .args(&words[1..]);
    command
        .current_dir(&invocation.dir)
        .envs(invocation.home.iter().map(|home| ("GRID_HOME", invocation.dir.join(home))));
    Err(Code::BadUsage
        .error(format!("cannot run {name} in {}: {}", invocation.dir.display(), command.exec()))
        .into())
}

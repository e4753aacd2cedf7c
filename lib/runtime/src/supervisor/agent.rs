//! Starting one run of the agent's program.

use std::ffi::OsString;
use std::fs::{self, File};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use grid_model::report::Mode;
use grid_model::settings::{AgentKind, ProviderKind};
use grid_model::{Code, Problem};
use grid_sys::custody::Custody;
use grid_sys::process::{Identity, Mark};
use grid_sys::store;

use super::event::SupervisorEvent;
use super::output::{AgentOutput, Destinations};
use super::state::{AgentRun, RunStatus, Supervisor};
use super::stdin::{AgentInput, StdinWriter};
use super::terminal::Terminal;
use crate::attempt::layout::{PROMPT, STARTED, Started};
use crate::attempt::plan::Resume;

impl Supervisor {
    /// Starts the agent on an earlier conversation, or else on a new one.
    pub(super) fn start_agent(&self, resume: Option<&Resume>) -> Result<AgentRun> {
        let argv = resume.map_or(&self.attempt.plan.argv, |resume| &resume.argv);
        let mut command = self.agent_command(argv)?;
        let terminal = self.connect_stdin(&mut command)?;
        let first_input = self.first_input()?;

        self.mark_locks(None)?;
        let start = if terminal.is_some() { Custody::start_on_terminal } else { Custody::start };
        let (custody, mut child) = start(command)
            .map_err(|error| self.program_error(argv, &format!("cannot be run: {error}")))?;
        let custody = Arc::new(custody);
        let is_resumed = resume.is_some();
        if let Err(error) = self.record_start(child.id(), is_resumed) {
            custody.end(Duration::ZERO)?;
            return Err(error);
        }
        let reaper = custody.clone();
        let events = self.sender.clone();
        thread::spawn(move || {
            reaper.reap(|change| {
                let _ = events.send(SupervisorEvent::Custody(change));
            });
        });

        let output = self.read_output(&mut child, terminal.clone(), resume);
        let pipe = child.stdin.take().map(AgentInput::Pipe);
        let input = pipe.or(terminal.clone().map(AgentInput::Terminal));
        let stdin = StdinWriter::start(input, self.sender.clone(), self.log.clone());
        if !first_input.is_empty() {
            stdin.push(None, first_input);
        }
        Ok(AgentRun {
            is_resumed,
            custody,
            output,
            stdin,
            terminal,
            status: RunStatus::default(),
            earlier_processes: Vec::new(),
        })
    }

    fn agent_command(&self, argv: &[String]) -> Result<Command> {
        let worktree = self.attempt.worktree();
        let name = argv.first().map_or("", String::as_str);
        let program = self
            .env
            .which(name, worktree)
            .ok_or_else(|| self.program_error(argv, "was not found"))?;
        let mut words: Vec<OsString> = self.attempt.plan.sandbox.iter().map(Into::into).collect();
        words.push(program.into());
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args(argv.iter().skip(1));
        command.current_dir(worktree).env_clear().envs(self.env.iter());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }

    fn program_error(&self, argv: &[String], what: &str) -> Problem {
        let name = argv.first().map_or("", String::as_str);
        Code::AgentMissing
            .error(format!("the agent's program, {name}, {what}"))
            .hint(grid_agents::agent(self.attempt.agent()).install_hint())
    }

    /// Gives the command the input of its mode. An interactive one gets a terminal for all three
    /// streams, which is returned.
    fn connect_stdin(&self, command: &mut Command) -> Result<Option<Arc<Terminal>>> {
        let stdin = match self.attempt.mode() {
            Mode::Interactive => return Ok(Some(Terminal::open(command)?)),
            Mode::OneTurn if self.attempt.plan.speaks_protocol() => Stdio::piped(),
            Mode::OneTurn => File::open(self.attempt.dir.join(PROMPT))?.into(),
            Mode::LongLived => Stdio::piped(),
            Mode::Guest => Stdio::null(),
        };
        command.stdin(stdin);
        Ok(None)
    }

    /// The prompt, if it is to be written as a line of input. An agent with a protocol gets a turn,
    /// any other with one turn has the file as its stdin, and the screen of a named agent reads the file.
    fn first_input(&self) -> Result<String> {
        if self.attempt.mode() == Mode::OneTurn || self.attempt.agent() != AgentKind::Command {
            return Ok(String::new());
        }
        Ok(fs::read_to_string(self.attempt.dir.join(PROMPT))?)
    }

    fn read_output(
        &self,
        child: &mut Child,
        terminal: Option<Arc<Terminal>>,
        resume: Option<&Resume>,
    ) -> AgentOutput {
        let destinations = Destinations {
            plan: &self.attempt.plan,
            env: &self.env,
            log: &self.log,
            pane: self.pane.as_ref(),
            journal: self.server.shared_journal(),
            events: &self.sender,
        };
        match terminal {
            Some(terminal) => AgentOutput::of_terminal(&destinations, terminal),
            None => AgentOutput::of_pipes(&destinations, child, resume),
        }
    }

    fn mark_locks(&self, agent: Option<Identity>) -> Result<()> {
        let Some(locks) = &self.attempt_locks else { return Ok(()) };
        locks.mark(&Mark::local(self.token.clone(), agent))
    }

    fn record_start(&self, pid: u32, is_resumed: bool) -> Result<()> {
        let agent = Identity::of(pid)?;
        self.mark_locks(agent.clone())?;
        let supervisor = Identity::of(std::process::id())?
            .context("this process is not in the process table")?;
        let host = self.tmux_server()?;
        let started = Started { pid, agent, supervisor, host, slot: self.slot, is_resumed };
        store::write_cache(&self.attempt.dir.join(STARTED), &started)
    }

    fn tmux_server(&self) -> Result<Option<Identity>> {
        if self.attempt.plan.provider != ProviderKind::Tmux {
            return Ok(None);
        }
        // If the server has died, the parent is another process, which does not carry the token.
        let parent = Identity::of(std::os::unix::process::parent_id())?;
        Ok(parent.filter(|parent| parent.carries(&self.token)))
    }
}
